"""The client of pod/files.sh: a pod's files, through one shell that stays open."""

import itertools
import re
import secrets
import shlex
import tarfile
import time
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from bootstrap.errors import ClusterError
from bootstrap.hosts.transfer.archives import is_plain_name, unpack
from bootstrap.hosts.transfer.file_names import local_name, pod_name
from bootstrap.kube import STDOUT
from bootstrap.kube.errors import StreamBroken

SCRIPT = Path(__file__).parents[2] / "pod" / "files.sh"
MAX_ANSWER_BYTES = 64 * 2**20
NAMES_PER_CALL = 400  # a command line has its limit
COMMAND_SECONDS = 15 * 60  # with no byte of an answer, as on a volume that hangs
FILE = re.compile(r"(?s)(\S+) (\d+) (-?\d+) \S+ [\d:]+(\.\d+)? (?:[-+]\d{4} )?(?:\./)?(.+)")


class Stat(NamedTuple):
    """Enough about a file to tell whether it has changed since the last look."""

    inode: str
    size: int
    mtime: float
    writers: int = 0


class Listing(NamedTuple):
    """A folder's files at one moment, with the pod's own time to judge their age by."""

    files: dict[str, Stat]
    now: float


class Shell(Protocol):
    """A running `sh`: an exec in a pod, or in the tests a process."""

    def write(self, data: bytes) -> None: ...

    def output(self) -> Iterator[tuple[int, bytes]]: ...


class PodFiles:
    """Sends one command at a time. Each answer ends with a random mark that no file holds."""

    def __init__(self, shell: Shell) -> None:
        self._shell, self._output = shell, shell.output()
        shell.write(SCRIPT.read_bytes())

    def listing(self, folder: str) -> Listing | None:
        answer = self._ask("list", folder)
        if not answer:
            return None
        now, _, rest = answer.partition("\n")
        files, _, writers = rest.rpartition("//\n")
        return Listing(parse_files(files, writers.split()), int(now))

    def own_train_dir(self, workdir: str) -> str:
        return self._ask("own_train_dir", workdir)

    def uncopyable(self, folder: str) -> list[str]:
        names = self._ask("uncopyable", folder).split("//\n")[:-1]
        return sorted(local_name(name.removeprefix("./")) for name in names)

    def scratch(self, folder: str) -> str:
        return self._ask("scratch", folder)

    def link(self, folder: str, snapshot: str) -> None:
        self._ask("link", folder, snapshot)

    def freeze(self, file: str, copy: str, writers: int, tries: int) -> None:
        self._ask("freeze", file, copy, str(writers), str(tries))

    def discard(self, folder: str) -> None:
        self._ask("discard", folder)

    def piece(self, file: str, offset: int, count: int) -> bytes:
        return b"".join(self._stream("piece", file, str(offset), str(count)))

    def fetch(self, folder: str, names: Collection[str], destination: Path) -> set[str]:
        """Copy files here. Returns the names of those that came whole."""
        fetched: set[str] = set()
        for batch in batches(sorted(names)):
            chunks = self._stream("pack", folder, *(f"./{name}" for name in batch))
            try:
                if first := next(chunks, None):
                    fetched |= unpack(itertools.chain([first], chunks), set(batch), destination)
            except tarfile.TarError as error:
                raise StreamBroken(f"The copy was cut: {error}.") from None
            for _ in chunks:
                pass  # the archive's padding
        return fetched

    def _ask(self, *words: str) -> str:
        answer = bytearray()
        for chunk in self._stream(*words):
            answer += chunk
            if len(answer) > MAX_ANSWER_BYTES:
                raise ClusterError(
                    "The list of the pod's files is over 64 MiB.", "Write fewer files."
                )
        return answer.decode(errors="surrogateescape")

    def _stream(self, *words: str) -> Iterator[bytes]:
        mark = secrets.token_hex(16)
        line = f"{shlex.join(map(pod_name, words))} </dev/null; printf {mark}\n"
        self._shell.write(line.encode(errors="surrogateescape"))
        pending, heard_at = b"", time.monotonic()
        for channel, data in self._output:
            if channel != STDOUT:
                if time.monotonic() - heard_at > COMMAND_SECONDS:
                    raise StreamBroken("The pod's disk does not answer.", is_silence=True)
                continue
            pending += data
            chunk, pending = pending[: -len(mark)], pending[-len(mark) :]
            if chunk:
                yield chunk
            if pending == mark.encode():
                return
            heard_at = time.monotonic()
        raise StreamBroken("The pod did not finish its answer.")


def batches(names: Sequence[str]) -> Iterator[Sequence[str]]:
    return (names[at : at + NAMES_PER_CALL] for at in range(0, len(names), NAMES_PER_CALL))


def parse_files(text: str, open_inodes: Sequence[str] = ()) -> dict[str, Stat]:
    files, writers = {}, Counter(open_inodes)
    for found in map(FILE.fullmatch, text.split("//\n")):
        if found and is_plain_name(name := local_name(found[5])):
            inode, size, seconds, fraction, _ = found.groups()
            mtime = int(seconds) + float(fraction or 0)
            files[name] = Stat(inode, int(size), mtime, writers[inode])
    return files
