"""The copy of a run's code in its folder, and how `--again` gets it back."""

import json
import re
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from bootstrap.plan.payload.files import File
from bootstrap.results.folder import write_whole
from bootstrap.results.source import JOB_FILE, content_digest

MAX_BYTES, MAX_FILES = 50 * 2**20, 10_000
INDEX = "code.json"
SETTINGS_FILES = (".yaml", ".yml", ".json", ".toml", ".ini", ".cfg", ".conf", ".properties")
SECRET_NAME = re.compile(
    r"[._]netrc|\.(pypirc|npmrc|pgpass|boto|s3cfg|envrc|git-credentials)|id_(rsa|dsa|ecdsa|ed25519)"
    r"|.*(\.(pem|key|p12|pfx|jks|env)|kubeconfig)"
    r"|\.(ssh|aws|kube|docker|gnupg)|(kaggle|token)(\.json|\.txt)?"
    r"|(.*[._-])?(secrets?|credentials?|passwords?|api[_-]?keys?)([._-].*)?",
    re.IGNORECASE,
)
SECRET_CONTENT = re.compile(
    rb"PRIVATE KEY-----|://[^/\s:@{$%]{1,200}:[^/\s@{$%]{1,500}@|client-key-data"
    rb"|kind\"?: *[\"']?(Secret|Config)\b|\b(gh[pousr]_|github_pat_|glpat-|hf_|AKIA)[A-Za-z0-9]{16}"
)
SECRET_VARIABLE = re.compile(
    rb"name\"?: *[\"']?\w*(passw(or)?d|token|secret|credentials?|key)\w*[\"']?\s*,?\s*\"?value\"?:"
    rb"|value\"?:.*\n\s*\"?name\"?: *[\"']?\w*(passw(or)?d|token|secret|credentials?|key)"
    rb"|(passw(or)?d|secret|(secret|api|access)_?key|(auth|api|access)_?token)"
    rb"\"?[ \t]*[:=][ \t]*[\"']?\w",
    re.IGNORECASE,
)


def is_too_large(files: Mapping[str, File]) -> bool:
    return len(files) > MAX_FILES or sum(file.size for file in files.values()) > MAX_BYTES


def keep_code(files: Mapping[str, File], origins: Mapping[str, str], folder: Path) -> None:
    """The index names the files that are left out too, with the places that they came from."""
    if not files or is_too_large(files):
        return
    for name, file in files.items():
        if not may_hold_secret(name, file):
            file.copy_to(folder / name)
    index = {
        name: {"digest": content_digest(file), "path": origins[name]}
        for name, file in files.items()
    }
    write_whole(folder / INDEX, index)


def may_hold_secret(name: str, file: File) -> bool:
    """People pass run folders around, so a doubtful file is left out."""
    if any(map(SECRET_NAME.fullmatch, PurePosixPath(name).parts)):
        return True
    content, has_settings = file.path.read_bytes(), name.endswith(SETTINGS_FILES)
    return bool(
        SECRET_CONTENT.search(content) or (has_settings and SECRET_VARIABLE.search(content))
    )


def read_index(folder: Path) -> dict[str, dict[str, str]]:
    """Empty if no code was kept. A folder may come from someone else, so its names are checked."""
    try:
        stored = json.loads((folder / INDEX).read_bytes())
        return {
            name: {"digest": str(entry["digest"]), "path": str(entry["path"])}
            for name, entry in stored.items()
            if name == JOB_FILE or (folder / "code").resolve() in (folder / name).resolve().parents
        }
    except (OSError, ValueError, AttributeError, KeyError, TypeError):
        return {}


def restore_code(
    index: Mapping[str, Mapping[str, str]], folder: Path, target: Path
) -> tuple[list[str], list[str]]:
    """Copy each file from the run folder, or else from where it came from.

    Returns the names of those that differ from what the run had, and of those that are missing.
    """
    changed, missing = [], []
    for name, entry in index.items():
        places = [path for path in (Path(entry["path"]), folder / name) if path.is_file()]
        found = [File.scan(path, is_code=name != JOB_FILE) for path in places]
        same = [file for file in found if content_digest(file) == entry["digest"]]
        if not found:
            missing.append(name.removeprefix("code/"))
            continue
        if not same:
            changed.append(name.removeprefix("code/"))
        (same or found)[-1].copy_to(target / name)
    return changed, missing
