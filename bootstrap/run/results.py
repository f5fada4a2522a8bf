"""Brings a finished run's output here, and puts its ending into words."""

from collections.abc import Sequence
from dataclasses import replace

from bootstrap.errors import BootstrapError
from bootstrap.events import Listener, Notice, Phase
from bootstrap.hosts.protocol import Hosts
from bootstrap.hosts.transfer.mirror import INDEX, has_checkpoint, named_by
from bootstrap.results.folder import RunFolder
from bootstrap.results.hints import SHARED_FOLDER, hint, last_lines
from bootstrap.results.record import Record, now
from bootstrap.run.policy import End, TaskStatus
from bootstrap.run.store import Entry


def collect(hosts: Hosts, entry: Entry, folder: RunFolder, on_event: Listener) -> None:
    on_event(Phase("Collecting the results"))
    folder.create()
    hosts.collect(entry.chief, folder.output, is_final=True)
    # With a single PS, a save succeeds without a shared folder, but leaves the weights there.
    if (newest := named_by(folder.output, INDEX)) and not has_checkpoint(folder.output, newest):
        on_event(Notice(f"The checkpoint {newest} is not in the chief's pod. {SHARED_FOLDER}"))


def with_metrics(record: Record, folder: RunFolder, on_event: Listener) -> Record:
    try:
        return replace(record, metrics=folder.metrics())
    except (ValueError, OSError, RecursionError) as error:
        on_event(Notice(f"metrics.json is left out of the record: {error}."))
        return record


def dated(end: End, tasks: Sequence[TaskStatus]) -> End:
    deciding = [seen for seen in tasks if end.state == "succeeded" or seen.task == end.culprit]
    ages = [seen.ended_ago for seen in deciding if seen.exit_code is not None]
    return replace(end, at=now(less_seconds=min(ages))) if ages else end


def ended(record: Record, end: End, folder: RunFolder) -> Record:
    message, remedy = end.message, end.remedy
    if end.culprit:
        log = folder.tail(end.culprit)
        code = next((task.exit_code for task in record.tasks if task.task == end.culprit), None)
        message += last_lines(log)
        remedy = (
            remedy or hint(log, code) or f"All of its log is in {folder.log_path(end.culprit)}."
        )
    error = {"message": message, "remedy": remedy} if end.state in ("failed", "stopped") else None
    return replace(record, state=end.state, error=error, ended=end.at or now())


def not_saved(record: Record, folder: RunFolder, error: OSError) -> BootstrapError:
    message = (
        f"The run {record.state}, but {folder.path} cannot hold its results: {error.strerror}."
    )
    if record.namespace is None:
        return BootstrapError(message, "Free some space, or choose another --runs-dir.")
    return BootstrapError(
        f"{message} They are still in the pod.",
        "Free some space or choose another --runs-dir, then run `bootstrap attach`.",
    )
