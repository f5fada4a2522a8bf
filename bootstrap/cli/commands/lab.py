"""`lab` and its subcommands, which only an instructor uses."""

import os
from collections.abc import Callable, Sequence
from dataclasses import asdict, astuple
from typing import Any

import click

from bootstrap.cli.options import command
from bootstrap.cli.terminal import Terminal, begin
from bootstrap.errors import InputError
from bootstrap.tools import lab as classroom
from bootstrap.tools.lab.objects import USUAL_ALLOWANCE as USUAL

SETTINGS = ["context", "kubeconfig", "json"]
Function = Callable[..., Any]


def students_options(function: Function) -> Function:
    roster = click.option(
        "--roster", type=click.Path(), metavar="FILE", help="A name on each line."
    )
    return click.argument("names", nargs=-1, metavar="[NAME]...")(roster(function))


def kubeconfig_options(function: Function) -> Function:
    for name, default, metavar, text in (
        ("--expires", "7d", "TIME", "How long the kubeconfigs work [7d]."),
        ("--server", None, "URL", "The API server's address, as the students reach it."),
        ("--out", "kubeconfigs", "DIR", "Where the kubeconfigs go [./kubeconfigs]."),
    ):
        function = click.option(name, default=default, metavar=metavar, help=text)(function)
    return function


def students_in(flags: dict[str, Any]) -> list[str]:
    roster = flags.pop("roster")
    for name in flags["names"]:
        if os.path.isfile(name):
            raise InputError(f"{name} is a file.", f"For the names in it, give --roster {name}.")
    return [*flags.pop("names"), *(classroom.read_roster(roster) if roster else ())]


def show_seats(terminal: Terminal, seats: Sequence[classroom.Seat]) -> None:
    terminal.table(("STUDENT", "NAMESPACE", "KUBECONFIG", "EXPIRES"), map(astuple, seats))
    terminal.say("Give each student their own file. They set the variable KUBECONFIG to its path.")
    terminal.result({"students": list(map(asdict, seats))})


@command(SETTINGS)
@students_options
@kubeconfig_options
@click.option("--cpu", metavar="CORES", help=f"The quota for each student [{USUAL.cpu}].")
@click.option("--memory", metavar="SIZE", help=f"The quota for each student [{USUAL.memory}].")
@click.option("--gpus", type=int, metavar="N", help=f"The quota for each student [{USUAL.gpus}].")
def create(out: str, server: str | None, expires: str, **flags: Any) -> None:
    """Make an isolated namespace and a kubeconfig for each student.

    \b
    Example:
      bootstrap lab create --roster class.txt --server https://lab.example.org:6443
    """
    students = students_in(flags)
    allowance = classroom.Allowance(flags.pop("cpu"), flags.pop("memory"), flags.pop("gpus"))
    settings, terminal = begin(flags)
    seats = classroom.create(
        settings,
        students,
        terminal.plain,
        out=out,
        server=server,
        expires=expires,
        allowance=allowance,
    )
    show_seats(terminal, seats)


@command(SETTINGS)
@students_options
@kubeconfig_options
def renew(out: str, server: str | None, expires: str, **flags: Any) -> None:
    """Write new kubeconfigs for these students, or for all.

    \b
    Example:
      bootstrap lab renew student-1 --expires 30d
    """
    students = students_in(flags)
    settings, terminal = begin(flags)
    seats = classroom.renew(
        settings, students, terminal.plain, out=out, server=server, expires=expires
    )
    show_seats(terminal, seats)


@command(SETTINGS)
def status(**flags: Any) -> None:
    """Show every student's cluster and run.

    \b
    Example:
      bootstrap lab status
    """
    settings, terminal = begin(flags)
    standings = classroom.status(settings)
    rows: list[Sequence[object]] = []
    for each in standings:
        for run in each.clusters:
            accuracy = run.metrics.get("test_accuracy")
            shown = f"{accuracy:.2%}" if isinstance(accuracy, float) else ""
            rows.append((each.student, run.name, len(run.tasks), run.id, run.state, shown))
        if not each.clusters:
            rows.append((each.student, "", 0, "", each.problem or "no cluster", ""))
    if rows:
        terminal.table(("STUDENT", "CLUSTER", "TASKS", "RUN", "STATE", "ACCURACY"), rows)
    else:
        terminal.say("There are no students. `bootstrap lab create` adds them.")
    terminal.result({"students": list(map(asdict, standings))})


@command(SETTINGS)
@students_options
@click.option("--all", "everyone", is_flag=True, help="Every student.")
def delete(everyone: bool, **flags: Any) -> None:
    """Delete students' namespaces, with everything in them, and revoke their kubeconfigs.

    \b
    Example:
      bootstrap lab delete --all
    """
    students = students_in(flags)
    if bool(students) == everyone:
        raise InputError("Say whose namespaces to delete.", "Give names, --roster or --all.")
    settings, terminal = begin(flags)
    students = students or classroom.students(settings)
    deleted = classroom.delete(settings, students, terminal.plain) if students else []
    terminal.say(f"Deleted the namespaces of: {', '.join(deleted) or 'nobody'}.")
    terminal.result({"deleted": deleted})


@click.group(commands=[create, renew, status, delete], invoke_without_command=True)
@click.pass_context
def lab(context: click.Context) -> None:
    """Give each student of a class a namespace. Needs a cluster administrator's rights.

    \b
    Example:
      bootstrap lab create student-1 student-2
    """
    if not context.invoked_subcommand:
        click.echo(context.get_help())
