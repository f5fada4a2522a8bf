"""The part that `up` plays for a supervisor in the cluster, before the run and as it detaches."""

import time
from dataclasses import replace

from bootstrap import timeouts
from bootstrap.errors import ClusterError
from bootstrap.hosts.pods.installing import check_supervisor
from bootstrap.kube.errors import Unreachable
from bootstrap.results.record import Record, RunWarning
from bootstrap.run.actions import unsupervised
from bootstrap.run.state import StoredRun
from bootstrap.verbs.remote import Remote


def with_possible_supervisor(remote: Remote, run: StoredRun) -> StoredRun:
    """Refuse a run that needs one and cannot have it. Any other goes on without."""
    wanted = run.spec.supervisor
    if not wanted:
        return run
    try:
        check_supervisor(remote.api, remote.name, wanted)
    except ClusterError as error:
        if wanted.is_required or isinstance(error, Unreachable):
            raise
        remote.on_event(unsupervised(error))
        return replace(run, spec=replace(run.spec, supervisor=None))
    return run


def hand_over(remote: Remote, record: Record) -> Record:
    """Wait until it holds the run, so that the laptop may be closed when `up` returns."""
    deadline = time.monotonic() + timeouts.HANDOVER
    while time.monotonic() < deadline:
        run = remote.store.read()
        if not run or run.status.record.id != record.id:
            return record
        if run.supervisor or run.status.is_at_rest:
            return record
        time.sleep(0.1)
    message = "The supervisor has not taken the run yet. It may still be copying the data."
    remedy = "`bootstrap status` says if it is absent."
    return record.with_warnings([RunWarning(message=message, remedy=remedy)])
