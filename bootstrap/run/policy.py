"""What to do about what is seen. Pure: the supervisor is a loop round `decide`."""

from collections.abc import Sequence
from dataclasses import dataclass

from bootstrap.hosts.protocol import Failure, ProcessStatus
from bootstrap.plan.names import TRAINING_ROLES, role_of
from bootstrap.plan.specs import Job
from bootstrap.results.record import RunState

KILL_SIGNALS = {129: "SIGHUP", 130: "SIGINT", 137: "SIGKILL", 143: "SIGTERM"}
SETTLE_SECONDS = 0.7


@dataclass(frozen=True)
class TaskStatus:
    task: str
    beat: ProcessStatus | None = None
    loss: Failure | None = None
    silent_for: float = 0

    @property
    def exit_code(self) -> int | None:
        return self.beat.exit_code if self.beat else None

    @property
    def ended_ago(self) -> float:
        return self.beat.ended_ago + self.silent_for if self.beat else 0

    @property
    def is_out_of_memory(self) -> bool:
        killed_inside = self.beat is not None and self.beat.state == "out-of-memory"
        return killed_inside or (self.loss is not None and self.loss.is_out_of_memory)

    @property
    def fault(self) -> str | None:
        """What was done to the task from outside."""
        if self.loss:
            return self.loss.cause
        if self.exit_code in KILL_SIGNALS:
            return f"its process was killed by {KILL_SIGNALS[self.exit_code]}"
        if self.beat and self.beat.state in ("gone", "stopped"):
            return "its process has vanished"
        return None

    @property
    def has_own_error(self) -> bool:
        return bool(self.exit_code) and self.exit_code not in KILL_SIGNALS

    @property
    def state(self) -> str:
        if self.is_out_of_memory:
            return "out of memory"
        if self.exit_code == 0:
            return "succeeded"
        if self.beat and self.beat.state == "stopped":
            return "stopped"
        return "failed" if self.has_own_error else "lost" if self.fault else "running"


@dataclass(frozen=True)
class Observed:
    tasks: Sequence[TaskStatus]
    restarts: int = 0
    elapsed: float = 0
    quiet_for: float = 0


@dataclass(frozen=True)
class Restart:
    cause: str


@dataclass(frozen=True)
class End:
    state: RunState
    message: str = ""
    remedy: str = ""
    culprit: str | None = None
    """The task whose last lines explain it."""
    at: str | None = None
    """When the tasks ended, if they did so by themselves. That may be long before it is seen."""


def decide(job: Job, observed: Observed) -> Restart | End | None:
    """None means wait."""
    tasks = observed.tasks
    if has_succeeded(job, tasks):
        return End("succeeded", message=outlasting(job, tasks))
    if starved := [seen.task for seen in tasks if seen.is_out_of_memory]:
        return out_of_memory(starved[0])
    # A loss outranks the errors that it causes in the other tasks.
    if lost := [seen for seen in tasks if seen.fault and is_needed(job, seen)]:
        cause = "; ".join(f"{seen.task}: {seen.fault}" for seen in lost)
        return restart_if_allowed(job, observed.restarts, f"Lost {cause}")
    if failed := [seen for seen in tasks if seen.has_own_error]:
        first = max(failed, key=lambda seen: seen.ended_ago)
        if is_settled(first, tasks):
            return after_error(job, observed.restarts, first)
    return over_time(job, observed)


def has_succeeded(job: Job, tasks: Sequence[TaskStatus]) -> bool:
    chief = next(seen for seen in tasks if seen.task == job.chief)
    if chief.exit_code != 0 or chief.loss:  # a lost chief takes the output with it
        return False
    trainers = [seen for seen in tasks if role_of(seen.task) in TRAINING_ROLES]
    deciders = [chief] if job.success == "chief" else trainers
    evaluators = [seen for seen in tasks if role_of(seen.task) == "evaluator"]
    finished_ago = min(seen.ended_ago for seen in deciders if seen.exit_code == 0)
    for seen in tasks:
        matters = seen in deciders or seen in evaluators or seen.ended_ago > finished_ago
        if matters and (seen.has_own_error or seen.is_out_of_memory):
            return False
    if job.success == "workers" and any(seen.exit_code != 0 for seen in deciders):
        return False
    awaited = [seen for seen in deciders + evaluators if seen.exit_code is None and not seen.fault]
    if any(seen.beat is None for seen in awaited):
        return False
    waited = finished_ago if job.success == "workers" else chief.ended_ago
    return not awaited or waited >= job.grace


def outlasting(job: Job, tasks: Sequence[TaskStatus]) -> str:
    others = [seen for seen in tasks if role_of(seen.task) != "ps"]
    running = ", ".join(seen.task for seen in others if seen.state == "running")
    lost = ", ".join(seen.task for seen in others if seen.state == "lost")
    news = [f"stopping {running}"] * bool(running) + [f"not restarting {lost}"] * bool(lost)
    return f"{job.chief} has succeeded: {', and '.join(news)}." if news else ""


def is_needed(job: Job, seen: TaskStatus) -> bool:
    return seen.exit_code != 0 or seen.task == job.chief


def is_settled(error: TaskStatus, tasks: Sequence[TaskStatus]) -> bool:
    """Has every peer been heard since? Until then the error may be a loss that is not yet seen."""
    peers = [seen for seen in tasks if seen.exit_code is None]
    return all(seen.beat and seen.silent_for < error.ended_ago - SETTLE_SECONDS for seen in peers)


def after_error(job: Job, restarts: int, seen: TaskStatus) -> Restart | End:
    message = f"{seen.task} failed with exit code {seen.exit_code}"
    retry = job.programs[role_of(seen.task)].retry
    is_retried = retry == "errors" or (retry == "signals" and (seen.exit_code or 0) >= 128)
    if is_retried and restarts < job.max_restarts:
        return Restart(message)
    return End("failed", message + f", after {restarts} restarts" * is_retried + ".", "", seen.task)


def restart_if_allowed(job: Job, restarts: int, cause: str) -> Restart | End:
    if restarts < job.max_restarts:
        return Restart(cause)
    return End(
        "failed",
        f"{cause}. The run has had the {job.max_restarts} restarts that it may.",
        "Go on with `bootstrap up --resume last`, and allow more with --max-restarts.",
    )


def out_of_memory(task: str) -> End:
    flag = "--ps-memory" if role_of(task) == "ps" else "--memory"
    return End(
        "failed",
        f"{task} ran out of memory and was killed.",
        f"Raise its limit with {flag}, or use a smaller batch or model.",
        culprit=task,
    )


def over_time(job: Job, observed: Observed) -> End | None:
    if job.deadline and observed.elapsed > job.deadline:
        return End(
            "failed",
            f"The run passed its deadline of {job.deadline:g} s.",
            "Go on with `bootstrap up --resume last`, and a longer --deadline.",
        )
    if job.stall_timeout and observed.quiet_for > job.stall_timeout:
        return End(
            "failed",
            f"The run has stalled: no task has printed anything for {job.stall_timeout:g} s.",
            "If the trainer is only quiet, raise --stall-timeout.",
            culprit=job.chief,
        )
    return None
