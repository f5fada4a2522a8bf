"""`logs`: what the tasks have printed, read from the pods."""

import contextlib
import time
from collections.abc import Collection, Iterable
from pathlib import Path

from bootstrap.errors import InputError
from bootstrap.events import Listener, Notice
from bootstrap.hosts.pods.runner import Runner
from bootstrap.kube.errors import StreamBroken
from bootstrap.plan.settings import Settings
from bootstrap.plan.specs import task_names
from bootstrap.results.folder import RunFolder
from bootstrap.results.log_parser import LogParser
from bootstrap.run.store import Entry
from bootstrap.verbs.remote import Remote, visit
from bootstrap.verbs.status import last_local_run, live_status
from bootstrap.verbs.watching import Onlooker


def logs(
    settings: Settings, on_event: Listener, task: str | None = None, follow: bool = False
) -> None:
    """Send the last run's lines, of one task or all, as Output events."""
    if settings.local:
        return local_logs(settings, LogParser(on_event), task)
    with visit(settings, on_event) as remote:
        entry = remote.require_run()
        task = task and known_task(task, task_names(entry.layout))
        if follow:
            return follow_logs(remote, entry, task)
        for place in (each for each in entry.places if task in (None, each.task)):
            try:
                tell(
                    remote.narrator, place.task, Runner(remote.api, place.pod).log(entry.record.id)
                )
            except StreamBroken as broken:
                copy = remote.folder(entry).log_path(place.task)
                on_event(
                    Notice(broken.message + f" A copy of its log is in {copy}." * copy.exists())
                )
    return None


def follow_logs(remote: Remote, entry: Entry, task: str | None) -> None:
    with (
        remote.hosts(entry) as hosts,
        contextlib.closing(Onlooker(hosts, remote.narrator, entry, task)) as onlooker,
    ):
        hosts.be_patient()
        while (latest := remote.ledger.read()) and latest.record.id == entry.record.id:
            onlooker.keep_up(latest)
            # With nobody attached, the ledger never learns that the run has ended.
            if not live_status(remote, latest).is_live:
                onlooker.drain()
                return
            time.sleep(2)


def local_logs(settings: Settings, narrator: LogParser, task: str | None) -> None:
    record = last_local_run(settings)
    if not record:
        raise InputError(f"There is no local run in {settings.runs_dir}.", "Check --runs-dir.")
    tasks = [each.task for each in record.tasks]
    for name in [known_task(task, tasks)] if task else tasks:
        path = RunFolder(Path(record.dir)).log_path(name)
        if path.exists():
            with path.open("rb") as log:
                tell(narrator, name, iter(lambda: log.read(2**16), b""))


def tell(narrator: LogParser, task: str, chunks: Iterable[bytes]) -> None:
    offset = 0
    for chunk in chunks:
        narrator.feed(task, task, offset, chunk)
        offset += len(chunk)
    narrator.flush(task, task)


def known_task(task: str, tasks: Collection[str]) -> str:
    if task.lower() not in tasks:
        raise InputError(f"There is no task {task}.", f"The tasks are: {', '.join(tasks)}.")
    return task.lower()
