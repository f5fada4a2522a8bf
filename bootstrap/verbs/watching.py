"""Narrates a run that someone else supervises, through all of its attempts, and changes nothing."""

import time
from dataclasses import replace

from bootstrap.events import Notice
from bootstrap.hosts.protocol import Hosts
from bootstrap.results.log_parser import LogParser
from bootstrap.results.record import Record
from bootstrap.run.monitor import DOUBTFUL_SECONDS, Monitor
from bootstrap.run.policy import End, Observed, decide
from bootstrap.run.store import Entry


class Onlooker:
    def __init__(
        self, hosts: Hosts, narrator: LogParser, entry: Entry, task: str | None = None
    ) -> None:
        self._hosts, self._narrator, self._entry, self._task = hosts, narrator, entry, task
        self._monitor: Monitor | None = None
        narrator.total_steps = entry.job.total_steps

    def keep_up(self, entry: Entry) -> None:
        for restart in entry.record.restart_causes[self._entry.record.restarts :]:
            self._narrator(Notice(f"{restart['cause']}. The run restarts."))
            self._narrator.start_afresh()
        self._entry = entry
        has_tasks = entry.has_output and entry.record.state not in ("starting", "lost")
        if has_tasks and not (self._monitor and self._monitor.attempt == entry.attempt):
            self.close()
            self._monitor = Monitor(self._hosts, self._narrator, None, entry.attempt)
            self._monitor.add([each for each in entry.places if self._task in (None, each.task)])
        if self._monitor and not self._task:
            self._monitor.show(self._monitor.observe())

    def drain(self) -> None:
        """Wait until the logs fall quiet: with nobody attached, a PS never ends."""
        if not self._monitor:
            return
        deadline = time.monotonic() + DOUBTFUL_SECONDS
        while time.monotonic() < max(deadline, self._monitor.printed_at + 1):
            unheard = [seen for seen in self._monitor.observe() if not (seen.beat or seen.loss)]
            if not unheard and time.monotonic() - self._monitor.printed_at > 1:
                return
            self._monitor.pause()

    def last_known(self) -> Record:
        """How the run stood when its cluster was deleted."""
        entry = self._entry
        tasks = (
            [replace(seen, loss=None) for seen in self._monitor.observe()] if self._monitor else []
        )
        end = tasks and decide(entry.job, Observed(tasks, entry.record.restarts))
        if not isinstance(end, End):
            end = End("stopped", "The cluster was deleted.", "Start again with `bootstrap up`.")
        error = None if end.state == "succeeded" else {"message": end.message, "remedy": end.remedy}
        return replace(entry.record, state=end.state, error=error, cluster_deleted=True)

    def close(self) -> None:
        if self._monitor:
            self._monitor.close()
            self._monitor = None
