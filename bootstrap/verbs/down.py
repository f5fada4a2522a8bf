"""`down`: collect what nobody has collected, then delete the cluster."""

import time
from dataclasses import replace

from bootstrap.errors import ClusterError
from bootstrap.event_queue import EventQueue
from bootstrap.events import Listener, Notice, Phase, ignore
from bootstrap.hosts.parallel import Cancellation
from bootstrap.hosts.pods import objects
from bootstrap.plan.names import store_name
from bootstrap.plan.settings import Settings
from bootstrap.results.log_parser import LogParser
from bootstrap.run.actions import Actions
from bootstrap.run.lease import Lease, Superseded
from bootstrap.run.state import StoredRun
from bootstrap.run.supervisor import supervise
from bootstrap.verbs.remote import Remote, visit
from bootstrap.verbs.stop import secure_results


def down(
    settings: Settings, on_event: Listener = ignore, *, force: bool = False, volumes: bool = False
) -> list[str]:
    """Delete the cluster, collecting first unless `force`. Returns what was deleted."""
    with EventQueue(on_event) as events:
        remote = visit(settings, events)
        api, name = remote.api, remote.name
        if force:
            remote.store.drop()
        run = remote.store.read()
        if run and not (run.status.phase == "done" and run.status.record.collected):
            run = secure_results(remote, run)
        events(Phase("Deleting the cluster", f"{name} in the namespace {api.namespace}"))
        if run:
            deleted = delete_with_lease(remote, run)
        else:
            deleted = objects.delete_cluster(api, name, Cancellation())
        if volumes:
            deleted += objects.delete_claims(api, name)
        else:
            for claim in objects.kept_claims(api, name):
                events(Notice(f"The claim {claim} stays. `bootstrap down --volumes` deletes it."))
        if others := remote.other_names():
            events(Notice(others))
        return deleted


def delete_with_lease(remote: Remote, run: StoredRun) -> list[str]:
    """The lease keeps a new `up` waiting, whose pods would otherwise be deleted too."""
    taken = ClusterError(
        f"Someone has just started another run in the cluster {remote.name}.",
        "`bootstrap status` shows it. To end it too, run `bootstrap down` again.",
    )
    if run.status.phase != "done":
        raise taken
    # Unlike the clean-up after a failed start, this deletes the notebook and TensorBoard too.
    outcome = run.status.outcome and replace(run.status.outcome, is_cluster_error=False)
    status = replace(run.status, phase="deleting", outcome=outcome)
    with remote.hosts(run) as hosts:
        try:
            lease = Lease(remote.store, replace(run, status=status), time.monotonic())
            supervise(Actions(lease, hosts, remote.folder(run), ignore), LogParser(ignore))
        except Superseded:
            raise taken from None
        return [*hosts.deleted, f"ConfigMap/{store_name(remote.name)}"]
