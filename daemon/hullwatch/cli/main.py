"""The `hullwatch` command. Each command imports what it needs when it runs, so that `--help` is quick."""

import gc
import os
import sys
from io import TextIOWrapper
from typing import Annotated

import typer

from hullwatch.cli import (
    backup,
    classes,
    classify,
    console,
    deciding,
    demo,
    evaluate,
    hunt,
    incidents,
    labels,
    models,
    pipelines,
    queue,
    ranking,
    replay,
    rules,
    run,
    search,
    status,
    train,
)
from hullwatch.cli import labelling as label
from hullwatch.cli.terminal import start_logging
from hullwatch.errors import HullwatchError, explained
from hullwatch.text import printable

app = typer.Typer(no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
for command in (
    hunt.hunt,
    demo.demo,
    run.run,
    status.status,
    incidents.incidents,
    search.search,
    deciding.confirm,
    deciding.dismiss,
    deciding.undo,
    deciding.decisions,
    train.train,
    classify.classify,
    evaluate.evaluate,
    replay.replay,
    label.label,
    queue.queue,
    console.console,
    backup.backup,
    backup.restore,
    pipelines.check,
    pipelines.init,
    demo.simulate,
):
    app.command()(command)
app.add_typer(rules.app, name="rules")
app.add_typer(ranking.app, name="ranking")
app.add_typer(classes.app, name="classes")
app.add_typer(models.app, name="models")
app.add_typer(labels.app, name="labels")


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"hullwatch {version('hullwatch')}")
        raise typer.Exit


@app.callback()
def hullwatch(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """A network intrusion detector that keeps learning.

    \b
    Examples:
      hullwatch hunt zeek /opt/zeek/logs/2027-01-01
      hullwatch demo
      hullwatch run zeek --follow conn.log
      hullwatch run zeek --brokers localhost:9092 --topic zeek
    """
    start_logging("text")


def main() -> None:
    # Imports and batches make many objects and few cycles, and the readers' threads need the interpreter only briefly.
    gc.set_threshold(100_000, 10, 10)
    sys.setswitchinterval(0.001)
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # The locale may lack a letter of a name.
    try:
        with explained("hullwatch"):
            app(prog_name="hullwatch")
    except HullwatchError as error:
        sys.exit(printable(str(error)))
    except BrokenPipeError:
        os._exit(1)
    finally:
        gc.freeze()  # Spares the exit a collection of all that was imported.
