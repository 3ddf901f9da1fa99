"""The arguments that several commands share, and what they open."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from msgspec import ValidationError, convert, to_builtins

from hullwatch.cli.parsing import Argument, Option
from hullwatch.config.loading import load_pipeline
from hullwatch.config.pipeline import Pipeline
from hullwatch.errors import HullwatchError, explained

if TYPE_CHECKING:
    from hullwatch.store.state import State

PipelineName = Annotated[str, Argument(metavar="PIPELINE", help="A built-in pipeline, such as zeek, or a TOML file.")]
Files = Annotated[list[str], Argument(metavar="FILE...", help="Plain or gzipped; - is standard input.")]
StateFolder = Annotated[
    Path | None,
    Option(
        "--state",
        metavar="DIR",
        envvar="HULLWATCH_STATE",
        help="Holds models and labels. [default: ~/.local/state/hullwatch/PIPELINE]",
    ),
]
Settings = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Override a setting of the pipeline.")]
Brokers = Annotated[
    str | None, Option(metavar="HOSTS", envvar="HULLWATCH_BROKERS", help="Kafka, as HOST:PORT[,HOST:PORT...].")
]
Topics = Annotated[
    list[str] | None,
    Option(
        "--topic",
        metavar="[NAME=]TOPIC",
        envvar="HULLWATCH_TOPIC",
        help="An existing topic, for each site or for the sensor NAME.",
    ),
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]


def pipeline_of(name: str, settings: Sequence[str] | None) -> Pipeline:
    return load_pipeline(name, settings or ())


def with_topics(pipeline: Pipeline, topics: Sequence[str] | None) -> tuple[Pipeline, set[str]]:
    """The pipeline with the topics that `--topic` names, and those topics."""
    named = {name or topic[:100]: topic for name, _, topic in (topic.rpartition("=") for topic in topics or ())}
    settings = to_builtins(pipeline)
    if not pipeline.records.joined:
        settings["sites"] = named or pipeline.sites
    elif unknown := named.keys() - pipeline.sensors.keys():
        raise HullwatchError(f"--topic {min(unknown)}: write SENSOR=TOPIC, for one of {', '.join(pipeline.sensors)}.")
    else:
        for sensor, topic in named.items():
            settings["sensors"][sensor]["topic"] = topic
    try:
        return convert(settings, Pipeline), set(named.values())
    except ValidationError as error:
        raise HullwatchError(f"--topic: {error}.") from None


@contextmanager
def opened(folder: Path | None, pipeline: Pipeline, *, create: bool = False) -> Iterator["State"]:
    from hullwatch.store.state import State, default_home

    path = folder or default_home() / pipeline.name
    with explained(path), State(path, pipeline, create=create) as state:
        yield state


def address(listen: str) -> tuple[str, int]:
    host, _, port = listen.rpartition(":")
    if not port.isdecimal() or int(port) > 65535:
        raise HullwatchError(f"--listen {listen}: expected HOST:PORT, such as 127.0.0.1:9477.")
    return host.strip("[]") or "127.0.0.1", int(port)
