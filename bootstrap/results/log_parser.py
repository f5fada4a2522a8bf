"""Turns the bytes of the tasks' logs into events: each line once, and the progress in them."""

import re
import threading
import time
from collections import deque
from collections.abc import Hashable
from dataclasses import dataclass

from bootstrap.events import Listener, Output, Progress, printable

MAX_LINE_BYTES = 2**16
RATE_SECONDS = 5
BAR_SECONDS = 2
STEP = re.compile(r"global step: (\d{1,18})")
LOSS = re.compile(r"\bloss\W{1,3}?(-?\d+(?:\.\d+)?(?:e[-+]?\d{1,2})?)", re.IGNORECASE)
WAITING = "waiting for response from worker"


@dataclass
class Position:
    """How far one log has been read, and what has been shown of its unfinished line."""

    offset: int
    pending: bytes = b""
    bar: str | None = None
    bar_due_at: float = 0


class LogParser:
    """It remembers how much of each log it has told, so a stream that repeats does no harm."""

    def __init__(self, on_event: Listener) -> None:
        self.on_event, self._lock = on_event, threading.Lock()
        self._logs: dict[Hashable, Position] = {}
        self._steps: deque[tuple[float, int]] = deque()
        self.total_steps: int | None = None
        self.waiting: set[str] = set()
        """Tasks that have said that they wait for a peer."""

    def feed(self, task: str, source: Hashable, offset: int, data: bytes) -> None:
        """With no data, it only lets a progress bar's latest state be shown."""
        with self._lock:
            log = self._logs.setdefault(source, Position(offset))
            text = log.pending + data[max(0, log.offset - offset) :]
            whole, newline, log.pending = text.rpartition(b"\n")
            log.offset = max(log.offset, offset + len(data))
            if newline:
                self._tell_lines(task, log, whole)
            if (at := log.pending.rstrip(b"\r").rfind(b"\r")) >= 0:
                log.pending = log.pending[at:]  # a progress bar has drawn over the rest
                self._tell_bar(task, log)
            if len(log.pending) > MAX_LINE_BYTES:
                self._flush(task, log)

    def flush(self, task: str, source: Hashable) -> None:
        """A last line may lack its newline."""
        with self._lock:
            if source in self._logs:
                self._flush(task, self._logs[source])

    def start_afresh(self) -> None:
        with self._lock:
            self._steps.clear()
            self.waiting.clear()

    def _flush(self, task: str, log: Position) -> None:
        if log.pending:
            self._tell_lines(task, log, log.pending)
            log.pending = b""

    def _tell_lines(self, task: str, log: Position, data: bytes) -> None:
        lines = as_shown(data.decode(errors="replace")).split("\n")
        if lines[0] == log.bar:
            del lines[0]
        log.bar = None
        if lines:
            self._tell(task, "\n".join(lines))

    def _tell_bar(self, task: str, log: Position) -> None:
        bar = as_shown(log.pending.decode(errors="replace"))
        if bar.strip() and bar != log.bar and time.monotonic() >= log.bar_due_at:
            log.bar, log.bar_due_at = bar, time.monotonic() + BAR_SECONDS
            self._tell(task, bar)

    def _tell(self, task: str, text: str) -> None:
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
