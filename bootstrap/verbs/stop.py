"""`stop`. It only stores the request: whoever supervises the run then stops and collects it."""

import copy

from bootstrap.errors import ClusterError
from bootstrap.event_queue import EventQueue
from bootstrap.events import Event, Listener, Notice, Phase, ignore
from bootstrap.plan.settings import Settings
from bootstrap.results.log_parser import LogParser
from bootstrap.results.record import Record
from bootstrap.run.state import StoredRun
from bootstrap.verbs.attach import wait_for_run
from bootstrap.verbs.remote import Remote, visit


def stop(settings: Settings, on_event: Listener = ignore) -> Record | None:
    """End the live run and collect what there is; the pods stay. None if there was none."""
    with EventQueue(on_event) as events:
        remote = visit(settings, events)
        run = remote.store.read()
        if not run or run.status.phase == "done":
            return None
        # After --detach --rm the tasks' pods go anyway, and the rest with whoever collects.
        return stop_and_collect(remote, run, may_clean_up=run.status.record.has_supervisor)


def stop_and_collect(remote: Remote, run: StoredRun, may_clean_up: bool = False) -> Record:
    """Without showing its logs. A run that has ended by itself keeps its own outcome."""
    run_id = run.status.record.id
    if run.status.record.is_live:
        remote.on_event(Phase("Stopping", f"the run {run_id}"))
        remote.store.request_stop(run_id)

    def notices_only(event: Event) -> None:
        if isinstance(event, Notice):
            remote.on_event(event)

    quiet = copy.copy(remote)
    quiet.on_event = notices_only
    record = wait_for_run(quiet, run, LogParser(notices_only), may_clean_up)
    if record.dir and record.collected:
        remote.on_event(Phase("Collected", f"the run {run_id} ({record.state}) to {record.dir}"))
    return record


def secure_results(remote: Remote, run: StoredRun) -> StoredRun | None:
    """Before the pods are reused or deleted. Returns what is stored after that."""
    record = stop_and_collect(remote, run)
    latest = remote.store.read()
    if latest and latest.status.record.id == record.id and latest.status.phase != "done":
        why = record.warnings[-1]["message"] if record.warnings else ""
        raise ClusterError(
            f"Cannot collect the run {record.id}. {why}",
            "Try again, or discard its results with `bootstrap down --force`.",
        )
    for warning in record.warnings:
        remote.on_event(Notice(f"The run {record.id}: {warning['message']} {warning['remedy']}"))
    return latest
