"""The one way in which a run's results come to this machine, and its record is completed."""

from dataclasses import replace

from bootstrap.errors import BootstrapError
from bootstrap.events import Listener, Notice, Phase
from bootstrap.hosts.parallel import Cancellation
from bootstrap.hosts.protocol import HostLost, Hosts, TaskPod, is_gone
from bootstrap.plan.names import listed, role_of
from bootstrap.plan.specs import RunSpec
from bootstrap.results.folder import RunFolder
from bootstrap.results.hints import empty_output, hint, last_lines
from bootstrap.results.record import Record, RunWarning
from bootstrap.run.saved import SavedCopy
from bootstrap.run.state import RunStatus

LOST = ("The output is lost", "The newest output is lost", "The output could not be collected")


def collect(
    spec: RunSpec,
    status: RunStatus,
    hosts: Hosts,
    folder: RunFolder,
    on_event: Listener,
    cancel: Cancellation,
    saved: SavedCopy | None,
    user: str | None,
) -> Record:
    """Raises if the results are still in the pod. If they are lost, the record says so."""
    record = status.record
    if record.state == "idle":
        return replace(record, collected=True)
    if earlier := folder.collected_record():
        return replace(earlier, dir="")
    try:
        folder.create()
        if status.output_pod:
            on_event(Phase("Collecting the results"))
        if saved:
            status = saved.fetch_output(status)
        record = replace(status.record, collected=True)
        if record.saved:
            copy_additions(spec, status, hosts, folder, on_event, cancel)
        elif status.output_pod:
            record = copy_output(spec, status, status.output_pod, hosts, folder, cancel, saved)
            if record.collected:
                if record.state == "succeeded" and not folder.has_output():
                    record = record.with_warnings([empty_output(record)])
                warnings = copy_rest(spec, status, hosts, folder, on_event, cancel)
                record = record.with_warnings(warnings)
        if saved:
            record = record.with_warnings(saved.add_logs(status))
        if folder.log_failure:
            raise folder.log_failure
        record = explained(folder.with_output_facts(record), status, folder)
        if record.collected:
            record = replace(record, collected_by=user)
        folder.save(record)
    except OSError as error:
        raise not_saved(record, folder, error) from None
    return record


def copy_output(
    spec: RunSpec,
    status: RunStatus,
    chief: TaskPod,
    hosts: Hosts,
    folder: RunFolder,
    cancel: Cancellation,
    saved: SavedCopy | None,
) -> Record:
    record = status.record
    try:
        # A copy of a folder that is still being written would not be the newest.
        if chief in status.silent_pods and hosts.stop([chief], status.attempt):
            raise HostLost(chief, f"its pod {chief.name} does not answer")
        left_out = hosts.collect(chief, folder.output, cancel)
    except HostLost:
        failure = hosts.failure(chief)
        if not (failure and failure.kind == "gone"):
            raise
        if saved:
            saved.fetch_newer_checkpoint()
        cause = f"{chief.task}: {failure.cause}"
        if is_gone(hosts, status.first_supervisor):
            cause += ", and the supervisor's pod was lost too"
        return as_lost(record, cause, spec, hosts, folder)
    if left_out is None and record.collected:
        return as_lost(record, "a later run has replaced it in the pod", spec, hosts, folder)
    if left_out:
        message = f"These entries of TRAIN_DIR were not copied: {listed(left_out)}."
        remedy = (
            "Only regular files that the task's user can read are copied, and no symbolic links. "
            "The others are lost at the next run, or when the cluster is deleted."
        )
        record = record.with_warnings([RunWarning(message=message, remedy=remedy)])
    return replace(record, collected=True)


def copy_rest(
    spec: RunSpec,
    status: RunStatus,
    hosts: Hosts,
    folder: RunFolder,
    on_event: Listener,
    cancel: Cancellation,
) -> list[RunWarning]:
    """With no shared folder, most savers leave the weights on a PS, and an evaluator its export."""
    if spec.job.is_bundled or spec.job.train_root:
        return []
    warnings = []
    for pod in status.pods:  # in turn, because two pods may have a file of the same name
        role, failure = role_of(pod.task), hosts.failure(pod)
        if role not in ("ps", "evaluator"):
            continue
        try:
            if pod in status.silent_pods or (failure and failure.kind == "gone"):
                raise HostLost(pod, failure.cause if failure else "its pod does not answer")
            if names := hosts.collect_rest(pod, folder.output, status.record.began, cancel):
                on_event(Notice(f"The output also has files from {pod.task}: {listed(names)}."))
        except HostLost as lost:
            if role == "evaluator":  # weights that are missing show in the output itself
                message = f"What the evaluator wrote to its TRAIN_DIR is missing ({lost.message})."
                remedy = "Use --train-dir on a volume, which all tasks then share."
                warnings.append(RunWarning(message=message, remedy=remedy))
    return warnings


def copy_additions(
    spec: RunSpec,
    status: RunStatus,
    hosts: Hosts,
    folder: RunFolder,
    on_event: Listener,
    cancel: Cancellation,
) -> None:
    """What the pods that remain have gained since the supervisor saved the output."""
    for pod in status.pods:
        is_source = pod == status.output_pod or role_of(pod.task) in ("ps", "evaluator")
        if not is_source or (spec.job.train_root and pod != status.output_pod):
            continue
        if is_gone(hosts, pod):
            continue
        try:
            if names := hosts.collect_rest(pod, folder.output, status.record.began, cancel):
                on_event(Notice(f"The output also has files from {pod.task}: {listed(names)}."))
        except HostLost as lost:
            on_event(Notice(f"Files added after the run's end are not copied ({lost.message})."))


def as_lost(record: Record, cause: str, spec: RunSpec, hosts: Hosts, folder: RunFolder) -> Record:
    if record.collected:
        message = f"The output cannot be copied again ({cause})."
        remedy = "It is on the machine that collected it."
    elif spec.job.train_root:
        message = f"The output could not be collected ({cause})."
        remedy = f"If its volume outlives the pod, it is still there, in {hosts.folders.train}."
    elif (kept := folder.newest_checkpoint()) and kept.is_recognised:
        message = f"The newest output is lost ({cause}). The last copy has {kept.name}."
        remedy = "Continue from that with `bootstrap up --resume last`."
    else:
        message = f"The output is lost ({cause}). There is no copy of a checkpoint."
        remedy = "To keep it through such a loss, use --train-dir on a volume."
        if not record.has_supervisor:
            remedy += " Or stay attached, or use --supervisor."
    if spec.job.is_tfjob and not record.collected:
        remedy += " What the job wrote to a claim of its own is still there."
    warning = RunWarning(message=message, remedy=remedy)
    # The supervisor in the cluster may have said the same of its own copy.
    others = [each for each in record.warnings if not each["message"].startswith(LOST)]
    return replace(record, warnings=[*others, warning], collected=False)


def explained(record: Record, status: RunStatus, folder: RunFolder) -> Record:
    """With the last lines of the task that failed, now that its log is whole."""
    outcome = status.outcome
    if not (outcome and outcome.culprit) or status.record.collected:
        return record
    log = folder.tail(outcome.culprit, status.stage)
    code = next((task.exit_code for task in record.tasks if task.task == outcome.culprit), None)
    whole_log = folder.where_is_log(outcome.culprit, status.stage)
    remedy = outcome.remedy or hint(log, code) or whole_log
    return replace(record, error={"message": outcome.message + last_lines(log), "remedy": remedy})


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
