"""A run's folder on this machine: run.json, logs/ and output/."""

import json
import os
import re
import threading
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from bootstrap.errors import InputError
from bootstrap.hosts.protocol import TASK, TaskPod
from bootstrap.plan.names import Json
from bootstrap.results.record import Record

MAX_METRICS_BYTES = 2**16  # they are kept in a ConfigMap too
TAIL_BYTES = 2**14


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self.output = self.path / "output"
        self._lock = threading.Lock()

    @classmethod
    def of(cls, runs_dir: str, run_id: str) -> "RunFolder":
        if not re.fullmatch(r"\w[\w-]*", run_id):  # it may come from the cluster
            raise InputError(
                f"{run_id!r} is no run id.", "Remove it with `bootstrap down --force`."
            )
        return cls(Path(runs_dir, run_id))

    def create(self) -> None:
        (self.path / "logs").mkdir(parents=True, exist_ok=True)
        self.output.mkdir(exist_ok=True)

    def own(self, record: Record) -> Record:
        return replace(record, dir=str(self.path))

    def save(self, record: Record) -> None:
        self.create()
        write_whole(self.path / "run.json", self.own(record).to_json())

    def load(self) -> Record:
        try:
            stored = json.loads((self.path / "run.json").read_text(encoding="utf-8-sig"))
            record = Record.from_json(stored)
            if not (isinstance(record.metrics, dict) and isinstance(record.settings, dict)):
                raise ValueError("its metrics or settings are no JSON object")
            _ = record.seconds
        except (OSError, ValueError, KeyError, TypeError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise InputError(
                f"Cannot read the run in {self.path}: {cause}.",
                "`bootstrap runs` lists the others.",
            ) from None
        return self.own(record)

    def metrics(self) -> Json:
        """The trainer's metrics.json, if it wrote one. Raises ValueError for a bad one."""
        path = self.output / "metrics.json"
        if not path.is_file():
            return {}
        if path.stat().st_size > MAX_METRICS_BYTES:
            raise ValueError("it is larger than 64 KiB")
        # Python writes NaN, which is not JSON, for a loss that has diverged.
        metrics = json.loads(path.read_text(encoding="utf-8-sig"), parse_constant=lambda _: None)
        if not isinstance(metrics, dict):
            raise ValueError("it is not a JSON object")
        return metrics

    def log_path(self, task: str, step: str = TASK) -> Path:
        return self.path / "logs" / ("" if step == TASK else step) / f"{task}.log"

    def tail(self, task: str, step: str = TASK) -> str:
        try:
            with self.log_path(task, step).open("rb") as log:
                log.seek(max(0, log.seek(0, os.SEEK_END) - TAIL_BYTES))
                return log.read().decode(errors="replace")
        except OSError:
            return ""

    def open_log(self, place: TaskPod, step: str) -> "LogCopy":
        """A task's log is those of its pods, one after another: find where this pod's starts."""
        path, index = self.log_path(place.task, step), self.path / "logs" / ".starts.json"
        with self._lock:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
            starts = json.loads(index.read_text()) if index.exists() else {}
            key = f"{place.task} {step} {place.uid}"
            if key not in starts:
                starts[key] = path.stat().st_size
                write_whole(index, starts)
        return LogCopy(path, starts[key])


class LogCopy:
    """Writes each byte at its own position, so writing one twice does no harm."""

    def __init__(self, path: Path, start: int) -> None:
        self._path, self._start = path, start
        self.length = max(0, path.stat().st_size - start)

    def write(self, offset: int, data: bytes) -> None:
        with self._path.open("r+b") as log:
            log.seek(self._start + offset)
            log.write(data)


def write_whole(path: Path, content: Json) -> None:
    """A reader finds the old file or the new one, never a part."""
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with partial.open("w") as file:
            file.write(json.dumps(content, indent=2) + "\n")
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def all_folders(runs_dir: str) -> Iterator[RunFolder]:
    for path in sorted(Path(runs_dir).glob("*")):
        if (path / "run.json").exists() or (path / "logs").is_dir():
            yield RunFolder(path)


def all_runs(runs_dir: str) -> tuple[list[Record], list[InputError]]:
    """The runs, oldest first, and what is wrong with the folders that cannot be read."""
    records, damaged = [], []
    for folder in all_folders(runs_dir):
        try:
            records.append(folder.load())
        except InputError as problem:
            damaged.append(problem)
    return sorted(records, key=lambda record: record.started or ""), damaged


def find_run(runs_dir: str, wanted: str) -> Record:
    """By folder, id or label, or `last`."""
    for path in Path(wanted), Path(runs_dir, wanted):
        if (path / "run.json").exists():
            return RunFolder(path).load()
    records, _ = all_runs(runs_dir)
    for record in reversed(records):
        if wanted.lower() == "last" or wanted == record.label:
            return record
    raise InputError(
        f"There is no run {wanted!r} in {runs_dir}.",
        "Give a run's folder, id or label; `bootstrap runs` lists them.",
    )
