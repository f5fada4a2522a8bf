"""The output folder on this machine, changed only so that its newest checkpoint is always whole."""

import os
import re
import shutil
import time
from collections.abc import Collection, Mapping
from pathlib import Path, PurePosixPath

from bootstrap.hosts.transfer.checkpoints import (
    is_event_file,
    is_index,
    newest_of_each_series,
    series_of,
    stem_of,
    whole_checkpoints,
)
from bootstrap.hosts.transfer.file_names import local_name, pod_name
from bootstrap.hosts.transfer.pod_files import Listing, Stat
from bootstrap.plan.payload.files import files_under

MAX_INDEX_BYTES = 2**20


def local_listing(folder: Path) -> Listing:
    files = {}
    for name, path in files_under(folder):
        try:
            status = path.stat()
        except FileNotFoundError:
            continue  # another supervisor uses this folder too
        files[name] = Stat(str(status.st_ino), status.st_size, status.st_mtime)
    return Listing(files, time.time())


def named_by(folder: Path, name: str) -> str | None:
    """The stem of the newest checkpoint, if `name` is an index in `folder`."""
    path = folder / name
    if not is_index(name) or not path.is_file() or path.stat().st_size > MAX_INDEX_BYTES:
        return None
    found = re.match(rb'model_checkpoint_path: "(.+)"', path.read_bytes())
    newest = found and PurePosixPath(found[1].decode(errors="replace")).name
    return str(PurePosixPath(name).with_name(local_name(newest))) if newest else None


def has_checkpoint(folder: Path, stem: str) -> bool:
    return any((folder / f"{stem}{suffix}").is_file() for suffix in ("", ".index"))


def commit(
    files: Mapping[str, Stat], staging: Path, output: Path, train_dir: str, is_final: bool
) -> None:
    """Move copied files into place: each checkpoint's .index after its data, and indexes last."""
    for name in sorted(files, key=lambda name: (is_index(name), name.endswith(".index"))):
        source, target = staging / name, output / name
        if named_by(staging, name) and not adapt_index(name, staging, output, train_dir, is_final):
            continue
        make_room(output, name)
        if is_event_file(name) and target.exists():
            extend(source, target)
        else:
            mtime = min(max(0, files[name].mtime), 2**32)
            os.utime(source, (mtime, mtime))
            os.replace(source, target)


def adapt_index(name: str, staging: Path, output: Path, train_dir: str, is_final: bool) -> bool:
    """Make a copied index name a checkpoint that is here. False if there is none."""
    path, named = staging / name, str(named_by(staging, name))
    if not has_checkpoint(output, named):
        newest = newest_of_each_series(whole_checkpoints(local_listing(output)))
        instead = newest.get(series_of(named))
        if instead and has_checkpoint(output, instead.name):
            stem = pod_name(PurePosixPath(instead.name).name)
            text = f'model_checkpoint_path: "{stem}"\nall_model_checkpoint_paths: "{stem}"\n'
            path.write_bytes(os.fsencode(text))
        elif not is_final:  # the last copy keeps it, so that the lack can be explained
            return False
    # With relative paths, the checkpoint loads wherever the folder is copied.
    prefix = os.fsencode(f'"{PurePosixPath(train_dir, pod_name(name)).parent}/')
    path.write_bytes(path.read_bytes().replace(prefix, b'"'))
    return True


def make_room(output: Path, name: str) -> None:
    """The trainer may have replaced a file by a folder of the same name, or the reverse."""
    for parent in PurePosixPath(name).parents:
        if (output / parent).is_file():
            (output / parent).unlink()
    if (output / name).is_dir():
        shutil.rmtree(output / name)
    (output / name).parent.mkdir(parents=True, exist_ok=True)


def extend(longer: Path, copy: Path) -> None:
    """In place, because TensorBoard keeps an event file open and would not see a new one."""
    with longer.open("rb") as source, copy.open("ab") as target:
        source.seek(target.tell())
        shutil.copyfileobj(source, target)


def prune(output: Path, local: Listing, kept: Collection[str]) -> None:
    """Delete the other files, but never an event file, an index or the checkpoint that it names."""
    named = {named_by(output, name) for name in local.files if is_index(name)}
    for name in local.files:
        if name in kept or stem_of(name) in named or is_index(name) or is_event_file(name):
            continue
        (output / name).unlink(missing_ok=True)
        for parent in PurePosixPath(name).parents[:-1]:
            if any((output / parent).iterdir()):
                break
            (output / parent).rmdir()
