"""How the trainer treats each file, which tells when a copy of it can be trusted."""

from dataclasses import dataclass

from bootstrap.hosts.transfer.checkpoints import series_of
from bootstrap.hosts.transfer.pod_files import Listing, Stat

HELD_OPEN_SECONDS = 5


@dataclass
class FileHistory:
    """What successive listings have shown of one file."""

    stat: Stat
    open_since: float
    fewest_writers: int
    """Since it was last seen closed."""
    largest_size: int = 0
    is_rewritten: bool = False


class WriteHistory:
    """An open file is half written, unless it is one that the trainer does not close."""

    def __init__(self) -> None:
        self._files: dict[str, FileHistory] = {}
        self._first_closed: dict[str, str] = {}
        """For each series, a file that was seen closed."""
        self._now = 0.0

    def note(self, listing: Listing) -> None:
        known, self._files, self._now = self._files, {}, listing.now
        for name, stat in listing.files.items():
            history = known.get(name) or FileHistory(stat, listing.now, stat.writers)
            self._files[name] = history
            if not history.stat.writers:
                history.is_rewritten = history.is_rewritten or stat != history.stat
                history.open_since, history.fewest_writers = listing.now, stat.writers
            elif stat != history.stat and self.resting_writers(name):
                history.is_rewritten = True
            history.stat = stat
            history.fewest_writers = min(history.fewest_writers, stat.writers)
            history.largest_size = max(history.largest_size, stat.size)
            if not stat.writers:
                self._first_closed.setdefault(series_of(name), name)

    def is_rewritten(self, name: str) -> bool:
        return self._files[name].is_rewritten

    def resting_writers(self, name: str) -> int:
        """How many have the file open for writing between two saves."""
        history = self._files[name]
        if not history.fewest_writers or self._now - history.open_since < HELD_OPEN_SECONDS:
            return 0
        if history.stat.size < history.largest_size:
            return 0  # it has been emptied, and is being filled again
        if self._first_closed.get(series_of(name), name) != name:
            return 0  # the trainer closed the earlier saves, so it will close this one
        return history.fewest_writers

    def can_be_copied(self, name: str) -> bool:
        """For a file that is rewritten, the copy waits in the pod for the end of the write."""
        history = self._files[name]
        return history.is_rewritten or history.stat.writers <= self.resting_writers(name)
