"""Tells from names and times which files are checkpoints, and which is the newest. Pure."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from pathlib import PurePosixPath
from typing import NamedTuple

from bootstrap.hosts.protocol import SavedCheckpoint
from bootstrap.hosts.transfer.pod_files import Listing, Stat

INDEX = "checkpoint"
"""TensorFlow's small text file that names the newest checkpoint of its folder."""
SHARD = re.compile(r"\.data-\d+-of-(\d+)$")
LOG = re.compile(r"tfevents[^/]*$|\.(log|out|csv|jsonl)$|log[^/]*\.txt$")
TEMPORARY = re.compile(r"\.(tmp|tempstate)[\da-f]*$|_temp(_[\da-f]+)?/")
CHECKPOINT_NAME = re.compile(
    r"\.(h5|hdf5|keras|ckpt|pt|pth|np[yz]|pkl|pickle|bin|safetensors)$"
    r"|(ckpt|checkpoint|weights|model)[-_.\d]*(\.txt)?$"
)
RENAME_SECONDS = 5


class Checkpoint(NamedTuple):
    """Files that are only of use together: those of one TensorFlow save, or any single file."""

    name: str
    files: tuple[str, ...]
    size: int
    saved_at: float

    @property
    def is_tensorflow(self) -> bool:
        return f"{self.name}.index" in self.files


def is_event_file(name: str) -> bool:
    return "tfevents" in name.rpartition("/")[2]


def is_index(name: str) -> bool:
    return name.rpartition("/")[2] == INDEX


def index_beside(name: str) -> str:
    return str(PurePosixPath(name).with_name(INDEX))


def is_log(name: str) -> bool:
    """A log only grows, so any copy of it is sound, and no restart depends on it."""
    return bool(LOG.search(name))


def stem_of(name: str) -> str:
    return re.sub(r"\.(index|meta|data-\d+-of-\d+)$", "", name)


def series_of(name: str) -> str:
    """What the saves of one model have in common: their names without the numbers."""
    return re.sub(r"\d+", "#", stem_of(name))


def whole_checkpoints(listing: Listing, elsewhere: Collection[str] = ()) -> list[Checkpoint]:
    """Newest first. The names `elsewhere` help to tell which files a checkpoint must have."""
    groups: dict[str, dict[str, Stat]] = defaultdict(dict)
    for name, stat in listing.files.items():
        if not (is_index(name) or is_log(name) or TEMPORARY.search(name)):
            groups[stem_of(name)][name] = stat
    sharded = {series_of(name) for name in [*listing.files, *elsewhere] if SHARD.search(name)}
    found = [
        Checkpoint(
            stem,
            tuple(files),
            sum(stat.size for stat in files.values()),
            max(stat.mtime for stat in files.values()),
        )
        for stem, files in groups.items()
        if series_of(stem) not in sharded or has_all_shards(stem, files, listing.now)
    ]
    return sorted(found, key=lambda each: (each.saved_at, numbers_in(each.name)), reverse=True)


def numbers_in(name: str) -> list[int]:
    return [int(number) for number in re.findall(r"[0-9]+", name)]


def has_all_shards(stem: str, files: Mapping[str, Stat], now: float) -> bool:
    index = files.get(f"{stem}.index")
    shards = [(int(found[1]), files[name]) for name in files if (found := SHARD.search(name))]
    if not index or not shards or len(shards) < min(count for count, _ in shards):
        return False
    # TensorFlow writes the .index last. Newer data means that a save of the same name is half done.
    newest = max(stat.mtime for _, stat in shards)
    return newest <= index.mtime or now - newest > RENAME_SECONDS


def newest_of_each_series(checkpoints: Iterable[Checkpoint]) -> dict[str, Checkpoint]:
    newest: dict[str, Checkpoint] = {}
    for checkpoint in checkpoints:
        newest.setdefault(series_of(checkpoint.name), checkpoint)
    return newest


def restart_point(listing: Listing | None) -> SavedCheckpoint | None:
    """What a trainer most likely restores. It is a guess from names, so it only words messages."""
    if not listing:
        return None
    newest = newest_of_each_series(whole_checkpoints(listing)).values()
    indexed = [c for c in newest if c.is_tensorflow and index_beside(c.name) in listing.files]
    likely = [c for c in newest if c.is_tensorflow or CHECKPOINT_NAME.search(c.name.lower())]
    if likely:
        chosen = indexed[0] if indexed else max(likely, key=lambda each: each.size)
        return SavedCheckpoint(chosen.name, max(0, listing.now - chosen.saved_at))
    others = [(stat.mtime, name) for name, stat in listing.files.items() if not is_event_file(name)]
    if not others:
        return None
    saved_at, name = max(others)
    return SavedCheckpoint(name, max(0, listing.now - saved_at), is_recognised=False)
