"""The supervisor in the cluster: its real actions and its real rules for taking over."""

import contextlib
from dataclasses import replace

from bootstrap.events import ignore
from bootstrap.hosts.parallel import Cancellation, Cancelled
from bootstrap.incluster.actions import ClusterActions
from bootstrap.kube.errors import Unreachable
from bootstrap.plan.names import SUPERVISOR
from bootstrap.plan.payload.files import Payload
from bootstrap.run import takeover
from bootstrap.run.actions import Actions
from bootstrap.run.lease import Lease
from simulation import fakes
from simulation.cluster import Pod
from simulation.supervisor import Supervisor


class ClusterSupervisor(Supervisor):
    """One process in one pod. It stands in for incluster/standby.py and housekeeping.py."""

    payload: Payload | None = fakes.PAYLOAD

    def __init__(self, link: fakes.Link, folder: fakes.Folder, pod: Pod) -> None:
        super().__init__(link, folder)
        link.pod = self._pod = pod
        self._own = fakes.as_task_pod(pod)
        self._used_at = link.cluster.now

    def tick(self) -> None:
        # A pod that was deleted while its node was cut off runs on, until that node hears of it.
        if self._pod.uid not in self.link.cluster.pods or self._pod.restarts != self._own.restarts:
            self.is_alive = False
        else:
            super().tick()

    def stay(self) -> None:
        self.link.connect()
        if self._pod.deleted_at:
            raise Cancelled
        self._pod.is_pinned = True

    def passed_disk_limit(self) -> str:
        return ""

    def release(self, cancel: Cancellation) -> None:
        cluster = self.link.connect()
        if self._pod.deleted_at:
            raise Cancelled
        self.link.promises.on_release()
        cluster.is_deployed = False
        for pod in cluster.pods.values():
            if pod.task != SUPERVISOR:
                pod.deleted_at = pod.deleted_at or cluster.now
        self.link.after_effect()

    def delete(self, cancel: Cancellation) -> None:
        self._hosts.delete(False, cancel)

    def _actions(self, lease: Lease) -> Actions:
        return ClusterActions(
            lease, self._hosts, self._folder, ignore, own=self._own, housekeeping=self, kept=self
        )

    def _wait_for_lease(self) -> None:
        now = self.link.cluster.now
        with contextlib.suppress(Unreachable, fakes.NotYet):
            run = self._store.read()
            if not (run and run.spec.supervisor) or self._pod.deleted_at:
                return
            if not run.status.is_at_rest:
                self._used_at = now
            timeout = run.spec.supervisor.idle_timeout
            is_idle = bool(timeout and now - self._used_at > timeout)
            status = takeover.for_supervisor(run.spec, run.status, self._own, is_idle)
            if self._watch.is_free(run, now, self.link.troubled_at) and status:
                self.take(replace(run, status=status))
            elif run.status.phase == "running" and run.status.output_pod:
                self._hosts.mirror(run.status.output_pod, self._folder.output, Cancellation())
