"""Turns the bytes of the tasks' logs into events: each line once, and the progress in them."""

import re
import threading
import time
from collections import deque
from collections.abc import Hashable

from bootstrap.events import Listener, Output, Progress, printable

MAX_LINE_BYTES = 2**16
RATE_SECONDS = 5
STEP = re.compile(r"global step: (\d{1,18})")
LOSS = re.compile(r"\bloss\W{1,3}?(-?\d+(?:\.\d+)?(?:e[-+]?\d{1,2})?)", re.IGNORECASE)
WAITING = "waiting for response from worker"


class LogParser:
    """It remembers how much of each log it has told, so a stream that repeats does no harm."""

    def __init__(self, on_event: Listener) -> None:
        self.on_event, self._lock = on_event, threading.Lock()
        self._told: dict[Hashable, tuple[int, bytes]] = {}
        self._steps: deque[tuple[float, int]] = deque()
        self.total_steps: int | None = None
        self.waiting: set[str] = set()
        """Tasks that have said that they wait for a peer."""

    def feed(self, task: str, source: Hashable, offset: int, data: bytes) -> None:
        with self._lock:
            told, pending = self._told.get(source, (offset, b""))
            whole, newline, pending = (pending + data[max(0, told - offset) :]).rpartition(b"\n")
            if newline:
                self._tell(task, whole)
            if len(pending) > MAX_LINE_BYTES:
                self._tell(task, pending)
                pending = b""
            self._told[source] = (max(told, offset + len(data)), pending)

    def flush(self, task: str, source: Hashable) -> None:
        """A last line may lack its newline."""
        with self._lock:
            told, pending = self._told.get(source, (0, b""))
            if pending:
                self._told[source] = (told, b"")
                self._tell(task, pending)

    def start_afresh(self) -> None:
        with self._lock:
            self._steps.clear()
            self.waiting.clear()

    def _tell(self, task: str, data: bytes) -> None:
        text = as_shown(data.decode(errors="replace"))
        self.on_event(Output(task, tuple(text.split("\n"))))
        if WAITING in text:
            self.waiting.add(task)
        if (at := text.rfind("global step: ")) >= 0:
            line = text[text.rfind("\n", 0, at) + 1 :].partition("\n")[0]
            if point := parse_progress(line):
                self._progress(*point)

    def _progress(self, step: int, loss: float | None) -> None:
        now, steps = time.monotonic(), self._steps
        step = max(step, steps[-1][1]) if steps else step  # workers report out of turn
        if not steps or now - steps[-1][0] > 0.1:
            steps.append((now, step))
        while len(steps) > 2 and now - steps[0][0] > RATE_SECONDS:
            steps.popleft()
        span = now - steps[0][0]
        self.on_event(
            Progress(
                step, self.total_steps, loss, (step - steps[0][1]) / span if span > 0.3 else None
            )
        )


def as_shown(text: str) -> str:
    """What a terminal would be left showing: a progress bar redraws its line after a return."""
    if "\r" in text:
        text = "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in text.split("\n"))
    return printable(text)


def parse_progress(line: str) -> tuple[int, float | None] | None:
    step, loss = STEP.search(line), LOSS.search(line)
    return (int(step[1]), float(loss[1]) if loss else None) if step else None
