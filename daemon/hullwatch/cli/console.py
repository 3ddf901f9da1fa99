"""`hullwatch console`."""

import os
from contextlib import AbstractContextManager
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from hullwatch.cli.options import Brokers, PipelineName, Settings, StateFolder, address, opened, pipeline_of
from hullwatch.cli.parsing import Option
from hullwatch.cli.reviewing import Author, author_of
from hullwatch.cli.run import stop_signal
from hullwatch.cli.terminal import LogFormat, start_logging, tell
from hullwatch.config.pipeline import Pipeline
from hullwatch.console import TOKEN_VARIABLE
from hullwatch.errors import HullwatchError


def serving_console(
    pipeline: Pipeline,
    folder: Path,
    brokers: str | None,
    place: tuple[str, int] = ("127.0.0.1", 0),
    by: str | None = None,
) -> AbstractContextManager[str]:
    """Yields the console's URL."""
    if not (find_spec("flask") and find_spec("waitress")):
        raise HullwatchError("The console needs Flask and waitress. Install the extra: pip install '.[console]'.")
    from hullwatch.console.server import serving

    return serving(pipeline, folder, brokers, author_of(by), place)


def console(
    name: PipelineName,
    brokers: Brokers = None,
    folder: StateFolder = None,
    listen: Annotated[
        str, Option(metavar="HOST:PORT", envvar="HULLWATCH_CONSOLE_LISTEN", help="Where the page is served.")
    ] = "127.0.0.1:9478",
    by: Author = None,
    log_format: Annotated[LogFormat, Option(envvar="HULLWATCH_LOG_FORMAT")] = "text",
    settings: Settings = None,
) -> None:
    """Review incidents and decide them in a browser.

    Run it beside the daemon that trains, on the same state folder. Labels go to Kafka if --brokers is given, and else
    to the state folder. The token is HULLWATCH_CONSOLE_TOKEN, or else a new one that is printed with the address.

    \b
    Examples:
      hullwatch console zeek
      hullwatch console zeek --brokers localhost:9092
    """
    start_logging(log_format)
    stopping, pipeline, place = stop_signal(), pipeline_of(name, settings), address(listen)
    with opened(folder, pipeline) as state, serving_console(pipeline, state.path, brokers, place, by) as url:
        # A token that outlives the process stays out of logs.
        print(url.partition("?")[0] if os.environ.get(TOKEN_VARIABLE, "").strip() else url, flush=True)
        if log_format == "text":
            tell("Open that address in a browser. Ctrl-C stops the console.")
        stopping.wait()
