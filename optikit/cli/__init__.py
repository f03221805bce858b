"""The `optikit` command: a thin shell. Results go to standard output, progress to standard error."""

from optikit.cli.app import main

__all__ = ["main"]
