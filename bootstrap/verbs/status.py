"""`status`: how a run really is. The ledger may be out of date, so the pods are asked."""

from dataclasses import replace

from bootstrap.events import Listener, Notice, ignore
from bootstrap.hosts.parallel import for_each
from bootstrap.hosts.protocol import Failure, TaskPod
from bootstrap.plan.settings import Settings
from bootstrap.results.folder import all_runs
from bootstrap.results.record import Record, TaskRecord
from bootstrap.run.monitor import task_record
from bootstrap.run.policy import End, Observed, TaskStatus, decide
from bootstrap.run.store import Entry
from bootstrap.verbs.attach import saved_result
from bootstrap.verbs.remote import Remote, visit


def status(settings: Settings, on_event: Listener = ignore) -> Record:
    """The cluster's live or last run. Without one, a record whose state is `idle`."""
    if settings.local:
        return last_local_run(settings) or Record(id="", state="idle", name=settings.cluster_name)
    with visit(settings, on_event) as remote:
        entry = remote.ledger.read()
        if entry and entry.record.state != "idle":
            record, folder = live_status(remote, entry), remote.folder(entry)
            is_here = saved_result(folder) if record.collected else folder.path.is_dir()
            return folder.own(record) if is_here else record
        tasks = [
            TaskRecord(pod.task, pod.name, pod.ip, state="idle" if pod.is_running else "pending")
            for pod in remote.pods()
        ]
        if not tasks and (others := remote.other_names()):
            on_event(Notice(others))
        return Record(
            id="", state="idle", tasks=tasks, name=remote.name, namespace=remote.api.namespace
        )


def last_local_run(settings: Settings) -> Record | None:
    records, _ = all_runs(settings.runs_dir)
    return next((record for record in reversed(records) if record.namespace is None), None)


def live_status(remote: Remote, entry: Entry) -> Record:
    if entry.record.state != "running":
        return entry.record
    with remote.hosts(entry) as hosts:

        def look(place: TaskPod) -> TaskStatus:
            loss = hosts.failure(place)
            beat = None if loss else hosts.state(place, entry.attempt)
            return TaskStatus(
                place.task, beat, None if beat else loss or Failure("its pod does not answer")
            )

        tasks = for_each(look, entry.places)
    action = decide(entry.job, Observed(tasks, entry.record.restarts))
    record = replace(entry.record, tasks=list(map(task_record, entry.places, tasks)))
    if action is None:
        return record
    if not isinstance(action, End):
        remedy = "`bootstrap attach` recovers it, and `bootstrap stop` ends it."
        return replace(
            record, state="lost", error={"message": f"{action.cause}.", "remedy": remedy}
        )
    error = {"message": action.message, "remedy": action.remedy}
    return replace(record, state=action.state, error=None if action.state == "succeeded" else error)
