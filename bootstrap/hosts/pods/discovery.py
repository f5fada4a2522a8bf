"""Waits until every role has its pods, readying each as it comes, or says why that will not be."""

import time
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Future

from bootstrap import timeouts
from bootstrap.errors import ClusterError
from bootstrap.events import Listener, Notice, Phase
from bootstrap.hosts.parallel import DaemonPool
from bootstrap.hosts.pods.obstacles import (
    Obstacle,
    deployment_obstacle,
    event_obstacle,
    pod_obstacle,
)
from bootstrap.hosts.pods.retries import Retries
from bootstrap.kube.api import Api
from bootstrap.kube.errors import Refused, StreamBroken
from bootstrap.kube.pods import Pod
from bootstrap.kube.watch import PodWatch
from bootstrap.plan.names import COMPONENT, TASK_LABEL, Json, index_of, labels, selector
from bootstrap.plan.specs import Layout

START_SECONDS = 30 * 60  # a GPU image is gigabytes
RECOVERY_TIMEOUT = 120
UNCLAIMED_SECONDS = 2
SURVEY_SECONDS = 1


class Discovery:
    """One wait for pods."""

    def __init__(
        self,
        api: Api,
        watch: PodWatch,
        name: str,
        layout: Layout,
        on_event: Listener,
        *,
        start_timeout: float | None = None,
        silence: float = timeouts.SILENCE,
        is_recovery: bool = False,
        dead_nodes: set[str] | None = None,
        discarded: Collection[str] = (),
    ) -> None:
        self._api, self._watch, self._name, self._layout = api, watch, name, layout
        self._on_event, self._silence = on_event, silence
        self._start_timeout, self._is_recovery = start_timeout, is_recovery
        self._dead_nodes = set() if dead_nodes is None else dead_nodes
        self._discarded = discarded  # uids, which the watch may show for a moment longer
        self._began = self._surveyed_at = time.monotonic()
        self._first_seen: dict[object, float] = {}
        self._surveyed: dict[object, Obstacle] = {}
        self._pulling = self._detail = ""
        self._readying: dict[tuple[str, int], Future[bool]] = {}
        self._pool = DaemonPool()

    def wait(self, ready: Callable[[Pod], None], check: Callable[[], None]) -> list[Pod]:
        try:
            while True:
                check()
                self._watch.changed.clear()
                everyone = [Pod(raw) for raw in self._watch.pods().values()]
                pods = [pod for pod in everyone if self._is_wanted(pod)]
                ready_pods = [pod for pod in pods if pod.is_running and self._is_ready(pod, ready)]
                if len(ready_pods) == len(pods) and self._is_complete(pods):
                    return pods
                self._clear_dead_nodes(everyone)
                self._judge(pods, everyone)
                self._watch.changed.wait(0.25)
                time.sleep(0.001 * len(pods))  # many pods change often: take their news in batches
        finally:
            for future in self._readying.values():
                future.cancel()

    def _is_wanted(self, pod: Pod) -> bool:
        if pod.is_leaving or pod.uid in self._discarded:
            return False
        spec = self._layout.get(pod.role)
        return bool(spec and spec.template_hash == pod.template_hash)

    def _is_complete(self, pods: list[Pod]) -> bool:
        roles = [pod.role for pod in pods]
        return all(roles.count(role) == spec.replicas for role, spec in self._layout.items())

    def _is_ready(self, pod: Pod, ready: Callable[[Pod], None]) -> bool:
        key = (pod.uid, pod.restarts)
        if key not in self._readying:
            self._readying[key] = self._pool.submit(lambda each: self._make_ready(each, ready), pod)
            self._readying[key].add_done_callback(lambda _: self._watch.changed.set())
        if not self._readying[key].done():
            return False
        if self._readying[key].result():
            return True
        if self._lasted(("answerless", key)) == 0:
            self._on_event(
                Notice(f"The pod {pod.name} on {pod.node} does not answer: replacing it.")
            )
            self._dead_nodes.add(pod.node)
            self._api.delete("Pod", pod.name, gracePeriodSeconds=0)
        return False

    def _make_ready(self, pod: Pod, ready: Callable[[Pod], None]) -> bool:
        """False if the pod does not answer."""
        retries = Retries(self._api, self._silence)
        while True:
            try:
                ready(pod)
                return True
            except StreamBroken as broken:
                now = self._watch.pods().get(pod.uid)
                if not now or Pod(now).is_leaving or Pod(now).restarts != pod.restarts:
                    return False
                if retries.are_spent(broken):
                    return False

    def _clear_dead_nodes(self, pods: list[Pod]) -> None:
        """The scheduler uses a dead node for most of a minute, and it confirms no delete."""
        for pod in pods:
            if pod.is_deleted:
                grace = pod.raw["metadata"].get("deletionGracePeriodSeconds", 0)
                is_stuck = self._lasted(("deleted", pod.uid)) > grace + 5
            else:
                is_doubtful = pod.is_unclaimed and pod.node in self._dead_nodes
                is_stuck = is_doubtful and self._lasted(("unclaimed", pod.uid)) > UNCLAIMED_SECONDS
            if is_stuck:
                self._dead_nodes.add(pod.node)
                self._api.delete("Pod", pod.name, gracePeriodSeconds=0)

    def _judge(self, pods: list[Pod], everyone: list[Pod]) -> None:
        """Report progress, and raise once an obstacle has lasted too long."""
        waiting = [pod for pod in pods if not pod.is_running]
        if time.monotonic() - self._surveyed_at > SURVEY_SECONDS:
            self._survey(pods, waiting)
        obstacles = {
            pod.uid: each for pod in waiting if (each := pod_obstacle(pod))
        } | self._surveyed
        is_making_room = any(pod.is_deleted for pod in everyone)
        for key, obstacle in obstacles.items():
            if obstacle.is_capacity and is_making_room:
                self._first_seen.pop((key, obstacle.remedy), None)
            elif self._lasted((key, obstacle.remedy)) >= self._timeout(obstacle):
                raise obstacle.error()

        first = next(iter(obstacles.values()), None)
        total = sum(spec.replicas for spec in self._layout.values())
        running = min(total, len(pods) - len(waiting))
        reason = first.message if first else self._pulling if waiting else "uploading"
        detail = f"{running} of {total} are running"
        if reason and (first or pods):
            detail += f"; {reason}"
        if time.monotonic() - self._began > (self._start_timeout or START_SECONDS) and (
            running < total or time.monotonic() - self._began > START_SECONDS
        ):
            raise ClusterError(
                f"The pods did not start in time: {detail}",
                first.remedy if first else "Wait longer with --start-timeout.",
            )
        if detail != self._detail:
            self._detail = detail
            self._on_event(Phase("Waiting for pods", detail))

    def _timeout(self, obstacle: Obstacle) -> float:
        if obstacle.is_capacity and self._start_timeout:
            return self._start_timeout
        return RECOVERY_TIMEOUT if self._is_recovery else obstacle.timeout

    def _survey(self, pods: list[Pod], waiting: list[Pod]) -> None:
        """Ask for what no pod's status tells: why a pod is missing, or what it is waiting for."""
        self._surveyed_at, self._surveyed, self._pulling = time.monotonic(), {}, ""
        if not self._is_complete(pods):
            found = self._api.find("Deployment", selector(labels(self._name)))
            by_role = {each["metadata"]["labels"].get(COMPONENT): each for each in found}
            for role, spec in self._layout.items():
                if role not in by_role or by_role[role]["spec"]["replicas"] != spec.replicas:
                    raise ClusterError(
                        f"Someone has deleted or scaled the Deployment {self._name}-{role}.",
                        "Continue from the last checkpoint with `bootstrap up --resume last`.",
                    )
                if obstacle := deployment_obstacle(by_role[role]):
                    self._surveyed[role] = obstacle
        if waiting and time.monotonic() - self._began > 2:
            for event in self._events(waiting[0]):
                self._note(event)

    def _events(self, pod: Pod) -> Iterator[Json]:
        """The pod's last event. One pod stands for all, which keeps the calls few."""
        try:
            events = self._api.find("Event", fields=f"involvedObject.uid={pod.uid}")
        except Refused:
            return
        yield from sorted(events, key=lambda event: event.get("lastTimestamp") or "")[-1:]

    def _note(self, event: Json) -> None:
        if obstacle := event_obstacle(event):
            self._surveyed["event"] = obstacle
        elif event.get("reason") == "Pulling":
            elapsed = 5 * int((time.monotonic() - self._began) / 5)
            self._pulling = event["message"]
            if elapsed:
                self._pulling += f" ({elapsed} s so far)"

    def _lasted(self, key: object) -> float:
        now = time.monotonic()
        return now - self._first_seen.setdefault(key, now)


def assign_tasks(layout: Layout, pods: list[Pod]) -> dict[str, Pod]:
    """A pod keeps the task on its label; the others take the free ones."""
    assigned: dict[str, Pod] = {}
    for role, spec in layout.items():
        tasks = [f"{role}-{index}" for index in range(spec.replicas)]
        members = sorted((pod for pod in pods if pod.role == role), key=lambda pod: pod.name)
        kept = {pod.task: pod for pod in members if pod.task in tasks}
        newcomers = (pod for pod in members if kept.get(pod.task) is not pod)
        assigned |= {task: kept.get(task) or next(newcomers) for task in tasks}
    return assigned


def label_pod(api: Api, pod: Pod, task: str) -> None:
    # The cost makes a Deployment that shrinks give up its highest indices.
    cost = {"controller.kubernetes.io/pod-deletion-cost": str(-index_of(task))}
    try:
        api.patch(
            "Pod", pod.name, {"metadata": {"labels": {TASK_LABEL: task}, "annotations": cost}}
        )
    except Refused as refusal:
        if refusal.status != 404:  # a pod that has just gone shows as a failure in a moment
            raise
