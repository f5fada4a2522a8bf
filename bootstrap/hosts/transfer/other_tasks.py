"""Adds to the chief's output what a PS or an evaluator wrote into a TRAIN_DIR of its own."""

import tempfile
from pathlib import Path

from bootstrap.hosts.transfer.checkpoints import (
    TEMPORARY,
    is_event_file,
    is_index,
    newest_of_each_series,
    whole_checkpoints,
)
from bootstrap.hosts.transfer.local_copy import commit, local_listing, named_by
from bootstrap.hosts.transfer.pod_files import Listing, PodFiles, Stat
from bootstrap.kube.errors import StreamBroken
from bootstrap.plan.names import role_of


def fetch_rest(files: PodFiles, train_dir: str, task: str, output: Path, began: float) -> list[str]:
    """Returns the names that it added. Where the chief has the name, they go to output/TASK."""
    listing = files.listing(train_dir)
    if not (listing and listing.files):
        return []
    local = local_listing(output)
    wanted = weights(listing, local, output) if role_of(task) == "ps" else set(listing.files)
    wanted = {
        name
        for name in wanted
        if not TEMPORARY.search(name) and is_news(name, listing.files[name], local, began)
    }
    if not wanted:
        return []
    wanted.difference_update(files.uncopyable(train_dir))
    taken = {name for name in wanted if is_taken(output, name, began)}
    with tempfile.TemporaryDirectory(prefix=".copying-", dir=output.parent) as staging:
        if cut := wanted - files.fetch(train_dir, wanted, Path(staging)):
            raise StreamBroken(f"The file {min(cut)} could not be copied.")
        for names, folder in (wanted - taken, output), (taken, output / task):
            stats = {name: listing.files[name] for name in names}
            commit(stats, Path(staging), folder, train_dir, is_final=True)
    return sorted(f"{task}/{name}" if name in taken else name for name in wanted)


def weights(listing: Listing, local: Listing, output: Path) -> set[str]:
    """The chief deletes old checkpoints only on its own disk, so a PS has all that were saved."""
    whole = whole_checkpoints(listing)
    kept = {named_by(output, name) for name in local.files}
    kept |= {name.removesuffix(".meta") for name in local.files if name.endswith(".meta")}
    kept |= {each.name for each in newest_of_each_series(whole).values() if each.is_tensorflow}
    return {name for each in whole if each.name in kept for name in each.files}


def is_news(name: str, stat: Stat, local: Listing, began: float) -> bool:
    """Not the chief's file seen again on a shared volume, nor one that --resume gave to both."""
    copy = local.files.get(name)
    if not copy:
        return True
    is_same = copy.size == stat.size and int(copy.mtime) == int(stat.mtime)
    return not (is_same or stat.mtime < int(began) or is_index(name) or is_event_file(name))


def is_taken(output: Path, name: str, began: float) -> bool:
    """A file from before this run, which --resume has brought along, gives way."""
    path = output / name
    if path.is_file():
        return path.stat().st_mtime >= int(began)
    return path.exists() or any(parent.is_file() for parent in path.parents)
