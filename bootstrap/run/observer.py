"""Joins what the pods report with what Kubernetes says, and judges who is silent."""

from dataclasses import dataclass, replace
from typing import Protocol

from bootstrap import timeouts
from bootstrap.hosts.protocol import Failure, Hosts, ProcessStatus, TaskPod
from bootstrap.plan.specs import Job
from bootstrap.run.observation import Observation, TaskStatus
from bootstrap.run.state import RunStatus


@dataclass
class Stream:
    """What has come from one pod. A log line is a sign of life too, but is no report."""

    heard_at: float
    report: tuple[ProcessStatus, float] | None = None
    """The last one, and when it came."""


class Streams(Protocol):
    """The connections to the pods: threads in real life, and a table in the simulation."""

    printed_at: float
    blocked: str

    def follow(self, pods: tuple[TaskPod, ...], attempt: int, stage: str) -> None:
        """Follow these in place of the earlier ones."""

    def get(self, task: str) -> Stream: ...


class Observer:
    """Makes the `Observation`. It changes nothing, so any number may watch one run."""

    def __init__(self, job: Job, hosts: Hosts, streams: Streams) -> None:
        self._job, self._hosts, self._streams = job, hosts, streams
        self._followed: object = None
        self._position: object = None
        self._news: object = None
        self._position_at = self._news_at = 0.0

    def snapshot(
        self, status: RunStatus, now: float, online: tuple[float, float] | None = None
    ) -> Observation:
        """Silence counts against a pod only in `online`, a stretch when we could have heard it."""
        online_from, online_until = online or (0, now)
        pods = self._follow(status)
        if (position := (status.phase, status.attempt, status.stage)) != self._position:
            self._position, self._position_at = position, now
        since = max(online_from, self._hosts.troubled_at)
        streams = [self._streams.get(pod.task) for pod in pods]
        silences = [online_until - max(since, stream.heard_at) for stream in streams]
        limit = self._job.silence_timeout
        if max(silences, default=0) > limit:
            limit /= 3  # pods on one dead node fall silent together: do not wait for each in turn
        tasks = [
            self._task_status(pod, stream, silence, limit, now)
            for pod, stream, silence in zip(pods, streams, silences, strict=True)
        ]

        troubles = [(t.has_ended, t.failure and t.failure.kind) for t in tasks]
        if (news := (troubles, status.stop_requested)) != self._news:
            self._news_at = now if self._news else 0
            self._news = news
        max_age = now - max(self._news_at, online_from - timeouts.OFFLINE)
        return Observation(
            tasks,
            is_complete=all(is_accounted_for(each, max_age) for each in tasks),
            quiet_for=online_until - max(since, self._streams.printed_at),
            waited=now - self._position_at,
            blocked=self._streams.blocked,
        )

    def _follow(self, status: RunStatus) -> tuple[TaskPod, ...]:
        is_starting = status.phase == "preparing" and not status.is_action_done
        if is_starting or status.phase in ("deleting", "done"):
            return ()
        pods = status.pods_of_stage(self._job)
        if (followed := (status.attempt, status.stage)) != self._followed:
            self._followed, self._news = followed, None
            self._streams.follow(pods, status.attempt, status.stage)
        return pods

    def _task_status(
        self, pod: TaskPod, stream: Stream, silence: float, limit: float, now: float
    ) -> TaskStatus:
        process, reported_at = stream.report or (None, now)
        failure = self._hosts.failure(pod)
        if failure and failure.kind == "restarting":
            limit = max(limit, timeouts.CONTAINER_RESTART)
        if silence > limit and not (failure and failure.kind == "gone"):
            cause = f"its pod {pod.name} on {pod.node} has not answered for {silence:.0f} s"
            failure = replace(failure or Failure(cause), kind="silent")
        return TaskStatus(pod, process, failure, now - reported_at)


def is_accounted_for(task: TaskStatus, max_age: float) -> bool:
    if task.failure and task.failure.kind in ("gone", "silent"):
        return True
    if task.failure and task.failure.kind == "restarting":
        return False  # its files will tell whether the task had ended before
    return task.has_ended or (task.process is not None and task.report_age <= max_age)
