"""Hosts that are processes on this machine. They share one TRAIN_DIR: the run's output folder."""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Generator, Sequence
from pathlib import Path

from bootstrap.hosts.protocol import Failure, ProcessStatus, TaskPod
from bootstrap.hosts.transfer.mirror import holds_state
from bootstrap.plan.launch import PYTHON, Folders, Launch
from bootstrap.plan.names import role_of
from bootstrap.plan.payload.files import Payload, files_under
from bootstrap.plan.specs import Job, Layout, task_names

LOOPBACK = "127.0.0.1"
WATCHDOG = Path(__file__).with_name("watchdog.py")
HELPERS = Path(__file__).parents[2] / "pod"


class LocalHosts:
    troubled_at = 0.0

    def __init__(self, job: Job, layout: Layout, output: Path) -> None:
        self._job, self._tasks = job, task_names(layout)
        self._work = Path(tempfile.mkdtemp(prefix="bootstrap-"))
        self._processes: dict[str, subprocess.Popen[bytes]] = {}
        self._stopped: set[subprocess.Popen[bytes]] = set()
        code, data, packages = (str(self._work / name) for name in ("code", "data", "packages"))
        self.folders = Folders(code, data, str(output), packages, str(HELPERS))

    def deploy(self) -> None:
        for folder in self.folders.code, self.folders.data, self.folders.train:
            os.makedirs(folder, exist_ok=True)

    def gather(
        self, payload: Payload, is_recovery: bool, check: Callable[[], None]
    ) -> list[TaskPod]:
        for name, file in () if is_recovery else payload.files.items():
            (self._work / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file.path, self._work / name)
        with contextlib.ExitStack() as held:  # all at once, so that no port comes up twice
            sockets = [held.enter_context(socket.create_server((LOOPBACK, 0))) for _ in self._tasks]
            ports = [each.getsockname()[1] for each in sockets]
        return [
            TaskPod(task, "local", LOOPBACK, port)
            for task, port in zip(self._tasks, ports, strict=True)
        ]

    def borrow_payload(self, digest: str, survivors: Sequence[TaskPod]) -> Payload | None:
        return Payload({})  # the first attempt's copy serves them all

    def start(self, place: TaskPod, attempt: int, stage: str, launch: Launch) -> None:
        env = {**os.environ, "PYTHONUNBUFFERED": "1", **launch.env}
        if not self._job.programs[role_of(place.task)].gpus:
            env["CUDA_VISIBLE_DEVICES"] = ""
        for name, folder in launch.search_first.items():
            env[name] = os.pathsep.join(filter(None, [folder, env.get(name)]))
        argv = [sys.executable if word == PYTHON else word for word in launch.argv]
        with self._log(place, stage).open("ab") as log:
            self._processes[place.task] = subprocess.Popen(
                [sys.executable, "-I", "-S", str(WATCHDOG), *argv],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                cwd=launch.workdir,
                env=env,
                start_new_session=True,  # Ctrl-C is for the supervisor
            )

    def follow(
        self, place: TaskPod, attempt: int, stage: str, offset: int
    ) -> Generator[bytes | ProcessStatus, None, None]:
        process, alive_at = self._processes[place.task], time.monotonic()
        with self._log(place, stage).open("rb") as log:
            log.seek(offset)
            while True:
                code = process.poll()
                yield from iter(lambda: log.read(2**16), b"")
                if code is None:
                    alive_at = time.monotonic()
                    yield ProcessStatus("running")
                elif process in self._stopped:
                    yield ProcessStatus("stopped")
                else:
                    code = code if code >= 0 else 128 - code
                    yield ProcessStatus("exited", code, time.monotonic() - alive_at)
                time.sleep(0.05)

    def is_listening(self, place: TaskPod) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex((place.ip, place.port)) == 0

    def reach(self, place: TaskPod, addresses: Sequence[str]) -> dict[str, str]:
        ports = {address: int(address.rpartition(":")[2]) for address in addresses}
        return {
            address: "open" if self.is_listening(TaskPod("", "", LOOPBACK, port)) else "refused"
            for address, port in ports.items()
        }

    def failure(self, place: TaskPod) -> Failure | None:
        return None

    def discard(self, place: TaskPod) -> None:
        self.stop(place, 0)

    def stop(self, place: TaskPod, attempt: int) -> None:
        if process := self._processes.get(place.task):
            self._end(process)

    def seed(self, place: TaskPod, output: Path) -> bool:
        return holds_state(name for name, _ in files_under(output))

    def collect(self, place: TaskPod, output: Path, is_final: bool) -> None:
        """The tasks write straight into the run folder."""

    def hurry(self) -> None:
        """Nothing here waits long."""

    def withdraw(self) -> None:
        """Nothing outlives `close`."""

    def close(self) -> None:
        for process in self._processes.values():
            self._end(process)
        shutil.rmtree(self._work, ignore_errors=True)

    def _end(self, process: subprocess.Popen[bytes]) -> None:
        if process.poll() is None:
            self._stopped.add(process)
        assert process.stdin is not None
        process.stdin.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(10)

    def _log(self, place: TaskPod, stage: str) -> Path:
        return self._work / f"{place.task}.{stage}.log"
