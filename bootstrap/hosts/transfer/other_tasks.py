"""Adds to the chief's output what a PS or an evaluator wrote into a TRAIN_DIR of its own."""

import tempfile
from pathlib import Path

from bootstrap.hosts.transfer.checkpoints import (
    TEMPORARY,
    newest_of_each_series,
    whole_checkpoints,
)
from bootstrap.hosts.transfer.local_copy import commit, local_listing, named_by
from bootstrap.hosts.transfer.pod_files import Listing, PodFiles
from bootstrap.kube.errors import StreamBroken


def fetch_missing(files: PodFiles, train_dir: str, output: Path, is_ps: bool) -> list[str]:
    """Returns the names that it added. A file of the chief's is never replaced."""
    listing = files.listing(train_dir)
    if not (listing and listing.files):
        return []
    wanted = weights(listing, output) if is_ps else set(listing.files)
    wanted = {name for name in wanted if is_free(output, name) and not TEMPORARY.search(name)}
    if wanted:
        wanted.difference_update(files.uncopyable(train_dir))
    with tempfile.TemporaryDirectory(prefix=".copying-", dir=output.parent) as staging:
        if cut := wanted - files.fetch(train_dir, wanted, Path(staging)):
            raise StreamBroken(f"The file {min(cut)} could not be copied.")
        stats = {name: listing.files[name] for name in wanted}
        commit(stats, Path(staging), output, train_dir, is_final=True)
    return sorted(wanted)


def weights(listing: Listing, output: Path) -> set[str]:
    """The chief deletes old checkpoints only on its own disk, so a PS has all that were saved."""
    local = local_listing(output).files
    whole = whole_checkpoints(listing)
    kept = {named_by(output, name) for name in local}
    kept |= {name.removesuffix(".meta") for name in local if name.endswith(".meta")}
    kept |= {each.name for each in newest_of_each_series(whole).values()}
    return {name for each in whole if each.name in kept for name in each.files}


def is_free(output: Path, name: str) -> bool:
    path = output / name
    return not path.exists() and not any(parent.is_file() for parent in path.parents)
