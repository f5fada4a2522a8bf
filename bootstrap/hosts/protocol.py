"""All that a supervisor may ask of the place where tasks run."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol

from bootstrap.errors import ClusterError
from bootstrap.plan.launch import Folders, Launch
from bootstrap.plan.payload.files import Payload

TASK = "task"
"""The stage that trains. Those before it (requirements, gpu-check, prepare) run the same way."""

State = Literal["running", "exited", "out-of-memory", "stopped", "gone"]


@dataclass(frozen=True)
class TaskPod:
    """A task's pod, as it was when the attempt began."""

    task: str
    pod: str
    ip: str
    port: int
    uid: str = ""
    node: str = ""
    restarts: int = 0

    @property
    def address(self) -> str:
        return f"[{self.ip}]:{self.port}" if ":" in self.ip else f"{self.ip}:{self.port}"


@dataclass(frozen=True)
class ProcessStatus:
    """A sign of life from a host, with the state of its process."""

    state: State
    exit_code: int | None = None
    ended_ago: float = 0
    checkpoint: str = ""
    """Changes whenever TensorFlow has saved one."""


@dataclass(frozen=True)
class Failure:
    cause: str
    is_out_of_memory: bool = False
    is_silent: bool = False
    """The pod did not answer, so its processes may live on."""


class HostLost(ClusterError):
    def __init__(self, place: TaskPod, cause: str) -> None:
        super().__init__(f"{place.task}: {cause}", "`bootstrap status` shows how the pods are.")
        self.place = place


class Hosts(Protocol):
    """The hosts of one run."""

    folders: Folders

    @property
    def troubled_at(self) -> float:
        """When the way to all hosts last failed, which no single one is to blame for."""

    def deploy(self) -> None:
        """Make the hosts exist, for the first attempt."""

    def gather(
        self, payload: Payload, is_recovery: bool, check: Callable[[], None]
    ) -> list[TaskPod]:
        """Wait until every task has a host with the payload. `check` raises to end the wait."""

    def borrow_payload(self, digest: str, survivors: Sequence[TaskPod]) -> Payload | None:
        """Copy the run's code and data from a host that still has them."""

    def start(self, place: TaskPod, attempt: int, stage: str, launch: Launch) -> None: ...

    def follow(
        self, place: TaskPod, attempt: int, stage: str, offset: int
    ) -> Generator[bytes | ProcessStatus, None, None]:
        """The log from `offset`, between beats. A last process comes only after the last byte."""

    def is_listening(self, place: TaskPod) -> bool: ...

    def reach(self, place: TaskPod, addresses: Sequence[str]) -> dict[str, str]:
        """Whether each address is `open`, `refused` or `blocked`, seen from there."""

    def failure(self, place: TaskPod) -> Failure | None:
        """What is known against a host without asking it."""

    def discard(self, place: TaskPod) -> None:
        """Give up on a silent host, so that another replaces it."""

    def stop(self, place: TaskPod, attempt: int) -> None: ...

    def seed(self, place: TaskPod, output: Path) -> bool:
        """Fill an empty TRAIN_DIR from `output`. Is there now anything to go on from?"""

    def collect(self, place: TaskPod, output: Path, is_final: bool) -> None:
        """Make `output` like TRAIN_DIR, as far as that is whole."""

    def hurry(self) -> None:
        """The user is waiting to leave: stop being patient with the API server."""

    def withdraw(self) -> None:
        """Remove the hosts, after a start that has failed."""

    def close(self) -> None: ...
