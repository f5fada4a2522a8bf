"""Lets `python -m bootstrap` work where the command is not on the PATH."""

from bootstrap.cli.main import main

main()
