"""Pictures of runs. matplotlib and TensorBoard are extras, so they are imported only here."""

import contextlib
import importlib.util
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bootstrap.errors import InputError
from bootstrap.results.log_parser import parse_progress
from bootstrap.results.record import Record

if TYPE_CHECKING:
    from bootstrap.tools.bench import Measurement

FORMATS = (".png", ".svg", ".pdf")


def check_plot(file: str | Path) -> None:
    path = Path(file)
    if not all(map(importlib.util.find_spec, ("matplotlib", "tensorboard"))):
        raise InputError(
            "Plots need matplotlib and TensorBoard.", 'In the checkout, run: pip install ".[plots]"'
        )
    if path.suffix.lower() not in FORMATS or not path.parent.is_dir() or path.is_dir():
        raise InputError(
            f"Cannot draw to {file}.", "Name a .png, .svg or .pdf file in a folder that exists."
        )


@contextlib.contextmanager
def axes_for(file: str | Path, **labels: str) -> Iterator[Any]:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    with rc_context({"text.parse_math": False, "axes.grid": True, "grid.alpha": 0.3}):
        figure = Figure(figsize=(8, 4.5), layout="constrained")
        yield figure.add_subplot(**labels)
        figure.savefig(file, dpi=120)


def plot_runs(records: Sequence[Record], file: str | Path) -> None:
    """Draw each run's loss against the global step."""
    check_plot(file)
    curves = [(record, curve) for record in records if (curve := learning_curve(record))]
    if not curves:
        raise InputError(
            "None of these runs has a learning curve.",
            "Make the trainer write a `loss` summary, or print its loss with `global step: N`.",
        )
    with axes_for(file, xlabel="global step", ylabel="training loss") as axes:
        lines = [axes.plot(*zip(*curve, strict=True), marker=".")[0] for _, curve in curves]
        axes.legend(lines, [record.label or record.id for record, _ in curves])


def learning_curve(record: Record) -> list[tuple[int, float]]:
    folder = Path(record.dir)
    points = dict(summarised_losses(folder / "output")) or dict(printed_losses(folder / "logs"))
    return sorted(points.items())


def summarised_losses(output: Path) -> Iterator[tuple[int, float]]:
    from tensorboard.backend.event_processing.event_file_loader import EventFileLoader
    from tensorboard.util.tensor_util import make_ndarray

    for path in sorted(output.glob("*tfevents*")) or sorted(output.glob("train/*tfevents*")):
        for event in EventFileLoader(str(path)).Load():
            for value in event.summary.value:
                if value.tag in ("loss", "epoch_loss") and make_ndarray(value.tensor).size == 1:
                    yield event.step, make_ndarray(value.tensor).item()


def printed_losses(logs: Path) -> Iterator[tuple[int, float]]:
    for path in sorted(logs.glob("*.log")):
        with path.open(encoding="utf-8", errors="replace") as log:
            for step, loss in filter(None, map(parse_progress, log)):
                if loss is not None:
                    yield step, loss


def plot_bench(measurements: Sequence["Measurement"], file: str | Path) -> None:
    """Draw the images per second at each size, beside perfect scaling."""
    check_plot(file)
    sizes, first = [each.workers for each in measurements], measurements[0]
    with axes_for(file, xlabel="workers", ylabel="images/s") as axes:
        axes.plot(sizes, [each.images_per_second for each in measurements], "o-", label="measured")
        perfect = [first.images_per_second * size / first.workers for size in sizes]
        axes.plot(sizes, perfect, "--", color="grey", label="perfect scaling")
        axes.set(xticks=sizes, ylim=(0, None))
        axes.legend()
