"""`hullwatch check` and `hullwatch init`."""

from collections import Counter
from pathlib import Path
from typing import Annotated

from hullwatch.cli.options import PipelineName, Settings, pipeline_of
from hullwatch.cli.parsing import Argument, Option
from hullwatch.cli.reading import Tally, require
from hullwatch.config.pipeline import Pipeline
from hullwatch.data.coverage import CONNECTIONS, coverage
from hullwatch.text import printable


def check(
    name: PipelineName,
    files: Annotated[list[str] | None, Argument(metavar="[FILE...]")] = None,
    settings: Settings = None,
) -> None:
    """Validate a pipeline, and say how it reads files.

    \b
    Examples:
      hullwatch check site.toml
      hullwatch check zeek conn.log
    """
    pipeline = pipeline_of(name, settings)
    require(files or ())
    lines = [f"The pipeline {pipeline.name} is valid. It reads {pipeline.records.format} records."]
    for sensor, features in pipeline.sensors.items():
        lines.append(f"  {sensor} features: {len(features.numbers)} numeric, {len(features.categories)} categorical")
    outputs = {purpose: pipeline.topic(purpose) for purpose in ("labels", "verdicts", "incidents", "rejects")}
    lines += [f"  Kafka topic for {what}: {topic}" for what, topic in (*pipeline.streams.items(), *outputs.items())]
    if pipeline.classes:
        lines.append(f"  classes: {', '.join(pipeline.classes)}")
    print("\n".join(map(printable, lines)))
    sound = [_check_file(pipeline, file) for file in files or ()]
    raise SystemExit(int(not all(sound)))


def _check_file(pipeline: Pipeline, file: str) -> bool:
    from hullwatch.formats.files.file_reader import describe

    tally, labels, signed = Tally(needs_connections=False), Counter[str](), dict[str, str]()
    # A pipe can be read only once.
    print(printable(f"{file}: {describe(pipeline, file)}" if Path(file).is_file() else f"{file}:"))
    for _, chunk in tally.read(pipeline, [file]):
        labels.update(chunk.labels.tolist())
        signed.update(chunk.signatures)
    classes = Counter[str]()
    for label, count in labels.items():
        classes[pipeline.class_of(label) if label else "no label"] += count
    print(printable(f"  {tally} {_listed(classes)}" if any(labels) else f"  {tally}"))
    for line in coverage(pipeline.records.format, {CONNECTIONS: tally.records, **tally.events}):
        print(f"  {line}")
    if signed:
        print(printable(f"  Its alerts give labels too. {_listed(Counter(signed.values()))}"))
    return not tally.rejects


def _listed(classes: Counter[str]) -> str:
    return ", ".join(f"{class_}: {count:,}" for class_, count in classes.most_common(20))


def init(
    file: Annotated[str, Argument(metavar="FILE", help="A table with a header and a column of labels.")],
    label: Annotated[
        str | None, Option(metavar="COLUMN", help="The column of labels, if its name does not tell.")
    ] = None,
) -> None:
    """Print a commented pipeline for a labelled table.

    \b
    Example:
      hullwatch init flows.csv > flows.toml
    """
    require([file])
    from hullwatch.formats.tables.draft import draft_pipeline

    print(draft_pipeline(file, label), end="")
