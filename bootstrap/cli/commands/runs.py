"""`runs`: the table that compares run folders."""

from typing import Any

import click

import bootstrap
from bootstrap.cli.options import command
from bootstrap.cli.terminal import begin
from bootstrap.tools.runs import differences


@command(["runs_dir", "json"])
@click.argument("only", nargs=-1, metavar="[RUN]...")
@click.option("--plot", type=click.Path(), metavar="FILE", help="Draw their learning curves.")
def runs(only: tuple[str, ...], plot: str | None, **flags: Any) -> None:
    """List the runs, with the settings in which they differ. RUN is an id, a label or `last`.

    \b
    Example:
      bootstrap runs async sync --plot curves.png
    """
    settings, terminal = begin(flags)
    records = bootstrap.runs(settings, terminal.plain, only=only)
    if plot:
        bootstrap.plot_runs(records, plot)
    pairs = list(zip(records, differences(records), strict=True))
    rows = [
        (
            record.id,
            record.label,
            record.state,
            figure(record.metrics.get("test_accuracy"), "{:.2%}"),
            figure(record.metrics.get("steps_per_second"), "{:.1f}"),
            figure(record.ended and record.seconds, "{:.1f} s"),
            record.restarts,
            differing,
        )
        for record, differing in pairs
    ]
    if rows:
        heads = ("RUN", "LABEL", "STATE", "ACCURACY", "STEPS/S", "TIME", "RESTARTS", "DIFFERS IN")
        terminal.table(heads, rows)
    else:
        terminal.say(f"There are no runs in {settings.runs_dir}. `bootstrap up` makes one.")
    if plot:
        terminal.say(f"Drew {plot}")
    extended = [each.to_json() | {"seconds": each.seconds, "differs": text} for each, text in pairs]
    terminal.result({"runs": extended})


def figure(value: object, form: str) -> str:
    return form.format(value) if isinstance(value, int | float) else ""
