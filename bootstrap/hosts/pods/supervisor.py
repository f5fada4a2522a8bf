"""The supervisor's pod, as seen from outside: whether it works, and the copies that it keeps."""

import contextlib
import math
from collections.abc import Callable, Sequence
from pathlib import Path

from bootstrap import timeouts
from bootstrap.events import Listener
from bootstrap.hosts.parallel import Cancellation
from bootstrap.hosts.pods.installing import READY, Installer
from bootstrap.hosts.pods.obstacles import is_older
from bootstrap.hosts.pods.output import connect
from bootstrap.hosts.pods.runner import Runner
from bootstrap.hosts.protocol import HostLost, TaskPod
from bootstrap.hosts.transfer.checkpoints import whole_checkpoints
from bootstrap.hosts.transfer.local_copy import local_listing
from bootstrap.hosts.transfer.mirror import CheckpointSync
from bootstrap.hosts.transfer.pod_files import Listing
from bootstrap.kube.api import Api
from bootstrap.kube.errors import StreamBroken
from bootstrap.kube.pods import Pod
from bootstrap.kube.watch import PodWatch
from bootstrap.plan.images import PYTHON_IMAGE
from bootstrap.plan.names import (
    SUPERVISOR,
    WORK_DIR,
    Json,
    role_of,
)
from bootstrap.plan.specs import SupervisorSpec
from bootstrap.plan.supervisor import READY_FILE, RUNS_DIR

WithRetries = Callable[[TaskPod, Callable[[Runner], None]], None]


class SupervisorPod:
    """The `SupervisorHost` of a run in a cluster."""

    def __init__(
        self,
        api: Api,
        watch: PodWatch,
        name: str,
        run_id: str,
        spec: SupervisorSpec,
        with_retries: WithRetries,
        on_event: Listener,
    ) -> None:
        self._api, self._watch, self._name, self._run = api, watch, name, run_id
        self._spec, self._with_retries, self._on_event = spec, with_retries, on_event

    def install(self, pods: Sequence[TaskPod], cancel: Cancellation) -> TaskPod:
        installer = Installer(self._api, self._watch, self._name, self._spec, self._on_event)
        return as_task_pod(installer.install(self._run, self._image(pods), cancel))

    def pod(self, uid: str | None = None) -> TaskPod | None:
        for pod in map(Pod, self._watch.pods().values()):
            if pod.role == SUPERVISOR and pod.is_running and uid in (None, pod.uid):
                return as_task_pod(pod)
        return None

    def is_working(self) -> bool:
        """Kubernetes would say so for most of a minute after its node has died."""
        with contextlib.suppress(StreamBroken):
            if pod := self.pod():
                return Runner(self._api, pod.name, timeouts.SILENCE).read(READY_FILE) == READY
        return False

    def fetch_output(
        self, pod: TaskPod, output: Path, only_if_newer: bool, cancel: Cancellation
    ) -> None:
        source = f"{RUNS_DIR}/{self._run}/output"
        sync = CheckpointSync(source, f"{WORK_DIR}/tmp/snapshots", output, can_link=False)

        def fetch(runner: Runner) -> None:
            with connect(runner, cancel) as files:
                if only_if_newer and not is_newer(files.listing(source), local_listing(output)):
                    return
                if sync.collect(files) is None:
                    raise HostLost(pod, f"its pod {pod.name} has no copy of the output")

        self._with_retries(pod, fetch)

    def fetch_logs(self, pod: TaskPod, logs: Path, cancel: Cancellation) -> None:
        source = f"{RUNS_DIR}/{self._run}/logs"

        def fetch(runner: Runner) -> None:
            with connect(runner, cancel) as files:
                if listing := files.listing(source):
                    files.fetch(source, listing.files, logs)

        self._with_retries(pod, fetch)

    def _image(self, pods: Sequence[TaskPod]) -> str:
        """Empty for the one in the template."""
        pod = next((each for each in pods if role_of(each.task) == self._spec.image_role), None)
        facts: Json = {}
        if not pod:
            return ""
        self._with_retries(pod, lambda runner: facts.update(runner.image_facts()))
        return PYTHON_IMAGE if is_older(facts.get("python", "0"), 3, 10) else ""


def as_task_pod(pod: Pod) -> TaskPod:
    return TaskPod(SUPERVISOR, pod.name, pod.ip, 0, pod.uid, pod.node, pod.restarts)


def is_newer(listing: Listing | None, other: Listing) -> bool:
    return saved_at(listing) > saved_at(other)


def saved_at(listing: Listing | None) -> float:
    """The time of the newest checkpoint. Every copy keeps the times that the chief gave."""
    checkpoints = whole_checkpoints(listing) if listing else []
    return max((each.saved_at for each in checkpoints), default=-math.inf)
