"""All that `up` checks and gathers on this machine, before it touches the cluster."""

import contextlib
import importlib.util
import shutil
from collections.abc import Iterator
from dataclasses import dataclass

from bootstrap.errors import InputError
from bootstrap.events import Listener, Notice
from bootstrap.plan.manifests import layout_of, manifests
from bootstrap.plan.payload.files import Payload
from bootstrap.plan.payload.inputs import gather_payload
from bootstrap.plan.planning import make_job, make_plan
from bootstrap.plan.settings import Settings
from bootstrap.plan.settings.sources import task_environment
from bootstrap.plan.specs import RunSpec
from bootstrap.plan.supervisor import plan_supervisor
from bootstrap.results.folder import RunFolder
from bootstrap.results.record import Record, new_id, now
from bootstrap.results.resume import inherit_output, recorded, resumed
from bootstrap.run.state import RunStatus, StoredRun


@dataclass(frozen=True)
class Request:
    """A run that has passed every check that needs no cluster."""

    settings: Settings
    run: StoredRun
    payload: Payload
    variables: dict[str, str]
    folder: RunFolder
    earlier: Record | None
    """The run that it resumes."""


def make_request(settings: Settings, on_event: Listener) -> Request:
    earlier = None
    if settings.resume:
        settings, earlier = resumed(settings, on_event)
    plan = make_plan(settings, on_event)
    job = make_job(plan, on_event)
    variables = task_environment(settings)
    for name in sorted(variables.keys() & {"DATA_DIR", "TRAIN_DIR", "TF_CONFIG"}):
        on_event(Notice(f"Your {name} is not used: bootstrap or the TFJob file sets it."))
    if settings.local and job.needs_tensorflow and not importlib.util.find_spec("tensorflow"):
        raise InputError(
            "--local needs TensorFlow on this machine.",
            'In the checkout, run: pip install ".[tensorflow]"',
        )
    payload = gather_payload(settings, on_event)
    record = Record(
        id=new_id(),
        state="starting",
        name=plan.cluster.name,
        label=settings.label,
        started=now(),
        settings=recorded(settings),
    )
    clean_up = plan.draft.clean_up if settings.rm is None else settings.rm
    spec = RunSpec(
        job=job,
        layout=layout_of(plan.cluster),
        manifests=manifests(plan.cluster),
        is_resumed=earlier is not None,
        is_fresh=plan.is_fresh,
        no_run=settings.no_run,
        clean_up=clean_up and not settings.local,
        supervisor=plan_supervisor(plan),
    )
    run = StoredRun(spec, RunStatus(record=record, payload_digest=payload.digest))
    folder = RunFolder.of(settings.runs_dir, record.id)
    return Request(plan.settings, run, payload, variables, folder, earlier)


@contextlib.contextmanager
def new_folder(request: Request, record: Record) -> Iterator[None]:
    """Make the run folder, and remove it again if the run does not begin."""
    try:
        try:
            if request.settings.local:
                request.folder.lock()
            if not request.settings.no_run:
                request.folder.save(record)
        except OSError as error:
            raise InputError(
                f"Cannot write to {request.settings.runs_dir}: {error.strerror}.",
                "Choose another folder with --runs-dir.",
            ) from None
        if request.earlier:
            inherit_output(request.earlier, request.folder)
        yield
    except BaseException:
        request.folder.unlock()
        shutil.rmtree(request.folder.path, ignore_errors=True)
        raise
