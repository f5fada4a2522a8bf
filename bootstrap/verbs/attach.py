"""`attach`: watch while another supervisor's heart beats, and take over when it stands still."""

import contextlib
import time
from dataclasses import replace

from bootstrap.errors import ClusterError, InputError
from bootstrap.events import Listener, Notice, Phase, ignore
from bootstrap.hosts.pods import objects
from bootstrap.hosts.pods.hosts import PodHosts
from bootstrap.hosts.protocol import HostLost
from bootstrap.plan.settings import Settings
from bootstrap.results.folder import RunFolder
from bootstrap.results.record import Record
from bootstrap.run import results
from bootstrap.run.attempt import Context
from bootstrap.run.lease import Lease, Pulse, Superseded
from bootstrap.run.monitor import Monitor
from bootstrap.run.store import Entry
from bootstrap.run.supervisor import Interrupted, Supervisor
from bootstrap.verbs.remote import Remote, visit
from bootstrap.verbs.watching import Onlooker

POLL_SECONDS = 0.4


def attach(settings: Settings, on_event: Listener = ignore) -> Record:
    """Follow the cluster's run to its end, and collect it, even if it ended meanwhile."""
    with visit(settings, on_event) as remote:
        return wait_for_run(remote, remote.require_run())


def wait_for_run(remote: Remote, entry: Entry, may_clean_up: bool = True) -> Record:
    with remote.hosts(entry) as hosts:
        hosts.be_patient()
        while entry.record.is_live:
            entry = watch(remote, hosts, entry)
            if not entry.record.is_live:
                break
            with contextlib.suppress(Superseded):
                record = take_over(remote, hosts, entry)
                return clean_up(remote, entry, record) if may_clean_up else record
        return copy_finished(remote, hosts, entry)


def watch(remote: Remote, hosts: PodHosts, entry: Entry) -> Entry:
    """Returns once the run has ended, or nobody supervises it."""
    pulse, has_said = Pulse(), False
    with contextlib.closing(Onlooker(hosts, remote.narrator, entry)) as onlooker:
        try:
            while True:
                latest = remote.ledger.read()
                if not latest or latest.record.id != entry.record.id:
                    record = saved_result(remote.folder(entry)) or onlooker.last_known()
                    return replace(entry, record=replace(record, collected=True), has_output=False)
                entry = latest
                if not entry.record.is_live:
                    onlooker.drain()
                    return entry
                if pulse.is_stale(entry, remote.api.troubled_at):
                    return entry
                if not has_said and not entry.stop_requested:
                    remote.narrator(Phase("Watching", "another supervisor holds the run"))
                    has_said = True
                onlooker.keep_up(entry)
                time.sleep(POLL_SECONDS)
        except KeyboardInterrupt:
            raise Interrupted(entry.record) from None


def take_over(remote: Remote, hosts: PodHosts, entry: Entry) -> Record:
    is_launchable = entry.has_variables and not entry.stop_requested
    variables = remote.ledger.variables() if is_launchable else {}
    lease = Lease(remote.ledger, entry)
    if entry.supervisor and not entry.stop_requested:
        remote.narrator(Notice("The other supervisor has fallen silent: taking over."))
    return Supervisor(Context(hosts, lease, remote.folder(entry), remote.narrator, variables)).run()


def saved_result(folder: RunFolder) -> Record | None:
    with contextlib.suppress(InputError):
        record = folder.load()
        if record.collected:
            return record
    return None


def copy_finished(remote: Remote, hosts: PodHosts, entry: Entry) -> Record:
    """The run has been concluded, maybe on another machine: its pods still have the results."""
    folder, say = remote.folder(entry), remote.narrator
    if saved := saved_result(folder):
        return saved
    if not entry.has_output and entry.record.collected:
        return entry.record
    with contextlib.closing(Monitor(hosts, say, folder, entry.attempt)) as monitor:
        try:
            if entry.has_output:
                monitor.add(entry.places)
                monitor.drain()
                results.collect(hosts, entry, folder, say)
        except HostLost as lost:
            if not hosts.failure(entry.chief):
                raise ClusterError(
                    f"Cannot collect the run {entry.record.id}. Lost {lost.message}.",
                    "Try again, or give its results up with `bootstrap down --force`.",
                ) from None
            say(Notice(f"The output cannot be copied any more. Lost {lost.message}."))
        except OSError as error:
            raise results.not_saved(entry.record, folder, error) from None
    record = replace(entry.record, collected=True)
    record = record if record.metrics else results.with_metrics(record, folder, say)
    try:
        if monitor.log_failure:
            raise monitor.log_failure
        folder.save(record)
    except OSError as error:
        raise results.not_saved(record, folder, error) from None
    if not entry.record.collected:
        remote.ledger.change(
            lambda now: replace(now, record=record) if now.record.id == record.id else now
        )
    return folder.own(record)


def clean_up(remote: Remote, entry: Entry, record: Record) -> Record:
    """Delete the cluster if that was asked for, now that the results are safe."""
    if not (entry.clean_up and record.collected and record.state != "idle"):
        return record
    remote.narrator(Phase("Deleting the cluster"))
    objects.delete_cluster(remote.api, remote.name)
    return replace(record, cluster_deleted=True)
