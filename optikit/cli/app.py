"""The commands, and how the program ends."""

import io
import logging
import sys
from typing import Annotated

import typer

from optikit import __version__
from optikit.cli import (
    cache,
    controller,
    data,
    deploy,
    evaluate,
    intent,
    predict,
    report,
    run,
    schedule,
    strategy,
    workspace,
)
from optikit.cli.terminal import say
from optikit.core.errors import NoResultError, OptikitError

app = typer.Typer(
    add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
)
app.command("run")(run.run)
app.command("eval")(evaluate.evaluate)
app.command("report")(report.report)
app.command("export")(report.export)
app.command("predict")(predict.predict)
app.command("profile")(deploy.profile)
app.command("compare")(deploy.compare)
app.command("schedule")(schedule.schedule)
app.command("controller")(controller.controller)
app.command("data")(data.data)
app.command("init")(workspace.init)
app.command("list")(workspace.list_built_in)
app.command("cache")(cache.cache)
app.add_typer(strategy.app, name="strategy")
app.command("intent")(intent.intent)
app.command("align")(intent.align)


@app.callback(invoke_without_command=True)
def _program(version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False) -> None:
    """Find the federated-learning configuration with the best loss for its time."""
    if version:
        say(f"optikit {__version__}")
        raise typer.Exit


class _Notes(logging.Handler):
    """Says each thing once, however many runs have it to say."""

    def __init__(self) -> None:
        super().__init__()
        self._said: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if (message := record.getMessage()) not in self._said:
            self._said.add(message)
            say(f"note: {message}", stderr=True, style="yellow")


def main(arguments: list[str] | None = None) -> None:
    """Exit with 0, with 1 if nothing succeeded, or with 2 after a mistake in the input."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name must not crash a terminal that cannot show it
        sys.stdout.reconfigure(errors="backslashreplace")
    logger, notes = logging.getLogger("optikit"), _Notes()
    logger.addHandler(notes)
    try:
        app(arguments, prog_name="optikit")
    except OptikitError as error:
        say(f"error: {error}", stderr=True, style="red")
        sys.exit(1 if isinstance(error, NoResultError) else 2)
    finally:
        logger.removeHandler(notes)
