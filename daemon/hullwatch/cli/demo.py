"""`hullwatch demo` and `hullwatch simulate`."""

import sys
from contextlib import ExitStack
from itertools import takewhile
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from hullwatch.cli.parsing import Option
from hullwatch.cli.run import stop_signal
from hullwatch.cli.terminal import tell
from hullwatch.errors import HullwatchError


def demo(
    seconds: Annotated[
        float, Option(metavar="N", min=1, help="About how long the traffic runs; training adds to it.")
    ] = 30,
    brokers: Annotated[
        str | None, Option(metavar="HOSTS", help="Go through Kafka, on topics of the demo's own.")
    ] = None,
    with_console: Annotated[bool, Option("--console", help="Open the review console, and run until stopped.")] = False,
) -> None:
    """Watch last night's intrusion get found, and a new attack get missed, labelled, learned and caught.

    The traffic is simulated. It needs no Kafka, no data and no network, and leaves nothing behind.

    \b
    Example:
      hullwatch demo --console
    """
    from rich.console import Console
    from rich.live import Live

    from hullwatch.demo.site import site
    from hullwatch.demo.story import Story
    from hullwatch.demo.view import view

    stopping = stop_signal()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="hullwatch-demo-")))
        story = Story(stack.enter_context(site(folder, brokers)), seconds)
        if with_console:
            from hullwatch.cli.console import serving_console

            url = stack.enter_context(serving_console(story.site.pipeline, story.site.state.path, brokers))
            print(f"The console is at {url}\nCtrl-C ends the demo.", flush=True)
        with Live(console=Console(stderr=True), auto_refresh=False, transient=True) as live:
            for _ in takewhile(lambda _: not stopping.is_set(), story.play()):
                live.update(view(story), refresh=True)
        if stopping.is_set():
            return
        Console(highlight=False).print(view(story, finished=True))
        if with_console:
            tell("Other attacks now come and go, for you to label in the console.")
            for _ in takewhile(lambda _: not stopping.is_set(), story.encore()):
                pass


def simulate(
    count: Annotated[int | None, Option(metavar="N", min=0, help="How many records. [default: no end]")] = None,
    attack: Annotated[list[str] | None, Option(metavar="NAME", help="Mix in an attack, as 2% of the records.")] = None,
    seed: Annotated[int, Option(metavar="N")] = 0,
) -> None:
    """Print simulated Zeek conn records, to try a set-up with.

    \b
    Example:
      hullwatch simulate --count 5000 > conn.log
    """
    from hullwatch.demo.simulator import ATTACKS, Simulator

    if unknown := set(attack or ()).difference(ATTACKS):
        raise HullwatchError(f"--attack {min(unknown)}: choose among {', '.join(ATTACKS)}.")
    simulator, left = Simulator(seed), sys.maxsize if count is None else count
    while left:
        lines, _, _ = simulator.take(min(left, 1000), dict.fromkeys(attack or (), 0.02))
        sys.stdout.buffer.write(b"\n".join((*lines, b"")))
        left -= len(lines)
