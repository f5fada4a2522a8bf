"""The client of pod/runner.sh: one method for each of its verbs, on one pod."""

import json
import re
import shlex
import tarfile
from collections.abc import Collection, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple, cast, get_args

from bootstrap.errors import ClusterError
from bootstrap.hosts.protocol import ProcessStatus, State
from bootstrap.hosts.transfer.archives import Archive, is_plain_name, unpack
from bootstrap.kube.api import Api
from bootstrap.kube.errors import StreamBroken
from bootstrap.kube.exec import STDOUT, Exec
from bootstrap.plan.names import WORK_DIR, Json

HELPERS = Path(__file__).parents[2] / "pod"
RUNNER = f"{WORK_DIR}/bin/runner.sh"
NO_SUCH_FOLDER = 44
SILENCE_SECONDS, BEAT_SECONDS = 15, 5
MAX_ANSWER_BYTES = 64 * 2**20
NAMES_PER_CALL = 400  # a command line has its limit


class Stat(NamedTuple):
    inode: str
    size: int
    mtime: int


@dataclass(frozen=True)
class Listing:
    files: dict[str, Stat]
    being_written: frozenset[str] = frozenset()
    now: int = 0


@dataclass(frozen=True)
class Inventory:
    image: Json
    """The versions of `python` and `tensorflow`, where the image has them."""
    uploaded: dict[str, tuple[str, int]]
    """The digest and the time of each file that the last upload left."""
    files: dict[str, Stat]


class RunnerFailed(ClusterError):
    def __init__(self, pod: str, status: int, words: str) -> None:
        is_full = "No space left" in words
        super().__init__(
            f"A command of ours failed in the pod {pod}: {words or f'exit code {status}'}",
            "Free some of the node's disk, or keep data on a volume (--volume)."
            if is_full
            else "The image needs sh, tar, find, stat and setsid, as busybox and Ubuntu have them.",
        )
        self.status = status


class Runner:
    def __init__(self, api: Api, pod: str) -> None:
        self._api, self.pod = api, pod

    def install(self) -> Inventory:
        """Send the runner and its helpers, and ask what the pod holds."""
        helpers = helper_archive()
        script = (
            f"mkdir -p {WORK_DIR}/bin && head -c {helpers.size} | tar -x -o -f - -C {WORK_DIR}/bin"
            f" && exec sh {RUNNER} inspect; printf '\\nrunner-exit 1\\n'"
        )
        image, uploaded, files = self._answer(["sh", "-c", script], helpers).split("\n", 2)
        manifest = {name: (digest, mtime) for name, (digest, mtime) in json.loads(uploaded).items()}
        return Inventory(json.loads(image), manifest, parse_files(files))

    def image_facts(self) -> Json:
        """What `install` found out, without changing anything."""
        return dict(json.loads(self._ask("cat", f"{WORK_DIR}/image.facts")))

    def receive(self, archive: Archive) -> None:
        self._ask("receive", archive.size, stdin=archive)

    def remove(self, names: Sequence[str]) -> None:
        for batch in batches(names):
            self._tell("remove", text=shlex.join(batch))

    def seed(self, folder: str, archive: Archive) -> None:
        self._ask("seed", archive.size, stdin=prefixed(encode(folder + "\n"), archive))

    def list(self, folder: str) -> Listing | None:
        try:
            answer = self._tell("in_folder", text=shlex.join(["list", folder]))
        except RunnerFailed as failure:
            if failure.status == NO_SUCH_FOLDER:
                return None
            raise
        now, being_written, files = answer.split("\n", 2)
        return Listing(parse_files(files), frozenset(being_written.split()), int(now))

    def fetch(self, folder: str, names: Collection[str], destination: Path) -> set[str]:
        """Copy files here. Returns the names of those that came whole."""
        fetched: set[str] = set()
        for batch in batches(sorted(names)):
            request = encode(shlex.join(["pack", folder, *(f"./{name}" for name in batch)]))
            with self._open(["sh", RUNNER, "in_folder", str(len(request))], [request]) as command:
                chunks = (data for channel, data in command.output() if channel == STDOUT)
                try:
                    fetched |= unpack(chunks, set(batch), destination)
                except tarfile.TarError as error:
                    raise StreamBroken(f"The copy from {self.pod} was cut: {error}") from None
        return fetched

    def start(self, run: str, attempt: int, stage: str, script: str) -> None:
        self._tell("start", run, attempt, stage, text=script)

    def stop(self, run: str, attempt: int) -> None:
        self._ask("stop", run, attempt)

    def state(self, run: str, attempt: int, stage: str) -> ProcessStatus:
        argv = ["sh", RUNNER, "state", run, str(attempt), stage]
        return parse_status(self._answer(argv, None, BEAT_SECONDS))[0]

    def follow(
        self, run: str, attempt: int, stage: str, offset: int, pause: float, train_dir: str
    ) -> Generator[bytes | ProcessStatus, None, None]:
        argv = ["sh", RUNNER, "follow", run, str(attempt), stage, str(offset), f"{pause:.2f}"]
        pending = b""
        with self._open(argv, [encode(train_dir + "\n")], BEAT_SECONDS) as command:
            for channel, data in command.output():
                if channel == STDOUT:
                    offset += len(data)
                    yield data
                    continue
                *lines, pending = (pending[-1000:] + data).split(b"\n")
                for line in (line for line in lines if line.startswith(b"beat ")):
                    process, log_size = parse_status(line.decode(errors="replace"))
                    # The two channels may overtake each other.
                    yield process if offset >= log_size else ProcessStatus("running")

    def log(self, run: str) -> Iterator[bytes]:
        """All that the task has printed so far."""
        argv = ["sh", "-c", f"cat {WORK_DIR}/runs/{run}/task.log 2>/dev/null"]
        with self._open(argv) as command:
            yield from (data for _, data in command.output())

    def listens(self, port: int) -> bool:
        try:
            self._ask("listens", port)
        except RunnerFailed:
            return False
        return True

    def reach(self, addresses: Sequence[str]) -> dict[str, str]:
        words = self._tell("reach", text=" ".join(addresses)).split()
        return dict(zip(words[::2], words[1::2], strict=False))

    def _tell(self, *words: object, text: str) -> str:
        data = encode(text)
        return self._ask(*words, len(data), stdin=[data])

    def _ask(self, *words: object, stdin: Iterable[bytes] | None = None) -> str:
        return self._answer(["sh", RUNNER, *map(str, words)], stdin)

    def _answer(
        self, argv: Sequence[str], stdin: Iterable[bytes] | None, silence: float = SILENCE_SECONDS
    ) -> str:
        answer, complaints = bytearray(), b""
        with self._open(argv, stdin, silence) as command:
            for channel, data in command.output():
                if channel != STDOUT:
                    complaints = (complaints + data)[-1000:]
                    continue
                answer += data
                if len(answer) > MAX_ANSWER_BYTES:
                    raise ClusterError(
                        f"The list of files in {self.pod} is over 64 MiB.", "Write fewer files."
                    )
                if ending := re.search(rb"\nrunner-exit (\d+)\n\Z", answer[-20:]):
                    break
            else:
                words = complaints.decode(errors="replace").strip()
                raise StreamBroken(f"The pod {self.pod} did not finish its answer. {words}".strip())
        if int(ending[1]):
            raise RunnerFailed(
                self.pod, int(ending[1]), complaints.decode(errors="replace").strip()
            )
        return answer[: -len(ending[0])].decode(errors="surrogateescape")

    def _open(
        self,
        argv: Sequence[str],
        stdin: Iterable[bytes] | None = None,
        silence: float = SILENCE_SECONDS,
    ) -> Exec:
        command = Exec(self._api, self.pod, argv, silence=silence, stdin=stdin is not None)
        try:
            for chunk in stdin or ():
                command.write(chunk)
        except BaseException:
            command.close()
            raise
        return command


@cache
def helper_archive() -> Archive:
    helpers = (path for path in sorted(HELPERS.iterdir()) if path.suffix in (".py", ".sh"))
    return Archive({path.name: path.read_bytes() for path in helpers})


def encode(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def prefixed(first: bytes, rest: Iterable[bytes]) -> Iterator[bytes]:
    yield first
    yield from rest


def batches(names: Sequence[str]) -> Iterator[Sequence[str]]:
    return (names[at : at + NAMES_PER_CALL] for at in range(0, len(names), NAMES_PER_CALL))


def parse_files(text: str) -> dict[str, Stat]:
    files = {}
    for record in text.split("//\n"):
        found = re.fullmatch(r"(?s)(\S+) (\d+) (-?\d+) (?:\./)?(.+)", record)
        if found and is_plain_name(found[4]):
            files[found[4]] = Stat(found[1], int(found[2]), int(found[3]))
    return files


def parse_status(line: str) -> tuple[ProcessStatus, int]:
    """The process, and the size that the log had when the process ended."""
    found = re.match(r"beat (\S+) (\d+) (\d+(?:\.\d+)?) (\d+(?:\.\d+)?) +(\d+) ?(.*)", line)
    if not found or found[1] not in get_args(State):
        raise StreamBroken(f"A pod sent a heartbeat that makes no sense: {line[:80]}")
    state, code, ended, now, log_size, checkpoint = found.groups()
    has_code = state in ("exited", "out-of-memory")
    ended_ago = max(0, float(now) - float(ended)) if has_code else 0
    process = ProcessStatus(
        cast(State, state), int(code) if has_code else None, ended_ago, checkpoint
    )
    return process, int(log_size)
