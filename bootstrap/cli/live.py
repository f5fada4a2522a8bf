"""Events on a terminal: lines scroll by, above a phase, a table of tasks and a progress bar."""

import contextlib
import time
from collections.abc import Iterator
from typing import TextIO

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from bootstrap.cli.plain import explanation_lines, phase_text
from bootstrap.events import (
    Event,
    Explanation,
    Notice,
    Output,
    Phase,
    Progress,
    TaskRow,
    Tasks,
    Transfer,
    is_noise,
    printable,
)

MAX_ROWS = 12
MAX_BURST = 200  # drawing is slow, and nobody reads a flood
STATE_STYLES = {"running": "cyan", "succeeded": "green", "ready": "dim", "stopped": "dim"}


class LiveView:
    """A listener that keeps the latest state, so that rich can redraw it in place."""

    def __init__(self, console: Console, explain: bool) -> None:
        self._console, self._explain = console, explain
        self._phase: Phase | None = None
        self._phase_began = time.monotonic()
        self._spinner = Spinner("line" if console.options.ascii_only else "dots", style="cyan")
        self._rows: tuple[TaskRow, ...] = ()
        self._progress: Progress | Transfer | None = None

    @classmethod
    @contextlib.contextmanager
    def on(cls, stream: TextIO, explain: bool) -> Iterator["LiveView | None"]:
        """None for a terminal that cannot move its cursor."""
        console = Console(file=stream, highlight=False, markup=False, emoji=False)
        if console.is_dumb_terminal:
            yield None
            return
        view = cls(console, explain)
        try:
            with Live(view, console=console, transient=True, refresh_per_second=8):
                yield view
            view._tick_off()
        finally:
            console.print(Group(*view._panels()), end="")

    def __call__(self, event: Event) -> None:
        match event:
            case Phase():
                if not self._phase or self._phase.name != event.name:
                    self._tick_off()
                self._phase = event
            case Notice(text):
                self._print(Text(printable(text), "yellow"))
            case Explanation() if self._explain:
                why, *commands = map(printable, explanation_lines(event))
                self._print(Text.assemble((f"{why}\n", "magenta"), ("\n".join(commands), "bold")))
            case Output(task, lines):
                self._print_lines(task, [line for line in lines if not is_noise(line)])
            case Tasks(rows):
                self._rows = rows
            case Transfer(_, done, total):
                self._progress = None if done == total else event
            case Progress():
                self._progress = event

    def __rich__(self) -> RenderableType:
        self._spinner.update(text=Text(printable(phase_text(self._phase or Phase("Checking")))))
        return Group(self._spinner, *self._panels())

    def _tick_off(self) -> None:
        if self._phase:
            mark = "+" if self._console.options.ascii_only else "✓"
            took = f" {time.monotonic() - self._phase_began:.1f} s"
            self._print(Text.assemble((f"{mark} ", "green"), self._phase.name, (took, "dim")))
        self._phase, self._phase_began = None, time.monotonic()

    def _print_lines(self, task: str, lines: list[str]) -> None:
        if len(lines) > MAX_BURST:
            lines = [f"({len(lines) - MAX_BURST} lines are only in the log)", *lines[-MAX_BURST:]]
        if lines:
            labelled = (Text.assemble((f"[{task}] ", "dim"), line) for line in lines)
            self._print(Text("\n").join(labelled))

    def _print(self, text: Text) -> None:
        with contextlib.suppress(OSError):  # a closed terminal must not end the run's clean-up
            self._console.print(text, soft_wrap=True)

    def _panels(self) -> Iterator[RenderableType]:
        if self._rows:
            yield task_table(self._rows)
        if progress := self._progress:
            yield progress_line(progress)


def task_table(rows: tuple[TaskRow, ...]) -> Table:
    table = Table("TASK", "POD", "IP", "STATE", box=None)
    in_trouble_first = sorted(rows, key=lambda row: row.state in STATE_STYLES)
    for row in rows if len(rows) <= MAX_ROWS else in_trouble_first[:MAX_ROWS]:
        table.add_row(
            row.task, row.pod, row.ip, Text(row.state, STATE_STYLES.get(row.state, "red"))
        )
    if len(rows) > MAX_ROWS:
        table.add_row(f"and {len(rows) - MAX_ROWS} more")
    return table


def progress_line(progress: Progress | Transfer) -> Table:
    total: int | None
    if isinstance(progress, Transfer):
        done, total = progress.done, progress.total
        facts = [progress.name, f"{done / 1e6:.1f} MB"]
    else:
        done, total = progress.step, progress.total
        facts = [f"step {done}" + (f"/{total}" if total else "")]
        if progress.loss is not None:
            facts.append(f"loss {progress.loss:.4f}")
        if progress.steps_per_second:
            facts.append(f"{progress.steps_per_second:.1f} steps/s")
    line = Table.grid(padding=(0, 1), pad_edge=True)
    line.add_row(ProgressBar(total or None, done, width=30), "  ".join(facts))
    return line
