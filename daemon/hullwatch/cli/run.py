"""`hullwatch run`."""

import logging
import os
import signal
import sys
from pathlib import Path
from threading import Event
from typing import Annotated, Literal

from hullwatch.cli.options import (
    Brokers,
    PipelineName,
    Settings,
    StateFolder,
    Topics,
    address,
    opened,
    pipeline_of,
    with_topics,
)
from hullwatch.cli.parsing import Argument, Option
from hullwatch.cli.terminal import LogFormat, start_logging
from hullwatch.config.pipeline import Pipeline
from hullwatch.errors import HullwatchError
from hullwatch.store.daemon_status import Role

log = logging.getLogger(__name__)


def stop_signal() -> Event:
    """Set by SIGTERM or Ctrl-C. A second signal ends the process at once."""
    stopping = Event()

    def stop(number: int, frame: object) -> None:
        stopping.set()
        signal.signal(number, signal.SIG_DFL)

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, stop)
    return stopping


def run(
    name: PipelineName,
    more: Annotated[
        list[str] | None, Argument(metavar="[SENSOR | PATH...]", help="For --role sensor, or --follow.")
    ] = None,
    brokers: Brokers = None,
    follow: Annotated[
        list[str] | None,
        Option(metavar="PATH...", help="Follow logs or Zeek's log folder, and write verdicts to standard output."),
    ] = None,
    site: Annotated[
        str, Option(metavar="NAME", help="One site for all followed paths, such as Zeek's and Suricata's logs of it.")
    ] = "",
    topics: Topics = None,
    folder: StateFolder = None,
    role: Annotated[
        Role,
        Option(envvar="HULLWATCH_ROLE", help="A part of the work. `sensor` is followed by the sensor's name."),
    ] = Role.ALL,
    start: Annotated[
        Literal["oldest", "now"], Option("--from", envvar="HULLWATCH_FROM", help="Where to start, the first time.")
    ] = "oldest",
    listen: Annotated[
        str | None,
        Option(
            metavar="HOST:PORT", envvar="HULLWATCH_LISTEN", help="For metrics and health. [default: 127.0.0.1:9477]"
        ),
    ] = None,
    log_format: Annotated[LogFormat, Option(envvar="HULLWATCH_LOG_FORMAT")] = "text",
    settings: Settings = None,
) -> None:
    """Run the daemon: classify records, take labels, and retrain.

    With no model yet, it first learns what the site's normal traffic is like.

    \b
    Examples:
      hullwatch run zeek --brokers localhost:9092 --topic zeek
      hullwatch run suricata --follow /var/log/suricata/eve.json
      hullwatch run nsl-kdd --brokers localhost:9092 --role sensor basic
    """
    from hullwatch.allocator import use_one_heap
    from hullwatch.service.tuning import defer_scipy_stats, schedule_as_batch, tune_for_scoring

    use_one_heap()
    schedule_as_batch()
    defer_scipy_stats()
    start_logging(log_format)
    stopping, more = stop_signal(), more or []
    pipeline, existing = with_topics(pipeline_of(name, settings), topics)
    if not (follow or brokers) or (follow and brokers and brokers != os.environ.get("HULLWATCH_BROKERS")):
        raise HullwatchError("Give one source: --brokers HOSTS, or --follow PATH.")
    if follow and (role is not Role.ALL or topics):
        raise HullwatchError("--role and --topic need Kafka. With --follow, one process does all.")
    if site and not follow:
        raise HullwatchError("--site goes with --follow. Name a topic's site with --topic SITE=TOPIC.")
    files = [*follow, *more] if follow else []
    paths, place = list(map(Path, files)), address(listen) if listen else None
    sensor, from_now = "" if follow else " ".join(more), start == "now"
    _check_role(pipeline, role, sensor)
    from hullwatch.service import roles
    from hullwatch.service.edge import builder as edge
    from hullwatch.service.health import serve
    from hullwatch.service.labels.outbox_relay import OVERDUE_SECONDS, relaying
    from hullwatch.service.webhook import notifying, webhook_url

    try:
        webhook = webhook_url(pipeline) if role.trains else None
        with opened(folder, pipeline, create=True) as state:
            state.lock()
            if follow or not brokers:
                started = roles.on_files(pipeline, state, paths, sys.stdout.fileno(), site=site, from_now=from_now)
            elif role is Role.SENSOR:
                started = edge.sensor_daemon(pipeline, state, brokers, sensor, existing=existing, from_now=from_now)
            elif role is Role.FUSION:
                started = edge.fusion_daemon(pipeline, state, brokers, from_now=from_now)
            else:
                started = roles.on_kafka(pipeline, state, brokers, role, existing=existing, from_now=from_now)
            relay = relaying(pipeline, state.path, brokers if role.trains and not follow else None, OVERDUE_SECONDS)
            with started as daemon, serve(daemon.health, place), notifying(pipeline, state, webhook), relay:
                tune_for_scoring()
                daemon.run(stopping)
    except HullwatchError as error:
        log.error("%s", error)
        raise SystemExit(1) from None
    log.info("Stopped.")


def _check_role(pipeline: Pipeline, role: Role, sensor: str) -> None:
    if role in (Role.SENSOR, Role.FUSION) and not pipeline.records.joined:
        raise HullwatchError(
            f"--role {role}: the sensors of {pipeline.name} share one record. Use --role scorer at each site."
        )
    if role is Role.SENSOR and sensor not in pipeline.sensors:
        raise HullwatchError(f"--role sensor NAME: name one of {', '.join(pipeline.sensors)}.")
    if role is not Role.SENSOR and sensor:
        raise HullwatchError(
            f"Unexpected argument {sensor!r}. Only --role sensor takes a name, and files go with --follow."
        )
