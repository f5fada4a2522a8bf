"""Sees a run through: a loop round `decide`, which restarts after a loss and collects at the end.

Before it acts on the hosts it changes the ledger, so that a supervisor who has been replaced
finds out first and does nothing.
"""

import contextlib
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from bootstrap.errors import BootstrapError, ClusterError
from bootstrap.events import Notice, Phase
from bootstrap.hosts.parallel import for_each
from bootstrap.hosts.protocol import TASK, HostLost, TaskPod
from bootstrap.kube.errors import Unreachable
from bootstrap.results.record import Record, now
from bootstrap.run import results
from bootstrap.run.attempt import Attempt, Context
from bootstrap.run.errands import Errands
from bootstrap.run.lease import GAP_SECONDS, StopRequested
from bootstrap.run.monitor import Monitor
from bootstrap.run.policy import (
    End,
    Observed,
    Restart,
    TaskStatus,
    decide,
    over_time,
    restart_if_allowed,
)

RESUME = "Go on from its last checkpoint with `bootstrap up --resume last`."


class Interrupted(KeyboardInterrupt):
    """Ctrl-C, after the tasks were stopped and what there was has been collected."""

    def __init__(self, record: Record) -> None:
        super().__init__()
        self.record = record


class Overdue(Exception):
    def __init__(self, end: End) -> None:
        self.end = end


class Supervisor:
    def __init__(self, context: Context) -> None:
        self._context, self._say, self._folder = context, context.narrator, context.folder
        self._hosts, self._lease = context.hosts, context.lease
        self._job = context.lease.entry.job
        self._attempt = Attempt(context, self._check)
        self._errands: Errands | None = None
        self._is_offline = False
        self._ending: End | None = None
        self._log_failure: OSError | None = None
        self._say.total_steps = self._job.total_steps

    @property
    def _record(self) -> Record:
        return self._lease.entry.record

    def run(self, *, deploy: bool = False, launch: bool = True, follow: bool = True) -> Record:
        try:
            return self._run_or_explain(deploy, launch, follow)
        except KeyboardInterrupt:
            self._hosts.hurry()
            self._say(Phase("Stopping", "press Ctrl-C again to leave at once"))
            end = self._ending or End("stopped", "Interrupted.", RESUME)
            raise Interrupted(self._conclude(end)) from None
        finally:
            self._lease.abandon()
            if self._errands:
                self._errands.end(wait=False)
            if self._attempt.monitor:
                self._attempt.monitor.close()

    def _run_or_explain(self, deploy: bool, launch: bool, follow: bool) -> Record:
        try:
            if deploy:
                self._hosts.deploy()
            return self._loop(launch, follow)
        except StopRequested:
            return self._conclude(End("stopped", "The run was stopped on request.", RESUME))
        except Overdue as overdue:
            return self._conclude(overdue.end)
        except Unreachable as error:
            if self._record.state != "running":
                raise
            raise Unreachable(
                error.message, "Training goes on: take it up again with `bootstrap attach`."
            ) from None
        except BootstrapError as error:
            if not self._record.is_live:
                raise
            never_ran = not self._record.restarts and not self._lease.entry.has_output
            record = self._conclude(End("failed", error.message, error.remedy))
            if not (isinstance(error, ClusterError) and never_ran):
                return record
            with contextlib.suppress(ClusterError):  # the first error is the one to report
                self._say(Phase("Removing the cluster, which cannot start whole"))
                self._hosts.withdraw()
            raise

    def _loop(self, launch: bool, follow: bool) -> Record:
        while True:
            try:
                self._check()
                if self._record.state == "running":
                    monitor = self._attempt.follow()
                else:
                    self._attempt.place()
                    if not launch:
                        return self._let_go(state="idle", collected=True)
                    monitor = self._begin()
                if not follow:
                    return self._let_go()
                action = self._watch(monitor)
                if isinstance(action, End):
                    return self._conclude(action)
            except HostLost as lost:
                action = restart_if_allowed(
                    self._job, self._record.restarts, f"Lost {lost.message}"
                )
                if isinstance(action, End):
                    return self._conclude(action)
            self._restart(action)

    def _begin(self) -> Monitor:
        monitor = self._attempt.launch()
        tasks = [replace(task, state="running") for task in self._record.tasks]
        self._change(state="running", tasks=tasks)
        return monitor

    def _watch(self, monitor: Monitor) -> Restart | End:
        self._say(Phase("Training"))
        lease = self._lease
        self._errands = Errands(self._hosts, lease.entry, monitor, self._say, self._folder.output)
        while True:
            lease.check()
            tasks = monitor.observe(lease.steady_from, lease.steady_until)
            monitor.show(tasks)
            if self._is_online():
                heard_from = max(monitor.printed_at, lease.steady_from, self._hosts.troubled_at)
                quiet_for = lease.steady_until - heard_from
                elapsed = self._record.seconds or 0
                is_all_heard = all(seen.beat or seen.loss for seen in tasks)
                # After a takeover, a run that ended in time is not late for being seen late.
                observed = Observed(tasks, self._record.restarts, elapsed * is_all_heard, quiet_for)
                if action := decide(self._job, observed) or self._errands.verdict:
                    return results.dated(action, tasks) if isinstance(action, End) else action
            monitor.pause()

    def _is_online(self) -> bool:
        is_offline = time.monotonic() - self._lease.steady_until > GAP_SECONDS
        if is_offline != self._is_offline:
            self._is_offline = is_offline
            away = "The API server does not answer. Training goes on; waiting for it."
            self._say(Notice(away if is_offline else "The API server is back."))
        return not is_offline

    def _check(self) -> None:
        self._lease.check()
        late = over_time(self._job, Observed([], elapsed=self._record.seconds or 0))
        if late and self._record.state != "running":
            raise Overdue(late)

    def _restart(self, restart: Restart) -> None:
        record, self._ending = self._record, None
        self._change(
            state="lost",
            restarts=record.restarts + 1,
            restart_causes=[*record.restart_causes, {"at": now(), "cause": restart.cause[:500]}],
        )
        self._lease.check()
        count = f"{record.restarts + 1} of {self._job.max_restarts}"
        self._say(Notice(f"{restart.cause}. Restarting from the last checkpoint ({count})."))
        silent = self._stop_tasks()
        if silent:
            self._lease.update(port_shift=self._lease.entry.port_shift + 1)
            for_each(self._hosts.discard, silent)

    def _stop_tasks(self) -> list[TaskPod]:
        """End every process, and note how each task ended. Returns the silent hosts."""
        entry, monitor = self._lease.entry, self._attempt.monitor
        losses = {seen.task: seen.loss for seen in monitor.observe()} if monitor else {}

        def is_silent_at_stop(place: TaskPod) -> bool:
            if loss := losses.get(place.task) or self._hosts.failure(place):
                return loss.is_silent
            try:
                self._hosts.stop(place, entry.attempt)
            except HostLost:
                return not self._hosts.failure(place)
            return False

        answers = for_each(is_silent_at_stop, entry.places)
        silent = [place for place, answer in zip(entry.places, answers, strict=True) if answer]
        if self._errands:
            self._errands.end()
        if not monitor:
            return silent
        tasks = monitor.drain(given_up=[place.task for place in silent])
        monitor.close()
        self._attempt.monitor = None
        self._log_failure = monitor.log_failure
        if monitor.step == TASK:
            monitor.show(tasks)
            self._note_exits(monitor, tasks)
        return silent

    def _note_exits(self, monitor: Monitor, tasks: Sequence[TaskStatus]) -> None:
        ends = {task.task: task for task in monitor.records(tasks)}
        merged = [ends.get(task.task, task) for task in self._record.tasks]
        self._lease.update(record=replace(self._record, tasks=merged))

    def _conclude(self, end: End) -> Record:
        self._ending = end
        self._lease.update()
        if end.state == "succeeded" and end.message:
            self._say(Notice(end.message))
        failure: OSError | None = None
        is_here = True
        if not self._lease.is_deleted:
            if self._record.state == "running" and not self._attempt.monitor:
                self._attempt.follow()
            silent = self._stop_tasks()
            try:
                is_here, failure = self._collect(end, silent), self._log_failure
            except OSError as error:
                failure = error
        record = results.ended(self._record, end, self._folder)
        record = results.with_metrics(record, self._folder, self._say)
        record = replace(
            record, collected=is_here and not failure, cluster_deleted=self._lease.is_deleted
        )
        try:
            self._folder.save(record)
        except OSError as error:
            failure, record = error, replace(record, collected=False)
        if self._lease.entry.has_variables and not self._lease.is_deleted:
            self._lease.ledger.drop_variables()
        self._lease.release(record=record)
        if failure:
            raise results.not_saved(record, self._folder, failure)
        return self._folder.own(record)

    def _collect(self, end: End, silent: Sequence[TaskPod]) -> bool:
        """False if the output may still be had later."""
        entry = self._lease.entry
        try:
            if entry.has_output and entry.chief in silent:
                raise HostLost(entry.chief, "its pod does not answer")
            if entry.has_output:
                results.collect(self._hosts, entry, self._folder, self._say)
        except HostLost as lost:
            if end.state == "succeeded":
                raise  # the last steps are lost with the pod, and can be made again
            self._say(Notice(f"The output is as it was last copied. Lost {lost.message}."))
            return bool(self._hosts.failure(entry.chief))
        return True

    def _change(self, **changes: Any) -> None:
        self._lease.update(record=replace(self._record, **changes))
        with contextlib.suppress(OSError):  # a full disk is reported where it costs results
            self._folder.save(self._record)

    def _let_go(self, **changes: Any) -> Record:
        record = replace(self._record, **changes)
        if record.state == "idle" and self._lease.entry.has_variables:
            self._lease.ledger.drop_variables()
        self._lease.release(record=record)
        return record if record.state == "idle" else self._folder.own(record)
