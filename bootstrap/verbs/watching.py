"""Follows a run without the lease, through all of its attempts, and changes nothing."""

import time
from collections.abc import Callable, Collection
from dataclasses import replace

from bootstrap import timeouts
from bootstrap.hosts.protocol import TASK, Hosts
from bootstrap.results.log_parser import LogParser
from bootstrap.results.record import Record
from bootstrap.run import policy
from bootstrap.run.announcer import Announcer
from bootstrap.run.observation import Observation
from bootstrap.run.observer import Observer
from bootstrap.run.state import Outcome, RunStatus, StoredRun
from bootstrap.run.streams import PodStreams

QUIET_SECONDS = 1


class Watcher:
    """Gives `status`, `logs` and `attach` the same observation that a supervisor acts on."""

    def __init__(
        self, hosts: Hosts, parser: LogParser, run: StoredRun, shown: Collection[str] | None = None
    ) -> None:
        """`shown` limits whose logs are read."""
        self._job, self._shown = run.spec.job, shown
        self._streams = PodStreams(hosts, parser, shown=shown)
        self._observer = Observer(self._job, hosts, self._streams)
        self._announcer = Announcer(run.spec, run.status, parser.on_event)
        self._reached_at = time.monotonic()
        parser.total_steps = self._job.total_steps

    def look(self, status: RunStatus, timeout: float = timeouts.API_DURING_RUN) -> Observation:
        """Raises when no pod has answered for `timeout` seconds."""
        self._announcer.announce(status)
        if status.stage != TASK or status.phase == "preparing":
            return Observation(is_complete=False)
        observation = self._observer.snapshot(replace(status, phase="running"), time.monotonic())
        self._announcer.set_outage("pods", observation.outage)
        if not observation.outage:
            self._reached_at = time.monotonic()
        elif time.monotonic() - self._reached_at > timeout:
            raise observation.outage
        if self._shown is None and status.phase == "running":
            self._announcer.show(status, observation)
        return observation

    def hear_all(self, status: RunStatus, check: Callable[[], object]) -> Observation:
        """Wait until each task has reported, or counts as silent.

        None does while the API server is away, so `check` must raise then.
        """
        checked_at = time.monotonic()
        while not (observation := self.look(status, timeouts.SILENCE)).is_complete:
            if time.monotonic() - checked_at > timeouts.OFFLINE:
                check()
                checked_at = time.monotonic()
            self._streams.pause(0.05)
        return observation

    def predict(self, status: RunStatus, observation: Observation) -> Record:
        """The record as a supervisor would make it. With nobody attached, none is stored."""
        record = status.record
        if status.phase != "running" or not observation.is_complete:
            return record
        record = replace(record, tasks=[each.to_record() for each in observation.tasks])
        verdict = policy.judge(self._job, observation.tasks, record.restarts, may_wait=True)
        if verdict is None:
            return record
        if not isinstance(verdict, Outcome):
            remedy = "`bootstrap attach` restarts it, and `bootstrap stop` ends it."
            error = {"message": f"{verdict.cause}.", "remedy": remedy}
            return replace(record, state="lost", error=error)
        if verdict.state == "succeeded":
            return replace(record, state="succeeded")
        error = {"message": verdict.message, "remedy": verdict.remedy}
        return replace(record, state=verdict.state, error=error)

    def drain(self, status: RunStatus) -> None:
        """Wait until the logs are quiet: with nobody attached, a PS never ends."""
        deadline = time.monotonic() + timeouts.SILENCE
        while (observation := self.look(status)).tasks:
            is_quiet = observation.quiet_for > QUIET_SECONDS
            if all(each.has_ended or each.is_unreachable for each in observation.tasks):
                return
            if is_quiet and (observation.is_complete or time.monotonic() > deadline):
                return
            if observation.is_complete and time.monotonic() > deadline:
                return
            self._streams.pause()

    def close(self) -> None:
        self._streams.close()
