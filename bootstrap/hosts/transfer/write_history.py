"""How the trainer treats each file, which tells when a copy of it can be trusted."""

from dataclasses import dataclass

from bootstrap.hosts.transfer.checkpoints import series_of
from bootstrap.hosts.transfer.pod_files import Listing, Stat

HELD_OPEN_SECONDS = 5


@dataclass
class FileHistory:
    """What successive listings have shown of one file."""

    stat: Stat
    first_seen: float
    fewest_writers: int
    is_rewritten: bool = False


class WriteHistory:
    """An open file is half written, unless it is one that the trainer never closes."""

    def __init__(self) -> None:
        self._files: dict[str, FileHistory] = {}
        self._closed_series: set[str] = set()
        self._now = 0.0

    def note(self, listing: Listing) -> None:
        known, self._files, self._now = self._files, {}, listing.now
        for name, stat in listing.files.items():
            history = known.get(name) or FileHistory(stat, listing.now, stat.writers)
            before = history.stat
            if stat != before and (not before.writers or self.resting_writers(name, history)):
                history.is_rewritten = True
            has_shrunk = stat.size < before.size and stat.writers <= history.fewest_writers
            if not stat.writers or has_shrunk:
                self._closed_series.add(series_of(name))
            history.stat = stat
            history.fewest_writers = min(history.fewest_writers, stat.writers)
            self._files[name] = history

    def is_rewritten(self, name: str) -> bool:
        return self._files[name].is_rewritten

    def resting_writers(self, name: str, history: FileHistory | None = None) -> int:
        """How many have the file open for writing between two saves."""
        history = history or self._files[name]
        is_new = self._now - history.first_seen < HELD_OPEN_SECONDS
        if is_new or series_of(name) in self._closed_series:
            return 0
        return history.fewest_writers

    def can_be_copied(self, name: str) -> bool:
        """For a file that is rewritten, the copy waits in the pod for the end of the write."""
        history = self._files[name]
        return history.is_rewritten or history.stat.writers <= self.resting_writers(name)
