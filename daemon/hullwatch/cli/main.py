"""The `hullwatch` command. A command is imported only if it is named, and imports what it needs only when it runs."""

import gc
import os
import sys
from importlib import import_module
from io import TextIOWrapper

from click import version_option

from hullwatch.cli.parsing import Commands
from hullwatch.cli.terminal import start_logging
from hullwatch.errors import HullwatchError, explained
from hullwatch.text import printable

COMMANDS = (
    *("hunt", "demo", "run", "status", "incidents", "search", "confirm", "dismiss", "undo", "decisions", "train"),
    *("classify", "evaluate", "replay", "label", "queue", "console", "backup", "restore", "check", "init", "simulate"),
)
GROUPS = ("rules", "ranking", "classes", "models", "labels")
MODULES = {
    **dict.fromkeys(("confirm", "dismiss", "undo", "decisions"), "deciding"),
    **dict.fromkeys(("check", "init"), "pipelines"),
    "label": "labelling",
    "restore": "backup",
    "simulate": "demo",
}
"""Of the commands that have no module of their own name."""
HELP = """A network intrusion detector that keeps learning.

\b
Examples:
  hullwatch hunt zeek /opt/zeek/logs/2027-01-01
  hullwatch demo
  hullwatch run zeek --follow conn.log
  hullwatch run zeek --brokers localhost:9092 --topic zeek
"""


def application(first_argument: str = "") -> Commands:
    """With only the command that the argument names, or else with all."""
    app = Commands("hullwatch", help=HELP, callback=lambda: start_logging("text"))
    version_option(package_name="hullwatch", message="hullwatch %(version)s", help="Print the version.")(app)
    for name in [first_argument] if first_argument in COMMANDS + GROUPS else COMMANDS + GROUPS:
        module = import_module(f"hullwatch.cli.{MODULES.get(name, name)}")
        if name in GROUPS:
            app.add_command(module.app, name)
        else:
            app.register(getattr(module, name))
    return app


def __getattr__(name: str) -> Commands:
    """`app` has all the commands."""
    if name != "app":
        raise AttributeError(name)
    return application()


def _run(command: str) -> None:
    try:
        application(command)(prog_name="hullwatch")
    except SystemExit as done:
        if command in ("hunt", "classify") and isinstance(done.code, int):
            # They have closed all that they opened, and taking the interpreter apart would add 50 ms.
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(done.code)
        raise


def main() -> None:
    # Imports and batches make many objects and few cycles, and the readers' threads need the interpreter only briefly.
    gc.set_threshold(100_000, 10, 10)
    sys.setswitchinterval(0.001)
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # The locale may lack a letter of a name.
    try:
        with explained("hullwatch"):
            _run("".join(sys.argv[1:2]))
    except HullwatchError as error:
        sys.exit(printable(str(error)))
    except BrokenPipeError:
        os._exit(1)
    finally:
        gc.freeze()  # Spares the exit a collection of all that was imported.
