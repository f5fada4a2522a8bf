"""Hosts that are pods, reached by exec."""

import contextlib
import shlex
import tarfile
import tempfile
from collections.abc import Callable, Generator, Sequence
from pathlib import Path
from typing import TypeVar

from bootstrap.events import Listener, Phase
from bootstrap.hosts.parallel import for_each
from bootstrap.hosts.pods import objects
from bootstrap.hosts.pods.discovery import Discovery, assign_tasks, deletion_cost
from bootstrap.hosts.pods.obstacles import check_image
from bootstrap.hosts.pods.preloading import END_PRELOADER, THROUGH_PRELOADER
from bootstrap.hosts.pods.retries import Retries
from bootstrap.hosts.pods.runner import Runner
from bootstrap.hosts.pods.upload import borrow, upload
from bootstrap.hosts.protocol import TASK, Failure, HostLost, ProcessStatus, TaskPod
from bootstrap.hosts.transfer.mirror import Mirror
from bootstrap.kube.api import BRIEF_RETRY_TIMEOUT, Api
from bootstrap.kube.errors import Refused, StreamBroken
from bootstrap.kube.pods import Pod
from bootstrap.kube.watch import PodWatch
from bootstrap.plan import byhand
from bootstrap.plan.launch import Folders, Launch, pod_folders, shell_script
from bootstrap.plan.names import COMPONENT, TASK_LABEL, Json, labels, selector
from bootstrap.plan.payload.files import Payload
from bootstrap.plan.specs import Job, Layout

T = TypeVar("T")
START_RETRY_TIMEOUT = 30
API_OUTAGE_SECONDS = 10 * 60
UNWRITABLE = "bootstrap: TRAIN_DIR is not writable"


class PodHosts:
    def __init__(
        self,
        api: Api,
        name: str,
        run_id: str,
        job: Job,
        layout: Layout,
        on_event: Listener,
        manifests: Sequence[Json] = (),
    ) -> None:
        self._api, self._name, self._run, self._job, self._layout = api, name, run_id, job, layout
        self._on_event, self._manifests = on_event, manifests
        self._by_hand = byhand.Commands(api.namespace, name)
        self.folders: Folders = pod_folders(job, run_id)
        self._mirror = Mirror(self.folders.train)
        self._dead_nodes: set[str] = set()
        self._cleanup = contextlib.ExitStack()
        self._watch = PodWatch(api, selector(labels(name)))
        self._cleanup.callback(self._watch.close)

    @property
    def troubled_at(self) -> float:
        return self._api.troubled_at

    def deploy(self) -> None:
        self._on_event(Phase("Deploying", f"{self._name} in the namespace {self._api.namespace}"))
        self._on_event(self._by_hand.apply())
        self._api.retry_timeout = START_RETRY_TIMEOUT
        objects.apply_all(self._api, self._manifests)
        objects.delete_roles(self._api, self._name, kept=self._layout)

    def gather(
        self, payload: Payload, is_recovery: bool, check: Callable[[], None]
    ) -> list[TaskPod]:
        def make_ready(pod: Pod) -> None:
            runner = Runner(self._api, pod.name)
            inventory = runner.install()
            check_image(pod.image, inventory.image, self._job, pod.role)
            upload(runner, inventory, payload)

        self._on_event(self._by_hand.discover())
        discovery = Discovery(
            self._api,
            self._watch,
            self._name,
            self._layout,
            self._on_event,
            start_timeout=self._job.start_timeout,
            is_recovery=is_recovery,
            dead_nodes=self._dead_nodes,
        )
        assigned = assign_tasks(self._layout, discovery.wait(make_ready, check))
        for_each(self._label, [(task, pod) for task, pod in assigned.items() if pod.task != task])
        for explanation in self._by_hand.label_and_copy(
            self._job.chief, assigned[self._job.chief].name
        ):
            self._on_event(explanation)
        return [
            TaskPod(
                task, pod.name, pod.ip, self._layout[pod.role].port, pod.uid, pod.node, pod.restarts
            )
            for task, pod in assigned.items()
        ]

    def _label(self, assignment: tuple[str, Pod]) -> None:
        task, pod = assignment
        metadata = {"labels": {TASK_LABEL: task}, "annotations": deletion_cost(task)}
        try:
            self._api.patch("Pod", pod.name, {"metadata": metadata})
        except Refused as refusal:
            if refusal.status != 404:  # a pod that has just gone shows as a failure in a moment
                raise

    def borrow_payload(self, digest: str, survivors: Sequence[TaskPod]) -> Payload | None:
        for place in (place for place in survivors if not self.failure(place)):
            folder = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory()))
            with contextlib.suppress(StreamBroken, tarfile.TarError):
                if payload := borrow(Runner(self._api, place.pod), digest, folder):
                    return payload
        return None

    def start(self, place: TaskPod, attempt: int, stage: str, launch: Launch) -> None:
        train_dir = shlex.quote(launch.train_dir)
        script = (
            f"mkdir -p {train_dir} && [ -w {train_dir} ] || {{ echo '{UNWRITABLE}'; exit 73; }}\n"
        )
        script += "" if self._job.preload else END_PRELOADER
        script += shell_script(launch, THROUGH_PRELOADER if launch.preload else ())
        self._on_event(self._by_hand.execute(place.task, place.pod, launch))
        self.be_patient()
        self._with_retries(place, lambda runner: runner.start(self._run, attempt, stage, script))

    def follow(
        self, place: TaskPod, attempt: int, stage: str, offset: int
    ) -> Generator[bytes | ProcessStatus, None, None]:
        tasks = sum(spec.replicas for spec in self._layout.values())
        pause = min(1.0, max(0.1, tasks / 50))  # each look costs the node two processes
        runner = Runner(self._api, place.pod)
        with contextlib.suppress(StreamBroken):
            yield from runner.follow(self._run, attempt, stage, offset, pause, self.folders.train)

    def state(self, place: TaskPod, attempt: int) -> ProcessStatus | None:
        """One process, or None from a pod that does not answer."""
        try:
            return Runner(self._api, place.pod).state(self._run, attempt, TASK)
        except StreamBroken:
            return None

    def is_listening(self, place: TaskPod) -> bool:
        return self._with_retries(place, lambda runner: runner.listens(place.port))

    def reach(self, place: TaskPod, addresses: Sequence[str]) -> dict[str, str]:
        return self._with_retries(place, lambda runner: runner.reach(addresses))

    def failure(self, place: TaskPod) -> Failure | None:
        raw = self._watch.pods().get(place.uid)
        if raw is None:
            return Failure(f"its pod {place.pod} was deleted")
        pod = Pod(raw)
        if pod.is_leaving:
            words = pod.status.get("message") or pod.condition("DisruptionTarget").get("message")
            return Failure(
                f"its pod {place.pod} was " + (f"evicted ({words})" if words else "deleted")
            )
        if pod.restarts == place.restarts and pod.is_running:
            return None
        is_out_of_memory = pod.last_end.get("reason") == "OOMKilled"
        return Failure(f"the container of {place.pod} restarted", is_out_of_memory)

    def discard(self, place: TaskPod) -> None:
        self._dead_nodes.add(place.node)
        self._api.delete("Pod", place.pod, gracePeriodSeconds=0)

    def stop(self, place: TaskPod, attempt: int) -> None:
        self._with_retries(place, lambda runner: runner.stop(self._run, attempt))

    def seed(self, place: TaskPod, output: Path) -> bool:
        return self._with_retries(place, lambda runner: self._mirror.seed(runner, output))

    def collect(self, place: TaskPod, output: Path, is_final: bool) -> None:
        if is_final:
            self._on_event(self._by_hand.collect(place.pod, self.folders.train))
            self._with_retries(place, lambda runner: self._mirror.update(runner, output, True))
            return
        with contextlib.suppress(StreamBroken):  # the next round tries again
            self._mirror.update(Runner(self._api, place.pod), output, False)

    def be_patient(self) -> None:
        """Once tasks run, an API server that is away is worth waiting for."""
        self._api.retry_timeout = min(API_OUTAGE_SECONDS, self._job.deadline or API_OUTAGE_SECONDS)

    def hurry(self) -> None:
        self._api.retry_timeout = BRIEF_RETRY_TIMEOUT

    def withdraw(self) -> None:
        ours = {each["metadata"]["labels"].get(COMPONENT) for each in self._manifests}
        objects.delete_cluster(self._api, self._name, spared={"notebook", "tensorboard"} - ours)

    def close(self) -> None:
        self._cleanup.close()

    def _with_retries(self, place: TaskPod, call: Callable[[Runner], T]) -> T:
        """Streams drop, and every verb of the runner may be repeated: try until the pod is lost."""
        retries = Retries(self._api)
        while True:
            if place.uid not in self._watch.pods():
                raise HostLost(place, f"its pod {place.pod} was deleted")
            try:
                return call(Runner(self._api, place.pod))
            except StreamBroken as broken:
                if failure := self.failure(place):
                    raise HostLost(place, failure.cause) from None
                if retries.are_spent(broken):
                    raise HostLost(place, broken.message) from None
