"""Mirrors large logs and event files a piece at a time, so they keep no checkpoint waiting."""

from pathlib import Path

from bootstrap.hosts.transfer.checkpoints import is_event_file, is_log
from bootstrap.hosts.transfer.local_copy import make_room
from bootstrap.hosts.transfer.pod_files import Listing, PodFiles, Stat

PIECE_BYTES = 2**20


class LargeLogs:
    """Remembers which file in the pod each copy continues. The last copy fetches them whole."""

    def __init__(self, train_dir: str, output: Path) -> None:
        self._train_dir, self._output = train_dir, output
        self._inodes: dict[str, str] = {}

    def extend_one(self, files: PodFiles, listing: Listing) -> None:
        for name, stat in listing.files.items():
            if not is_log(name) or stat.size <= PIECE_BYTES:
                continue
            offset = self._offset(name, stat)
            if offset >= stat.size:
                continue
            piece = files.piece(f"{self._train_dir}/{name}", offset, PIECE_BYTES)
            if piece and offset == self._offset(name, stat):  # no other supervisor has added to it
                make_room(self._output, name)
                with (self._output / name).open("ab" if offset else "wb") as log:
                    log.write(piece)
                self._inodes[name] = stat.inode
            if len(piece) == PIECE_BYTES:
                return

    def _offset(self, name: str, stat: Stat) -> int:
        copy = self._output / name
        size = copy.stat().st_size if copy.is_file() else 0
        return size if is_event_file(name) or self._inodes.get(name) == stat.inode else 0
