"""The files that every pod gets: the code under code/, and the data under data/."""

import codecs
import hashlib
import json
import os
import shutil
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from bootstrap.plan.payload.scripts import for_linux

HASHED_UP_TO = 2**20  # a larger file is known by its path, size and time, which costs no reading
HELD_UP_TO = 2**17  # code that people write by hand, and go on editing while the pods start


@dataclass(frozen=True)
class File:
    """A file as it was scanned, so that a later edit can be noticed."""

    path: Path
    size: int
    mtime: int
    is_executable: bool
    digest: str
    content: bytes | None = field(default=None, repr=False)
    """Sent in place of the file's own bytes, for a script that was saved on Windows."""
    mtime_ns: int = 0
    held: bytes | None = field(default=None, repr=False, compare=False)
    """What is to be sent, if that is in memory. An edit then cannot reach the run."""

    @classmethod
    def scan(cls, path: Path, is_code: bool = False) -> "File":
        status, content = path.stat(), None
        is_executable = bool(status.st_mode & 0o100)
        with path.open("rb") as file:  # a large one too: it must be readable
            if sys.platform == "win32":  # which has no such bit
                head = file.peek(8).removeprefix(codecs.BOM_UTF8)
                is_executable = head.startswith((b"#!", b"\x7fELF"))
            if status.st_size <= HASHED_UP_TO:
                identity = file.read()
                if is_code and (converted := for_linux(path, identity)) != identity:
                    identity = content = converted
            else:
                identity = os.fsencode(f"{path.resolve()} {status.st_size} {status.st_mtime_ns}")
        digest = hashlib.sha256(bytes([is_executable]) + identity).hexdigest()[:20]
        held = identity if is_code and status.st_size <= HELD_UP_TO else content
        size = status.st_size if held is None else len(held)
        mtime = max(0, int(status.st_mtime))
        return cls(path, size, mtime, is_executable, digest, content, status.st_mtime_ns, held)

    @property
    def mode(self) -> int:
        return 0o755 if self.is_executable else 0o644

    def copy_to(self, target: Path) -> None:
        target.parent.mkdir(parents=True, exist_ok=True)
        if self.held is None:
            shutil.copyfile(self.path, target)
        else:
            target.write_bytes(self.held)
        shutil.copymode(self.path, target)


@dataclass(frozen=True)
class Payload:
    """All files to upload. The digest lets a supervisor find them again in a pod."""

    files: dict[str, File]

    @cached_property
    def digest(self) -> str:
        return digest_of({name: file.digest for name, file in self.files.items()})

    def part(self, part: str) -> dict[str, File]:
        """The files of `code` or `data`, by their names inside it."""
        prefix = f"{part}/"
        return {n.removeprefix(prefix): f for n, f in self.files.items() if n.startswith(prefix)}

    def is_unchanged(self) -> bool:
        """Is every file on this machine still as it was scanned?"""
        try:
            return all(
                File.scan(file.path, is_code=file.content is not None) == file
                for file in self.files.values()
            )
        except OSError:
            return False


def digest_of(digests: dict[str, str]) -> str:
    return hashlib.sha256(json.dumps(digests, sort_keys=True).encode()).hexdigest()[:20]


def files_under(folder: Path) -> Iterator[tuple[str, Path]]:
    for path in sorted(folder.rglob("*")):
        if path.is_file():
            yield path.relative_to(folder).as_posix(), path
