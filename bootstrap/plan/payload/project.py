"""Which files of a folder are uploaded."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path

from pathspec import GitIgnoreSpec

from bootstrap.errors import InputError

NEVER_SENT = r"\.git|\.env(\..*)?|__pycache__|.*\.pyc"
Rules = list[tuple[Path, GitIgnoreSpec]]


def project_files(root: Path, excluded: Collection[Path]) -> Iterator[tuple[str, Path]]:
    """What git would see, less secrets, virtual environments and run folders."""
    root = root.resolve()

    def visit(folder: Path, rules: Rules) -> Iterator[Path]:
        rules = [*rules, *rules_in(folder)]
        for path in children(folder):
            if is_private(path) or path.resolve() in excluded or is_ignored(path, rules):
                continue
            yield from visit(path, rules) if path.is_dir() else [path]

    # Rules from above that ignore the whole project cannot be meant for this upload.
    inherited = [rule for rule in rules_above(root) if not is_ignored(root, [rule])]
    return ((path.relative_to(root).as_posix(), path) for path in visit(root, inherited))


def data_files(root: Path, excluded: Collection[Path]) -> Iterator[tuple[str, Path]]:
    def visit(folder: Path) -> Iterator[Path]:
        for path in children(folder):
            if not is_private(path) and path.resolve() not in excluded:
                yield from visit(path) if path.is_dir() else [path]

    if root.is_file():
        return iter([(root.name, root)])
    return ((path.relative_to(root).as_posix(), path) for path in visit(root))


def children(folder: Path) -> Iterator[Path]:
    """Files and folders, through links, except a link that leads back to where we came from."""
    for path in sorted(folder.iterdir()):
        if path.is_file() or (path.is_dir() and not (path.is_symlink() and leads_back(path))):
            yield path


def leads_back(link: Path) -> bool:
    return any(parent.resolve().is_relative_to(link.resolve()) for parent in link.parents)


def is_private(path: Path) -> bool:
    if any(re.fullmatch(NEVER_SENT, each.name) for each in (path, path.resolve())):
        return True
    is_environment = (path / "pyvenv.cfg").exists() or (path / "conda-meta").exists()
    return is_environment or ((path / "run.json").exists() and (path / "logs").is_dir())


def rules_in(folder: Path) -> Rules:
    path = folder / ".gitignore"
    if not path.is_file():
        return []
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
        return [(folder, GitIgnoreSpec.from_lines(lines))]
    except ValueError as error:
        raise InputError(f"Cannot read {path}: {error}.", "Fix it, and save it as UTF-8.") from None


def rules_above(root: Path) -> Rules:
    """Those of the git repository that the project lies in."""
    top = next((folder for folder in [root, *root.parents] if (folder / ".git").exists()), root)
    above = [folder for folder in reversed(root.parents) if folder.is_relative_to(top)]
    return [rule for folder in above for rule in rules_in(folder)]


def is_ignored(path: Path, rules: Rules) -> bool:
    for folder, spec in reversed(rules):  # the nearest .gitignore that has a say decides
        name = path.relative_to(folder).as_posix() + ("/" if path.is_dir() else "")
        if (verdict := spec.check_file(name).include) is not None:
            return verdict
    return False
