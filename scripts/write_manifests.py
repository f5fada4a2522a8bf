"""Writes manifests/ from the code that `up` and `lab create` use. A test fails if they drift."""

from pathlib import Path

import bootstrap
from bootstrap.plan.accounts import SHARED_ACCOUNT, shared_account
from bootstrap.plan.manifests import to_yaml

FOLDER = Path(__file__).parent.parent / "manifests"
HEADER = "# Written by scripts/write_manifests.py: what `bootstrap {}` applies.\n"
ACCOUNT_HEADER = f"""\
# Written by scripts/write_manifests.py. An administrator applies it once in a namespace.
# Its users can then pass `--supervisor-account {SHARED_ACCOUNT}` to `bootstrap up`.
"""


def texts() -> dict[str, str]:
    sources = {
        "cpu.yaml": ("up", bootstrap.render(bootstrap.Settings())),
        "gpu.yaml": ("up --gpus 1", bootstrap.render(bootstrap.Settings(gpus=1))),
        "lab.yaml": ("lab create student-1", bootstrap.lab.student_manifests("student-1")),
    }
    made = {name: HEADER.format(verb) + to_yaml(each) for name, (verb, each) in sources.items()}
    return made | {"supervisor.yaml": ACCOUNT_HEADER + to_yaml(shared_account())}


if __name__ == "__main__":
    for name, text in texts().items():
        (FOLDER / name).write_text(text, encoding="utf-8", newline="\n")
