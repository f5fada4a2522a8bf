"""Keeps a copy of the chief's TRAIN_DIR on this machine, so that a lost chief loses little.

Each round takes a snapshot in the pod, which the trainer cannot delete or rewrite, and copies the
newest checkpoint first and alone. Older ones come only when nothing newer waits. So the copy is
never older than one save interval and two copies' time, however fast the trainer saves.
"""

import tempfile
import time
from collections.abc import Collection, Iterable
from pathlib import Path

from bootstrap.hosts.transfer.checkpoints import (
    Checkpoint,
    index_beside,
    is_index,
    is_log,
    newest_of_each_series,
    series_of,
    whole_checkpoints,
)
from bootstrap.hosts.transfer.large_logs import PIECE_BYTES, LargeLogs
from bootstrap.hosts.transfer.local_copy import commit, local_listing, named_by, prune
from bootstrap.hosts.transfer.pod_files import Listing, PodFiles, Stat
from bootstrap.hosts.transfer.write_history import WriteHistory
from bootstrap.kube.errors import StreamBroken

SMALL_BYTES = 2**20  # this much more does not delay a copy
LOG_SECONDS = 5
RECENT_SECONDS = 60
FREEZE_TRIES, FREEZE_TRIES_IF_HELD_OPEN = 40, 3


class CheckpointSync:
    """One pod's TRAIN_DIR and its copy. It remembers what has been copied, to skip that."""

    def __init__(self, train_dir: str, scratch_dir: str, output: Path, can_link: bool) -> None:
        """`scratch_dir` is in the pod. Hard links to it cannot be made from a volume."""
        self._train_dir, self._scratch_dir = train_dir, scratch_dir
        self._output, self._can_link = output, can_link
        self._history = WriteHistory()
        self._copied: dict[str, Stat] = {}
        self._local = Listing({}, 0)
        self._earlier_series: set[str] = set()
        self._logs_due_at = 0.0
        self._current_at: float | None = None
        self._large_logs = LargeLogs(train_dir, output)
        self.look_seconds = self.lag = 0.0
        """How old the copy was at the last look, if the trainer had saved again meanwhile."""

    def update(self, files: PodFiles) -> None:
        """One round, while the trainer runs."""
        began = time.monotonic()
        self._local = local_listing(self._output)
        listing = files.listing(self._train_dir)
        if listing is None:
            return
        self._history.note(listing)
        urgent, rest = self._plan(listing)
        self.look_seconds = time.monotonic() - began
        self.lag = began - self._current_at if urgent and self._current_at else 0
        if not urgent:
            self._current_at = None
        if urgent or rest:
            listing = self._copy_snapshot(files, began)
        self._prune(listing)
        self._large_logs.extend_one(files, listing)

    def collect(self, files: PodFiles) -> list[str] | None:
        """The last copy, once the tasks have stopped. Returns what cannot be copied."""
        files.scratch(self._scratch_dir)  # it frees the snapshots that were left behind
        left_out, listing = files.uncopyable(self._train_dir), files.listing(self._train_dir)
        if listing is None:
            return left_out or None
        self._local = local_listing(self._output)
        wanted = {name for name in listing.files if is_index(name) or self._is_new(name, listing)}
        wanted.difference_update(left_out)
        newest = newest_of_each_series(whole_checkpoints(listing)).values()
        first = wanted.intersection(self._names_of(newest, listing))
        if sum(listing.files[name].size for name in wanted - first) < SMALL_BYTES:
            first = set()
        rest = wanted - {name for name in first if not is_index(name)}
        for names in first, rest:
            with self._staging() as staging:
                fetched = files.fetch(self._train_dir, names, Path(staging))
                if names - fetched:
                    raise StreamBroken(f"The file {min(names - fetched)} could not be copied.")
                self._commit(fetched, Path(staging), listing, is_final=names is rest)
        inside = tuple(f"{name}/" for name in left_out)
        earlier_copies = {name for name in self._local.files if name.startswith(inside)}
        prune(self._output, self._local, kept=listing.files.keys() | earlier_copies)
        return left_out

    def _plan(self, listing: Listing) -> tuple[list[Checkpoint], list[Checkpoint]]:
        """What a restart would need and is not here yet, and what else this round copies."""
        whole = self._ready(listing)
        newest = set(newest_of_each_series(whole).values())
        urgent: list[Checkpoint] = []
        rest: list[Checkpoint] = []
        older_bytes = 0
        for checkpoint in whole:
            if not any(self._is_new(name, listing) for name in checkpoint.files):
                continue
            if checkpoint in newest or self._history.is_rewritten(checkpoint.files[0]):
                urgent.append(checkpoint)
            elif older_bytes + checkpoint.size < SMALL_BYTES or not (urgent or rest):
                older_bytes += checkpoint.size
                rest.append(checkpoint)
        for name, stat in listing.files.items():
            is_small_log = is_log(name) and stat.size <= PIECE_BYTES
            is_due = is_index(name) or (is_small_log and time.monotonic() > self._logs_due_at)
            if is_due and self._is_new(name, listing):
                rest.append(Checkpoint(name, (name,), stat.size, stat.mtime))
        # A file that is held open may be a log by another name, which never comes to rest.
        held = [each for each in urgent if self._history.resting_writers(each.files[0])]
        return [each for each in urgent if each not in held], held + rest

    def _ready(self, listing: Listing) -> list[Checkpoint]:
        whole = whole_checkpoints(listing, self._local.files)
        return [each for each in whole if all(map(self._history.can_be_copied, each.files))]

    def _copy_snapshot(self, files: PodFiles, began: float) -> Listing:
        scratch = files.scratch(self._scratch_dir)
        source = f"{scratch}/links" if self._can_link else self._train_dir
        if self._can_link:
            files.link(self._train_dir, source)
        listing = files.listing(source)
        if not (listing and listing.files):
            self._can_link = False  # as when the trainer has made TRAIN_DIR a link to another disk
            raise StreamBroken("The snapshot of TRAIN_DIR is empty.")
        self._history.note(listing)
        urgent, rest = self._plan(listing)
        first = [c for c in urgent if c.is_tensorflow and index_beside(c.name) in listing.files]
        first = first or urgent
        rest += [each for each in urgent if each not in first]
        if sum(each.size for each in rest) < SMALL_BYTES:
            first, rest = first + rest, []
        copied = self._copy(files, first, listing, source, f"{scratch}/frozen")
        copied += self._copy(files, rest, listing, source, f"{scratch}/frozen")
        files.discard(scratch)
        if urgent and (self._current_at is None or set(urgent) <= set(copied)):
            self._current_at = began
        return listing

    def _copy(
        self, files: PodFiles, batch: list[Checkpoint], listing: Listing, source: str, frozen: str
    ) -> list[Checkpoint]:
        """Returns those that came whole, and are in place now."""
        if not batch:
            return []
        began = time.monotonic()
        names = {
            n for n in self._names_of(batch, listing) if is_index(n) or self._is_new(n, listing)
        }
        moving = {name for each in batch for name in self._moving_files(each, listing)}
        for name in moving:
            writers = self._history.resting_writers(name)
            tries = FREEZE_TRIES_IF_HELD_OPEN if writers else FREEZE_TRIES
            files.freeze(f"{source}/{name}", f"{frozen}/{name}", writers, tries)
        with self._staging() as staging:
            sound = files.fetch(frozen, moving, Path(staging))
            linked = files.fetch(source, names - moving, Path(staging))
            after = files.listing(source) or Listing({}, 0)
            for name in linked:
                is_unchanged = after.files.get(name) == listing.files[name]
                if is_unchanged or is_log(name) or named_by(Path(staging), name):
                    sound.add(name)
            whole = [each for each in batch if names.intersection(each.files) <= sound]
            if self._is_changed_by_another():
                return []
            self._commit(sound.intersection(self._names_of(whole, listing)), Path(staging), listing)
        if any(map(is_log, names)):
            self._logs_due_at = time.monotonic() + max(LOG_SECONDS, 4 * (time.monotonic() - began))
        return whole

    def _moving_files(self, checkpoint: Checkpoint, listing: Listing) -> Iterable[str]:
        """A hard link does not protect a file that is rewritten in place. TensorFlow never does."""
        if checkpoint.is_tensorflow or is_log(checkpoint.name) or is_index(checkpoint.name):
            return
        for name in checkpoint.files:
            stat = listing.files[name]
            # A first save may be rewritten before its long copy ends, and the time would be lost.
            is_doubtful = stat.size > SMALL_BYTES and listing.now - stat.mtime < RECENT_SECONDS
            is_moving = stat.writers or self._history.is_rewritten(name)
            if is_moving or is_doubtful or is_ambiguous(stat, listing):
                yield name

    def _names_of(self, checkpoints: Iterable[Checkpoint], listing: Listing) -> set[str]:
        """Their files, and the indexes that may name them."""
        names = {name for each in checkpoints for name in each.files}
        return names | (set(map(index_beside, names)) & listing.files.keys())

    def _is_new(self, name: str, listing: Listing) -> bool:
        return self._copied.get(name) != listing.files[name] or name not in self._local.files

    def _is_changed_by_another(self) -> bool:
        """A laptop that slept in mid-round must not undo what its successor has copied here."""
        return local_listing(self._output).files != self._local.files

    def _staging(self) -> tempfile.TemporaryDirectory[str]:
        self._output.mkdir(parents=True, exist_ok=True)
        return tempfile.TemporaryDirectory(prefix=".copying-", dir=self._output.parent)

    def _commit(
        self, names: Collection[str], staging: Path, listing: Listing, is_final: bool = False
    ) -> None:
        stats = {name: listing.files[name] for name in names}
        commit(stats, staging, self._output, self._train_dir, is_final)
        self._copied |= {n: stat for n, stat in stats.items() if not is_ambiguous(stat, listing)}
        self._local = local_listing(self._output)

    def _prune(self, listing: Listing) -> None:
        """Delete what the trainer has deleted, but each model's last save only for a newer one."""
        series = set(map(series_of, listing.files))
        kept = set(listing.files)
        for name, newest in newest_of_each_series(whole_checkpoints(self._local)).items():
            # A trainer may delete its old save just before it writes the new one.
            if name in series or name in self._earlier_series or not listing.files:
                kept.update(newest.files)
        self._earlier_series = series
        if self._local.files.keys() - kept and not self._is_changed_by_another():
            prune(self._output, self._local, kept)


def is_ambiguous(stat: Stat, listing: Listing) -> bool:
    """Where times are whole seconds, a file this young could change and look the same."""
    return stat.mtime >= listing.now and stat.mtime == int(stat.mtime)
