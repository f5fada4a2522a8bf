"""Follows one step of one attempt on every host: copies the logs, and keeps the last beats."""

import threading
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace

from bootstrap.events import Notice, TaskRow, Tasks
from bootstrap.hosts.protocol import TASK, Failure, Hosts, ProcessStatus, TaskPod
from bootstrap.kube.errors import Unreachable
from bootstrap.results.folder import LogCopy, RunFolder
from bootstrap.results.log_parser import LogParser
from bootstrap.results.record import TaskRecord
from bootstrap.run.policy import TaskStatus

SILENT_SECONDS = 15
DOUBTFUL_SECONDS = 5


class Follower:
    def __init__(self, place: TaskPod) -> None:
        self.place = place
        self.beat: ProcessStatus | None = None
        self.heard_at = time.monotonic()
        self.is_telling = False
        self.failure: Exception | None = None

    def last_heard(self) -> float:
        # A listener that is slow to take the lines is not the pod's silence.
        return time.monotonic() if self.is_telling else self.heard_at


class Monitor:
    def __init__(
        self,
        hosts: Hosts,
        narrator: LogParser,
        folder: RunFolder | None,
        attempt: int,
        step: str = TASK,
    ) -> None:
        """With no folder, it only narrates."""
        self._hosts, self._narrator, self._folder = hosts, narrator, folder
        self.attempt, self.step = attempt, step
        self._followers: dict[str, Follower] = {}
        self._closed = threading.Event()
        self._rows: tuple[TaskRow, ...] = ()
        self.changed = threading.Event()
        self.printed_at = time.monotonic()
        self.log_failure: OSError | None = None

    def add(self, places: Sequence[TaskPod]) -> None:
        for place in places:
            follower = Follower(place)
            self._followers = {**self._followers, place.task: follower}
            threading.Thread(target=self._follow, args=(follower,), daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    def pause(self, seconds: float = 0.2) -> None:
        self.changed.wait(seconds)
        self.changed.clear()

    def checkpoint(self, task: str) -> str | None:
        """What names the task's newest checkpoint, or None while the task is not heard."""
        follower = self._followers[task]
        is_heard = time.monotonic() - follower.last_heard() < DOUBTFUL_SECONDS / 2
        return follower.beat.checkpoint if follower.beat and is_heard else None

    def observe(
        self, steady_from: float = 0, steady_until: float | None = None
    ) -> list[TaskStatus]:
        """Silence counts against a host only in a stretch when we could have heard it."""
        now, followers = time.monotonic(), list(self._followers.values())
        since = max(steady_from, self._hosts.troubled_at)
        silences = [(steady_until or now) - max(since, each.last_heard()) for each in followers]
        # Pods on one dead node fall silent together: do not wait for each in turn.
        limit = DOUBTFUL_SECONDS if max(silences, default=0) > SILENT_SECONDS else SILENT_SECONDS
        tasks = []
        for follower, silence in zip(followers, silences, strict=True):
            if follower.failure:
                raise follower.failure
            place = follower.place
            loss = self._hosts.failure(place)
            if loss and silence > DOUBTFUL_SECONDS:
                loss = replace(loss, is_silent=True)
            elif silence > limit:
                cause = f"its pod {place.pod} on {place.node} has not answered for {silence:.0f} s"
                loss = Failure(cause, is_silent=True)
            tasks.append(TaskStatus(place.task, follower.beat, loss, now - follower.last_heard()))
        return tasks

    def show(self, tasks: Sequence[TaskStatus]) -> None:
        rows = tuple(TaskRow(t.task, t.pod, t.ip, t.state) for t in self.records(tasks))
        if rows != self._rows:
            self._rows = rows
            self._narrator(Tasks(rows))

    def records(self, tasks: Sequence[TaskStatus]) -> list[TaskRecord]:
        return [task_record(self._followers[seen.task].place, seen) for seen in tasks]

    def drain(self, given_up: Sequence[str] = ()) -> list[TaskStatus]:
        """Once the processes have ended, wait for the last bytes of their logs."""
        deadline = time.monotonic() + SILENT_SECONDS
        while True:
            tasks = self.observe()
            awaited = [
                seen
                for seen in tasks
                if not (seen.loss or seen.task in given_up)
                and (not seen.beat or seen.beat.state == "running")
            ]
            if not awaited or time.monotonic() > max(deadline, self.printed_at + DOUBTFUL_SECONDS):
                return tasks
            self.pause()

    def _follow(self, follower: Follower) -> None:
        place = follower.place
        log = self._open_log(place)
        offset = log.length if log else 0
        source = (place.task, place.uid, self.step)
        while not self._closed.is_set():
            try:
                with closing(self._hosts.follow(place, self.attempt, self.step, offset)) as stream:
                    for item in stream:
                        if self._closed.is_set():
                            return
                        follower.is_telling = True
                        if isinstance(item, bytes):
                            log = self._write(log, offset, item)
                            self._narrator.feed(place.task, source, offset, item)
                            offset += len(item)
                            self.printed_at = time.monotonic()
                        elif item.state != "running":
                            self._narrator.flush(place.task, source)
                        follower.heard_at, follower.is_telling = time.monotonic(), False
                        if isinstance(item, ProcessStatus):
                            self._note(follower, item)
            except Unreachable:
                pass  # the lease decides how long we wait for the API server
            except Exception as failure:
                follower.failure = failure
                return
            self._closed.wait(0.3)

    def _note(self, follower: Follower, beat: ProcessStatus) -> None:
        is_news = not follower.beat or follower.beat.state != beat.state
        follower.beat = beat
        if is_news:
            self.changed.set()

    def _open_log(self, place: TaskPod) -> LogCopy | None:
        try:
            return self._folder.open_log(place, self.step) if self._folder else None
        except OSError as error:
            self._give_up_log(error)
            return None

    def _write(self, log: LogCopy | None, offset: int, data: bytes) -> LogCopy | None:
        try:
            if log:
                log.write(offset, data)
            return log
        except OSError as error:
            self._give_up_log(error)
            return None

    def _give_up_log(self, error: OSError) -> None:
        if not self.log_failure:
            self.log_failure = error
            self._narrator(
                Notice(f"Cannot write the logs here: {error.strerror}. The pods keep them.")
            )


def task_record(place: TaskPod, seen: TaskStatus) -> TaskRecord:
    return TaskRecord(place.task, place.pod, place.ip, seen.exit_code, seen.state)
