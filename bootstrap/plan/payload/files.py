"""The files that every pod gets: the code under code/, and the data under data/."""

import hashlib
import json
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

HASHED_UP_TO = 2**20  # a larger file is known by its path, size and time, which costs no reading


@dataclass(frozen=True)
class File:
    """A file as it was scanned, so that a later edit can be noticed."""

    path: Path
    size: int
    mtime: int
    is_executable: bool
    digest: str

    @classmethod
    def scan(cls, path: Path) -> "File":
        status = path.stat()
        is_executable = bool(status.st_mode & 0o100)
        with path.open("rb") as file:  # a large one too: it must be readable
            if sys.platform == "win32":  # which has no such bit
                is_executable = file.peek(4).startswith((b"#!", b"\x7fELF"))
            if status.st_size <= HASHED_UP_TO:
                identity = file.read()
            else:
                identity = os.fsencode(f"{path.resolve()} {status.st_size} {status.st_mtime_ns}")
        digest = hashlib.sha256(bytes([is_executable]) + identity).hexdigest()[:20]
        return cls(path, status.st_size, max(0, int(status.st_mtime)), is_executable, digest)


@dataclass(frozen=True)
class Payload:
    """All files to upload. The digest lets a supervisor find them again in a pod."""

    files: dict[str, File]

    @cached_property
    def digest(self) -> str:
        return digest_of({name: file.digest for name, file in self.files.items()})

    def is_unchanged(self) -> bool:
        """Is every file on this machine still as it was scanned?"""
        try:
            return all(File.scan(file.path) == file for file in self.files.values())
        except OSError:
            return False


def digest_of(digests: dict[str, str]) -> str:
    return hashlib.sha256(json.dumps(digests, sort_keys=True).encode()).hexdigest()[:20]


def files_under(folder: Path) -> Iterator[tuple[str, Path]]:
    for path in sorted(folder.rglob("*")):
        if path.is_file():
            yield path.relative_to(folder).as_posix(), path
