"""One numbered attempt: find the hosts, run the steps before training, and start every task."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from bootstrap.errors import BootstrapError, ClusterError
from bootstrap.events import Notice, Phase, TaskRow, Tasks
from bootstrap.hosts.parallel import for_each
from bootstrap.hosts.protocol import TASK, HostLost, Hosts, TaskPod
from bootstrap.plan.launch import Launch, Launcher
from bootstrap.plan.names import role_of
from bootstrap.plan.payload.files import Payload
from bootstrap.plan.payload.inputs import gather_payload
from bootstrap.results.folder import RunFolder
from bootstrap.results.hints import hint, last_lines
from bootstrap.results.log_parser import LogParser
from bootstrap.results.record import TaskRecord
from bootstrap.results.resume import recalled
from bootstrap.run.lease import Lease
from bootstrap.run.monitor import Monitor
from bootstrap.run.policy import TaskStatus, out_of_memory

PS_LISTEN_SECONDS = 15
STEP_SECONDS = 6 * 3600
GPU_REMEDY = (
    "Use a -gpu image, and check that the node has NVIDIA's driver and container runtime "
    "(k3s needs --runtime-class nvidia). To train on CPUs, drop --gpus."
)
PIP_REMEDY = "pip runs in the pods, so they must reach a package index, or wheels in --code."


@dataclass
class Context:
    """What a supervisor works with."""

    hosts: Hosts
    lease: Lease
    folder: RunFolder
    narrator: LogParser
    variables: Mapping[str, str]
    payload: Payload | None = None
    """None after a takeover: the files may be on another machine."""


class Attempt:
    def __init__(self, context: Context, check: Callable[[], None]) -> None:
        self._context, self._check = context, check
        self._hosts, self._lease, self._say = context.hosts, context.lease, context.narrator
        self._job = context.lease.entry.job
        self.monitor: Monitor | None = None

    def follow(self) -> Monitor:
        """Join an attempt whose tasks already run."""
        monitor = self._new_monitor(TASK)
        monitor.add(self._lease.entry.places)
        return monitor

    def place(self) -> None:
        entry = self._lease.entry
        found = self._hosts.gather(self._payload(), entry.attempt > 0, self._check)
        places = [replace(place, port=place.port + entry.port_shift) for place in found]
        tasks = [TaskRecord(place.task, place.pod, place.ip) for place in places]
        self._lease.update(
            attempt=entry.attempt + 1,
            places=places,
            has_output=False,
            record=replace(entry.record, tasks=tasks),
        )
        self._check()
        self._say(Tasks(tuple(TaskRow(t.task, t.pod, t.ip, "ready") for t in tasks)))

    def launch(self) -> Monitor:
        entry, job = self._lease.entry, self._job
        addresses = {place.task: place.address for place in entry.places}
        launcher = Launcher(job, self._hosts.folders, addresses, self._context.variables)
        self._seed()
        self._run_steps(launcher)

        self._say(Phase("Starting the tasks"))
        self._say.start_afresh()
        monitor = self._new_monitor(TASK)
        servers = [place for place in entry.places if role_of(place.task) == "ps"]
        # The bundled trainer waits for its PS itself, while it builds its graph.
        first = [] if job.is_bundled else servers
        self._lease.update(has_output=True)
        self._start(monitor, first, launcher.task)
        self._await_listening(monitor, first)
        self._start(monitor, [place for place in entry.places if place not in first], launcher.task)
        return monitor

    def _payload(self) -> Payload:
        """The files that the run began with, even if they have been edited since."""
        context, entry = self._context, self._lease.entry
        if context.payload and (entry.attempt == 0 or context.payload.is_unchanged()):
            return context.payload
        context.payload = self._hosts.borrow_payload(entry.payload_digest, entry.places)
        if context.payload is None:
            try:
                context.payload = gather_payload(recalled(entry.record), self._say)
            except BootstrapError as error:
                raise BootstrapError(
                    f"No pod has the run's code and data, nor has this machine: {error.message}",
                    "Run `bootstrap up --resume` where they are.",
                ) from None
            if context.payload.digest != entry.payload_digest:
                self._say(Notice("No pod has the run's own code and data: using this machine's."))
                self._lease.update(payload_digest=context.payload.digest)
        return context.payload

    def _seed(self) -> None:
        entry = self._lease.entry
        if not entry.record.restarts and not entry.record.settings.get("resume"):
            return
        if not self._hosts.seed(entry.chief, self._context.folder.output):
            advice = "" if self._job.is_bundled else " Have the script save checkpoints there."
            self._say(
                Notice(f"There is nothing in TRAIN_DIR, so training starts from zero.{advice}")
            )

    def _run_steps(self, launcher: Launcher) -> None:
        entry, job = self._lease.entry, self._job
        if job.requirements:
            self._say(Phase("Installing the requirements"))
            path = f"{self._hosts.folders.code}/{job.requirements}"
            self._run_step(
                "requirements", entry.places, lambda task: launcher.helper(task, "install.py", path)
            )
        gpus = {place.task: job.programs[role_of(place.task)].gpus for place in entry.places}
        if any(gpus.values()):
            self._say(Phase("Checking the GPUs"))
            self._run_step(
                "gpu-check",
                [place for place in entry.places if gpus[place.task]],
                lambda task: launcher.helper(task, "check_gpu.py", str(gpus[task])),
            )
        if job.prepare and not entry.is_prepared:
            self._say(Phase("Preparing"))
            self._run_step("prepare", [entry.chief], launcher.prepare)
            self._lease.update(is_prepared=True)

    def _run_step(
        self, step: str, places: Sequence[TaskPod], launch: Callable[[str], Launch]
    ) -> None:
        monitor, lease = self._new_monitor(step), self._lease
        self._start(monitor, places, launch)
        deadline = time.monotonic() + STEP_SECONDS
        while time.monotonic() < deadline:
            self._check()
            tasks = monitor.observe(lease.steady_from, lease.steady_until)
            for place, seen in zip(places, tasks, strict=True):
                if seen.has_own_error or seen.is_out_of_memory:
                    raise self._step_failure(step, seen)
                if seen.fault:
                    raise HostLost(place, seen.fault)
            if all(seen.exit_code == 0 for seen in tasks):
                return
            monitor.pause()
        raise BootstrapError(f"The {step} step took over 6 hours.", "Make it a run of its own.")

    def _step_failure(self, step: str, seen: TaskStatus) -> BootstrapError:
        log = self._context.folder.tail(seen.task, step)
        if seen.is_out_of_memory:
            end = out_of_memory(seen.task)
            return BootstrapError(f"In the {step} step, {end.message}", end.remedy)
        if step == "gpu-check":
            return ClusterError(
                f"{seen.task} cannot compute on its GPU.{last_lines(log)}", GPU_REMEDY
            )
        return BootstrapError(
            f"The {step} step failed on {seen.task} with exit code {seen.exit_code}."
            + last_lines(log),
            PIP_REMEDY if step == "requirements" else hint(log, seen.exit_code),
        )

    def _start(
        self, monitor: Monitor, places: Sequence[TaskPod], launch: Callable[[str], Launch]
    ) -> None:
        def start(place: TaskPod) -> None:
            self._hosts.start(place, monitor.attempt, monitor.step, launch(place.task))

        for_each(start, places)
        monitor.add(places)

    def _await_listening(self, monitor: Monitor, servers: Sequence[TaskPod]) -> None:
        """Some scripts, and TensorFlow 1.6 to 1.10, fail if a worker comes before its PS."""
        deadline = time.monotonic() + PS_LISTEN_SECONDS
        while servers:
            self._check()
            running = {seen.task for seen in monitor.observe() if seen.state == "running"}
            servers = [place for place in servers if place.task in running]
            answers = for_each(self._hosts.is_listening, servers)
            servers = [
                place for place, listens in zip(servers, answers, strict=True) if not listens
            ]
            if servers and time.monotonic() > deadline:
                self._say(
                    Notice(f"{servers[0].task} does not listen yet: starting the workers anyway.")
                )
                return
            monitor.pause(0.2 * bool(servers))

    def _new_monitor(self, step: str) -> Monitor:
        if self.monitor:
            self.monitor.close()
        attempt = self._lease.entry.attempt
        self.monitor = Monitor(self._hosts, self._say, self._context.folder, attempt, step)
        return self.monitor
