"""`completion`, which hands over click's script for the user's shell."""

import click
from click.shell_completion import get_completion_class

from bootstrap.cli.options import command


@command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"], case_sensitive=False))
def completion(shell: str) -> None:
    """Print the script that makes the Tab key complete commands and options.

    \b
    Examples:
      eval "$(bootstrap completion bash)"      in ~/.bashrc; the same for zsh
      bootstrap completion fish | source
    """
    root = click.get_current_context().find_root().command
    if kind := get_completion_class(shell):
        click.echo(kind(root, {}, "bootstrap", "_BOOTSTRAP_COMPLETE").source())
