"""What only git itself knows of a folder: the tracked files, and the rules outside .gitignore."""

import os
import subprocess
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from bootstrap.events import Listener, Notice

GIT_SECONDS = 60


@dataclass(frozen=True)
class Repository:
    """The empty one stands for a folder that is in none."""

    tracked: set[Path] = field(default_factory=set)
    """With the folders that lead to them."""
    rule_files: list[Path] = field(default_factory=list)
    ignore_case: bool = False


def read_repository(top: Path, on_event: Listener) -> Repository:
    git = partial(run_git, top)
    try:
        files = [top / name for name in git("ls-files", "-z", check=True).split("\0") if name]
        config = Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"))
        own = git("config", "--path", "core.excludesFile") or config / "git" / "ignore"
        return Repository(
            {*files, *(folder for each in {f.parent for f in files} for folder in ancestry(each))},
            [top / own, top / git("rev-parse", "--git-path", "info/exclude")],
            git("config", "--bool", "core.ignoreCase") == "true",
        )
    except (OSError, subprocess.SubprocessError):
        on_event(
            Notice(
                f"`git ls-files` does not work in {top}, so a tracked file that .gitignore "
                "matches is not uploaded."
            )
        )
        return Repository(rule_files=[top / ".git" / "info" / "exclude"])


def commit_of(folder: Path, files: Collection[Path]) -> tuple[str | None, bool | None]:
    """The commit that is checked out there, and whether the code differs from it."""
    folder = folder.resolve()
    if not any((each / ".git").exists() for each in ancestry(folder)):
        return None, None
    git = partial(run_git, folder, check=True)
    try:
        commit = git("rev-parse", "--verify", "HEAD")
        tracked = set(git("ls-files", "-z", "--recurse-submodules").split("\0"))
        changed = set(git("diff", "HEAD", "--name-only", "--relative", "-z").split("\0")) - {""}
    except (OSError, subprocess.SubprocessError):
        return None, None
    names = {path.relative_to(folder).as_posix() for path in files if folder in path.parents}
    # A changed name that is no file here is a deleted one, or a submodule.
    is_changed = any(name in names or not (folder / name).is_file() for name in changed)
    return commit, is_changed or not names <= tracked


def run_git(folder: Path, *words: str, check: bool = False) -> str:
    command = ["git", "-C", str(folder), "--no-optional-locks", "-c", "core.fsmonitor=", *words]
    done = subprocess.run(command, capture_output=True, timeout=GIT_SECONDS, check=check)
    return os.fsdecode(done.stdout).removesuffix("\n")


def ancestry(folder: Path) -> list[Path]:
    return [folder, *folder.parents]
