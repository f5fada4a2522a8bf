"""`stop` and `down`. Both tell the ledger first, so that no supervisor takes them for a fault."""

import copy
from dataclasses import replace

from bootstrap.events import Event, Listener, Notice, Phase, ignore
from bootstrap.hosts.pods import objects
from bootstrap.plan.settings import Settings
from bootstrap.results.log_parser import LogParser
from bootstrap.results.record import Record
from bootstrap.verbs.attach import wait_for_run
from bootstrap.verbs.remote import Remote, visit
from bootstrap.verbs.status import live_status


def stop(settings: Settings, on_event: Listener = ignore) -> Record | None:
    """End the live run and collect what there is; the pods stay. None if there was none."""
    with visit(settings, on_event) as remote:
        entry = remote.ledger.read()
        return stop_and_collect(remote, stop=True) if entry and entry.record.is_live else None


def down(
    settings: Settings, on_event: Listener = ignore, *, force: bool = False, volumes: bool = False
) -> list[str]:
    """Delete the cluster, collecting first unless `force`. Returns what was deleted."""
    with visit(settings, on_event) as remote:
        if force:
            remote.ledger.drop()
        elif (entry := remote.ledger.read()) and not entry.record.collected:
            stop_and_collect(remote, stop=True)
        on_event(
            Phase("Deleting the cluster", f"{remote.name} in the namespace {remote.api.namespace}")
        )
        deleted = objects.delete_cluster(remote.api, remote.name, with_claims=volumes)
        for claim in [] if volumes else objects.kept_claims(remote.api, remote.name):
            on_event(Notice(f"The claim {claim} stays. `bootstrap down --volumes` deletes it."))
        if others := remote.other_names():
            on_event(Notice(others))
        return deleted


def stop_and_collect(remote: Remote, stop: bool) -> Record:
    """See the cluster's run to its end with no narration, and say where its results are."""
    entry = remote.require_run()
    # A run that has ended by itself keeps its own outcome.
    if stop and live_status(remote, entry).is_live:
        remote.narrator(Phase("Stopping", f"the run {entry.record.id}"))
        remote.ledger.change(
            lambda now: replace(now, stop_requested=now.record.id == entry.record.id)
        )

    def notices_only(event: Event) -> None:
        if isinstance(event, Notice):
            remote.narrator(event)

    quiet = copy.copy(remote)
    quiet.narrator = LogParser(notices_only)
    record = wait_for_run(quiet, entry, may_clean_up=False)
    if record.dir:
        remote.narrator(Phase("Collected", f"the run {record.id} ({record.state}) to {record.dir}"))
    return record
