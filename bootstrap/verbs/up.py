"""`up`: check everything, claim the cluster, and hand the run to a supervisor."""

import contextlib
import importlib.util
import re
import shutil
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace

from bootstrap.errors import ClusterError, InputError
from bootstrap.events import Listener, Notice, ignore
from bootstrap.hosts.local.hosts import LocalHosts
from bootstrap.hosts.pods import objects
from bootstrap.hosts.pods.hosts import PodHosts
from bootstrap.kube.api import Api
from bootstrap.plan.manifests import layout_of, manifests
from bootstrap.plan.payload.files import Payload
from bootstrap.plan.payload.inputs import gather_payload
from bootstrap.plan.planning import Plan, make_job, make_plan
from bootstrap.plan.settings import Settings
from bootstrap.plan.settings.sources import checked, task_environment
from bootstrap.plan.settings.values import VARIABLE
from bootstrap.results.folder import RunFolder
from bootstrap.results.log_parser import LogParser
from bootstrap.results.record import Record, new_id, now
from bootstrap.results.resume import inherit_output, recorded, resumed
from bootstrap.run.attempt import Context
from bootstrap.run.lease import Lease, Pulse, Superseded
from bootstrap.run.store import Entry, MemoryLedger, secret_values
from bootstrap.run.supervisor import Supervisor
from bootstrap.verbs.attach import clean_up, wait_for_run
from bootstrap.verbs.remote import Remote
from bootstrap.verbs.status import live_status
from bootstrap.verbs.stop import stop_and_collect


@dataclass(frozen=True)
class Order:
    """A run that has passed every check that needs no cluster."""

    plan: Plan
    entry: Entry
    payload: Payload
    variables: dict[str, str]
    folder: RunFolder
    earlier: Record | None


def up(settings: Settings, on_event: Listener = ignore) -> Record:
    """Deploy or reuse the pods, train, and collect. A run that fails is returned, not raised."""
    with contextlib.closing(LogParser(on_event)) as narrator:
        order = make_order(checked(settings), narrator)
        return (up_here if order.plan.settings.local else up_in_cluster)(order, narrator)


def make_order(settings: Settings, on_event: Listener) -> Order:
    earlier = None
    if settings.resume:
        settings, earlier = resumed(settings, on_event)
    plan = make_plan(settings, on_event)
    job = make_job(plan, on_event)
    variables = task_environment(settings)
    for name in sorted(variables.keys() & {"DATA_DIR", "TRAIN_DIR", "TF_CONFIG"}):
        on_event(Notice(f"Your {name} is not used: every task is given its own."))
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
    entry = Entry(
        record=record,
        job=job,
        layout=layout_of(plan.cluster),
        payload_digest=payload.digest,
        clean_up=plan.draft.clean_up if settings.rm is None else settings.rm,
    )
    return Order(
        plan, entry, payload, variables, RunFolder.of(settings.runs_dir, record.id), earlier
    )


@contextlib.contextmanager
def new_folder(order: Order, record: Record) -> Iterator[None]:
    """Make the run folder, and take it away again if the run does not come about."""
    try:
        try:
            if not order.plan.settings.no_run:
                order.folder.save(record)
        except OSError as error:
            raise InputError(
                f"Cannot write to {order.plan.settings.runs_dir}: {error.strerror}.",
                "Choose another folder with --runs-dir.",
            ) from None
        if order.earlier:
            inherit_output(order.earlier, order.folder)
        yield
    except BaseException:
        shutil.rmtree(order.folder.path, ignore_errors=True)
        raise


def up_here(order: Order, narrator: LogParser) -> Record:
    entry = order.entry
    with new_folder(order, entry.record):
        lease = Lease(MemoryLedger(), entry)
    with contextlib.closing(LocalHosts(entry.job, entry.layout, order.folder.output)) as hosts:
        context = Context(hosts, lease, order.folder, narrator, order.variables, order.payload)
        return Supervisor(context).run(deploy=True)


def up_in_cluster(order: Order, narrator: LogParser) -> Record:
    settings, wanted = order.plan.settings, manifests(order.plan.cluster)
    remote = Remote(settings, narrator)
    api = remote.api
    objects.check_names_are_free(api, remote.name, wanted)
    variables = secret_variables(api, settings, narrator) | order.variables
    entry = replace(
        order.entry,
        record=replace(order.entry.record, namespace=api.namespace),
        has_variables=bool(variables),
        version=ensure_idle(remote, order.earlier),
    )
    hosts = PodHosts(api, remote.name, entry.record.id, entry.job, entry.layout, narrator, wanted)
    with contextlib.closing(hosts):
        with new_folder(order, entry.record):
            lease = claim(remote, entry, variables)
        context = Context(hosts, lease, order.folder, narrator, variables, order.payload)
        try:
            supervisor = Supervisor(context)
            record = supervisor.run(
                deploy=True, launch=not settings.no_run, follow=not settings.detach
            )
        except Superseded:
            return wait_for_run(remote, lease.entry)
    return clean_up(remote, lease.entry, record)


def claim(remote: Remote, entry: Entry, variables: dict[str, str]) -> Lease:
    try:
        lease = Lease(remote.ledger, entry)
    except Superseded:
        raise busy(remote, "has just been started by someone else") from None
    try:
        if variables:
            remote.ledger.store_variables(variables)
    except ClusterError:
        lease.abandon()
        remote.ledger.drop()
        raise
    return lease


def ensure_idle(remote: Remote, earlier: Record | None) -> str:
    """Refuse a live run, and collect a finished one. Returns the ledger's version after that."""
    entry = remote.ledger.read()
    if entry and entry.record.is_live:
        if entry.record.state == "starting":
            is_live = is_supervised(remote, entry)
        else:
            is_live = live_status(remote, entry).is_live
        if is_live:
            raise busy(remote, f"{entry.record.id} is live")
    # The run to resume may have been collected on another machine only.
    lacking = earlier.id if earlier and not earlier.collected else None
    if entry and (not entry.record.collected or entry.record.id == lacking):
        stop_and_collect(remote, stop=entry.record.state == "starting")
        entry = remote.ledger.read()
        if entry and entry.record.is_live:
            raise busy(remote, f"{entry.record.id} is live")
    return entry.version if entry else ""


def is_supervised(remote: Remote, entry: Entry | None) -> bool:
    pulse = Pulse()
    while entry and not pulse.is_stale(entry, remote.api.troubled_at):
        if pulse.has_moved:
            return True
        time.sleep(0.25)
        entry = remote.ledger.read()
    return False


def busy(remote: Remote, how: str) -> ClusterError:
    return ClusterError(
        f"The cluster {remote.name} is busy: its run {how}.",
        "Follow it with `bootstrap attach`, end it with `bootstrap stop`, or use another --name.",
    )


def secret_variables(api: Api, settings: Settings, on_event: Listener) -> dict[str, str]:
    variables = {}
    for secret in settings.secret:
        for key, value in secret_values(api, secret).items():
            if re.fullmatch(VARIABLE, key) and "\0" not in value:
                variables[key] = value
            else:
                on_event(Notice(f"The key {key} of the Secret {secret} cannot be a variable."))
    return variables
