"""`runs`: the records in the run folders, and what sets them apart."""

import json
import shlex
from collections.abc import Sequence
from pathlib import PurePath

from bootstrap.events import Listener, Notice, ignore
from bootstrap.plan.settings import OPTIONS, RUN, WHERE, Settings, flag_of
from bootstrap.results.folder import all_runs, find_run
from bootstrap.results.record import Record

PATHS = ("script", "code", "file", "data", "requirements", "env_file")


def runs(
    settings: Settings, on_event: Listener = ignore, *, only: Sequence[str] = ()
) -> list[Record]:
    """Oldest first, or those in `only`. A damaged folder is reported, and hides no other."""
    if only:
        return [find_run(settings.runs_dir, wanted) for wanted in only]
    records, damaged = all_runs(settings.runs_dir)
    for problem in damaged:
        on_event(Notice(problem.message))
    return records


def training_settings(record: Record) -> dict[str, object]:
    """Those that shape the training, and not where it ran or how it was followed."""
    return {
        name: value
        for name, value in record.settings.items()
        if name in ("args", "local", "resume")
        or (name in OPTIONS and OPTIONS[name].group not in (WHERE, RUN))
    }


def differences(records: Sequence[Record]) -> list[str]:
    """For each run, as flags, the settings that are not the same in all of them."""
    everyone = [training_settings(record) for record in records]

    def is_shared(name: str) -> bool:
        return len({json.dumps(each.get(name)) for each in everyone}) == 1

    return [
        " ".join(as_flag(name, value) for name, value in each.items() if not is_shared(name))
        for each in everyone
    ]


def as_flag(name: str, value: object) -> str:
    words = [str(each) for each in (value if isinstance(value, list) else [value])]
    if name == "args":
        return shlex.join(["--", *words])
    if isinstance(value, bool):
        return flag_of(name if value else f"no_{name}")
    words = [PurePath(word).name for word in words] if name in PATHS else words
    return " ".join(shlex.join([flag_of(name), word]) for word in words)
