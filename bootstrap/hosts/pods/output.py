"""Moves a run's output between the chief's pod and this machine, and says when that goes badly."""

import contextlib
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from bootstrap.errors import BootstrapError
from bootstrap.events import Listener, Notice
from bootstrap.hosts.parallel import Cancellation
from bootstrap.hosts.pods.runner import Runner
from bootstrap.hosts.protocol import SavedCheckpoint
from bootstrap.hosts.transfer.archives import Archive
from bootstrap.hosts.transfer.checkpoints import restart_point
from bootstrap.hosts.transfer.mirror import CheckpointSync
from bootstrap.hosts.transfer.other_tasks import fetch_rest
from bootstrap.hosts.transfer.pod_files import PodFiles
from bootstrap.kube.errors import StreamBroken, Unreachable
from bootstrap.plan.launch import pod_folders
from bootstrap.plan.names import WORK_DIR
from bootstrap.plan.payload.files import File, files_under
from bootstrap.plan.specs import Job

POLL_SECONDS = 0.5
BEHIND_SECONDS = 4
SLOW_ROUND_SECONDS = 15
FAILING_SECONDS = 60


class PodOutput:
    """Keeps one `CheckpointSync` for each chief, across connections and restarts."""

    def __init__(self, job: Job, run_id: str, on_event: Listener) -> None:
        self._train_dir, self._is_on_volume = pod_folders(job, run_id).train, bool(job.train_root)
        self._scratch_dir, self._on_event = f"{WORK_DIR}/runs/{run_id}/snapshots", on_event
        self._run, self._job = run_id, job
        self._syncs: dict[str, CheckpointSync] = {}
        self._said: set[str] = set()
        self._failing_since: float | None = None

    def seed(
        self, runner: Runner, attempt: int, output: Path, overwrite: bool
    ) -> SavedCheckpoint | None:
        self._failing_since = None
        with runner.files() as shell:
            files = PodFiles(shell)
            if own := self._own_train_dir(files):  # the user's folder, which is only ever read
                return restart_point(files.listing(own))
            listing = files.listing(self._train_dir)
            if listing and listing.files and (self._is_on_volume or not overwrite):
                return restart_point(listing)  # whatever it holds is newer than our copy
            if copies := {name: File.scan(path) for name, path in files_under(output)}:
                archive = Archive({**copies, ".bootstrap-whole": b""})
                runner.seed(self._run, attempt, self._train_dir, archive)
            return restart_point(files.listing(self._train_dir))

    def mirror(self, runner: Runner, output: Path, cancel: Cancellation) -> None:
        """A failed copy never ends the run: this says why, and returns to be called again."""
        cancel.sleep(POLL_SECONDS)
        try:
            with connect(runner, cancel) as files:
                self._keep_up(self._sync(runner, files, output), files, cancel)
        except (StreamBroken, Unreachable) as error:
            self._failing_since = self._failing_since or time.monotonic()
            if time.monotonic() - self._failing_since > FAILING_SECONDS:
                self._say_once("cut", f"The copy falls behind. {error.message}")
        except BootstrapError as error:
            self._say_once("refused", f"The output cannot be copied now. {error.message}")
            cancel.sleep(FAILING_SECONDS)
        except OSError as error:
            self._say_once(
                "disk",
                f"The output cannot be copied to {output}: {error.strerror}. It stays in the pod "
                f"{runner.pod}, and would be lost with it.",
            )
            cancel.sleep(10 * POLL_SECONDS)

    def collect(self, runner: Runner, output: Path, cancel: Cancellation) -> list[str] | None:
        with connect(runner, cancel) as files:
            return self._sync(runner, files, output).collect(files)

    def collect_rest(
        self, runner: Runner, task: str, output: Path, began: float, cancel: Cancellation
    ) -> list[str]:
        with connect(runner, cancel) as files:
            train_dir = self._own_train_dir(files) or self._train_dir
            return fetch_rest(files, train_dir, task, output, began)

    def _keep_up(self, sync: CheckpointSync, files: PodFiles, cancel: Cancellation) -> None:
        while True:
            slow = (
                f"The copy falls behind: new files in TRAIN_DIR take over {SLOW_ROUND_SECONDS} s "
                "to copy. If the chief is lost, what it saves meanwhile is lost with it."
            )
            timer = threading.Timer(SLOW_ROUND_SECONDS, self._say_once, ("behind", slow))
            timer.daemon, began = True, time.monotonic()
            timer.start()
            try:
                sync.update(files)
            finally:
                timer.cancel()
            self._failing_since = None
            if sync.lag > BEHIND_SECONDS:
                self._say_once(
                    "behind",
                    "The copy falls behind: the trainer saves faster than its checkpoints can be "
                    "copied, so some are skipped. If the chief is lost, about "
                    f"{2 * sync.lag:.0f} s of training can be lost with it.",
                )
            # Looking at a folder of many files must leave the pod's processor to the trainer.
            cancel.sleep(max(POLL_SECONDS, 2 * sync.look_seconds) - (time.monotonic() - began))

    def _sync(self, runner: Runner, files: PodFiles, output: Path) -> CheckpointSync:
        own = self._own_train_dir(files)
        can_link = not (own or self._is_on_volume)
        new = CheckpointSync(own or self._train_dir, self._scratch_dir, output, can_link)
        return self._syncs.setdefault(runner.pod, new)

    def _own_train_dir(self, files: PodFiles) -> str:
        """Only the pod knows, because the value may come from a ConfigMap or the image."""
        if "TRAIN_DIR" not in self._job.kept_variables:
            return ""
        workdir = pod_folders(self._job, self._run).code if self._job.has_code else ""
        return files.own_train_dir(workdir)

    def _say_once(self, subject: str, text: str) -> None:
        if subject not in self._said:
            self._said.add(subject)
            self._on_event(Notice(text))


@contextlib.contextmanager
def connect(runner: Runner, cancel: Cancellation) -> Iterator[PodFiles]:
    shell = runner.files()
    try:
        with cancel.closing(shell.close):
            yield PodFiles(shell)
    finally:
        cancel.check()  # a stream that we closed ourselves is not the pod's failure
