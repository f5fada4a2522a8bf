from pathlib import Path

from harness.command import BOOTSTRAP, Command

ROOT = Path(__file__).parent.parent.parent
TRAINERS, TFJOBS, EXAMPLES = ROOT / "tests/trainers", ROOT / "tests/tfjobs", ROOT / "examples"
HOSTILE = [
    "it's",
    '"quoted"',
    "$HOME $(id) `id`",
    "a  b",
    "",
    "line\nbreak",
    "数据 🙂",
    "\\",
    "*",
    "{x}",
]


def start(*words, **env):
    """`bootstrap`, with no cluster."""
    return Command([*BOOTSTRAP, *words], Path.cwd(), env)


def run(*words, code=0, **env):
    return start(*words, **env).finish(code)


def write(path, text):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def log_of(record, task):
    return Path(record["dir"], "logs", f"{task}.log").read_text()


def holds(new, old):
    """Has the new JSON all of the old one's keys, with their values?"""
    if isinstance(old, dict):
        return all(holds(new[key], old[key]) for key in old)
    if isinstance(old, list):
        return all(holds(*pair) for pair in zip(new, old, strict=True))
    return new == old
