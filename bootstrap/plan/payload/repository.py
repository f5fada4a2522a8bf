"""What only git itself knows of a folder: the tracked files, and the rules outside .gitignore."""

import os
import subprocess
from dataclasses import dataclass, field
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
    def git(*words: str, check: bool = False) -> str:
        command = ["git", "-C", str(top), "-c", "core.fsmonitor=", *words]
        done = subprocess.run(command, capture_output=True, timeout=GIT_SECONDS, check=check)
        return os.fsdecode(done.stdout).removesuffix("\n")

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


def ancestry(folder: Path) -> list[Path]:
    return [folder, *folder.parents]
