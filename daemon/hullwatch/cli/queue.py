"""`hullwatch queue`."""

import json
from typing import Any

from hullwatch.cli.options import Json, PipelineName, Settings, StateFolder
from hullwatch.cli.reviewing import reviewing
from hullwatch.cli.terminal import print_table, tell


def queue(name: PipelineName, folder: StateFolder = None, as_json: Json = False, settings: Settings = None) -> None:
    """List the connections whose labels would teach the most.

    \b
    Example:
      hullwatch queue zeek
    """
    with reviewing(name, settings, folder) as review:
        verdicts = review.queue()
    if not verdicts:
        tell("Nothing to ask yet. The queue fills once a model has seen traffic.")
    elif as_json:
        print("\n".join(map(json.dumps, verdicts)))
    else:
        print_table(("ID", "TIME (UTC)", "SOURCE", "DESTINATION", "VERDICT", "SURE"), list(map(_queue_row, verdicts)))


def _queue_row(verdict: dict[str, Any]) -> tuple[object, ...]:
    source, destination, own = verdict.get("source", {}), verdict.get("destination", {}), verdict["hullwatch"]
    target = " ".join(str(destination[field]) for field in ("ip", "port") if field in destination)
    time = verdict["@timestamp"][:19].replace("T", " ")
    return verdict["event"]["id"], time, source.get("ip", "-"), target or "-", own["class"], f"{own['confidence']:.0%}"
