"""Keeps a local copy of the chief's TRAIN_DIR in which the newest checkpoint is always whole.

Files are copied to a staging folder, between two listings. Only those that stood still meanwhile
are moved into place, the files of one checkpoint together, and the index that names them last.
"""

import os
import re
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterable
from pathlib import Path, PurePosixPath

from bootstrap.hosts.pods.runner import Listing, Runner, Stat
from bootstrap.hosts.transfer.archives import Archive
from bootstrap.kube.errors import StreamBroken
from bootstrap.plan.payload.files import File, files_under

INDEX = "checkpoint"
MAX_INDEX_BYTES = 2**20


def stem_of(name: str) -> str:
    """What the files of one TensorFlow checkpoint have in common."""
    return re.sub(r"\.(index|meta|data-\d+-of-\d+)$", "", name)


def is_event_file(name: str) -> bool:
    return "tfevents" in PurePosixPath(name).name


def holds_state(names: Iterable[str]) -> bool:
    return not all(is_event_file(name) for name in names)


def is_index(name: str) -> bool:
    return PurePosixPath(name).name == INDEX


class Mirror:
    def __init__(self, train_dir: str) -> None:
        self._train_dir = train_dir
        self._copied: dict[tuple[str, str], Stat] = {}

    def seed(self, runner: Runner, output: Path) -> bool:
        listing = runner.list(self._train_dir)
        if listing and holds_state(listing.files):
            return True
        files = {name: File.scan(path) for name, path in files_under(output)}
        if not holds_state(files):
            return False
        runner.seed(self._train_dir, Archive({**files, ".bootstrap-whole": b""}))
        return True

    def update(self, runner: Runner, output: Path, is_final: bool) -> None:
        before = runner.list(self._train_dir)
        if before is None:
            return
        wanted = {
            name
            for name, stat in before.files.items()
            if self._copied.get((runner.pod, name)) != stat or not (output / name).is_file()
        }
        if not is_final:
            wanted = {name for name in wanted if is_event_file(name) or is_closed(name, before)}
        output.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".copying-", dir=output.parent) as temporary:
            staging = Path(temporary)
            fetched = runner.fetch(self._train_dir, wanted, staging)
            after = before
            if fetched != wanted or (holds_state(wanted) and not is_final):
                after = runner.list(self._train_dir) or Listing({})
            if is_final and (missing := (wanted - fetched) & after.files.keys()):
                raise StreamBroken(f"Could not copy {min(missing)} from the pod {runner.pod}.")
            whole = fetched if is_final else settled(fetched, wanted, before, after, staging)
            for name in commit(whole, staging, output, self._train_dir, is_final):
                # Times are whole seconds, so a file this young could change and look the same.
                if before.files[name].mtime < before.now:
                    self._copied[runner.pod, name] = before.files[name]
        if is_final or all(is_event_file(name) for name in after.files.keys() - present(output)):
            prune(output, lambda name: name in before.files or name in after.files)


def present(output: Path) -> set[str]:
    return {name for name, _ in files_under(output)}


def is_closed(name: str, listing: Listing) -> bool:
    return listing.files[name].inode not in listing.being_written


def settled(
    fetched: set[str], wanted: set[str], before: Listing, after: Listing, staging: Path
) -> set[str]:
    """The copies that can be trusted while the trainer still writes."""

    def stood_still(name: str) -> bool:
        stat = before.files.get(name)
        if not stat or stat != after.files.get(name):
            return False
        is_copied = name in fetched and (staging / name).stat().st_size == stat.size
        return (
            is_closed(name, before) and is_closed(name, after) and (is_copied or name not in wanted)
        )

    moving = {stem_of(name) for name in before.files | after.files if not stood_still(name)}
    # An event file only grows, and an index is replaced in one move: any copy of them is sound.
    return {
        name
        for name in fetched
        if is_event_file(name) or stem_of(name) not in moving or named_by(staging, name)
    }


def named_by(folder: Path, name: str) -> str | None:
    """The stem of the newest checkpoint, if `name` is an index in `folder`."""
    path = folder / name
    if not is_index(name) or not path.is_file() or path.stat().st_size > MAX_INDEX_BYTES:
        return None
    found = re.match(rb'model_checkpoint_path: "(.+)"', path.read_bytes())
    newest = found and PurePosixPath(found[1].decode(errors="replace")).name
    return str(PurePosixPath(name).with_name(newest)) if newest else None


def has_checkpoint(folder: Path, stem: str) -> bool:
    return any((folder / f"{stem}{suffix}").is_file() for suffix in ("", ".index"))


def commit(
    names: Collection[str], staging: Path, output: Path, train_dir: str, is_final: bool = False
) -> list[str]:
    moved = []
    for name in sorted(names, key=is_index):
        if newest := named_by(staging, name):
            # An index can be newer than the listing. Only a run's last copy takes it without its
            # checkpoint, if there is no other, so that the lack can be explained.
            if not has_checkpoint(output, newest) and (not is_final or (output / name).exists()):
                continue
            # With relative paths, the checkpoint loads wherever the folder is copied.
            prefix = os.fsencode(f'"{PurePosixPath(train_dir, name).parent}/')
            (staging / name).write_bytes((staging / name).read_bytes().replace(prefix, b'"'))
        (output / name).parent.mkdir(parents=True, exist_ok=True)
        is_growing = is_event_file(name) and (output / name).exists()
        (extend if is_growing else os.replace)(staging / name, output / name)
        moved.append(name)
    return moved


def extend(longer: Path, copy: Path) -> None:
    """In place, because TensorBoard keeps an event file open and would not see a new one."""
    with longer.open("rb") as source, copy.open("ab") as target:
        source.seek(target.tell())
        shutil.copyfileobj(source, target)


def prune(output: Path, is_in_pod: Callable[[str], bool]) -> None:
    """Delete what the trainer has deleted, but never the checkpoint that our index names."""
    names = present(output)
    newest = {named_by(output, name) for name in names}
    for name in names:
        if not (
            is_in_pod(name) or stem_of(name) in newest or is_index(name) or is_event_file(name)
        ):
            (output / name).unlink()
    for folder in sorted(output.rglob("*"), reverse=True):
        if folder.is_dir() and not any(folder.iterdir()):
            folder.rmdir()
