"""`hullwatch replay`."""

from collections.abc import Iterator
from typing import Annotated

from hullwatch.cli.options import Brokers, Files, PipelineName, Settings, Topics, pipeline_of, with_topics
from hullwatch.cli.parsing import Option
from hullwatch.cli.reading import Tally, require
from hullwatch.cli.terminal import progress, tell
from hullwatch.errors import HullwatchError
from hullwatch.text import counted


def replay(
    name: PipelineName,
    files: Files,
    brokers: Brokers = None,
    rate: Annotated[float | None, Option(metavar="N", min=0, help="Connections a second. [default: no limit]")] = None,
    labels: Annotated[float, Option(metavar="FRACTION", min=0, max=1, help="The share of labels to send too.")] = 0,
    topics: Topics = None,
    settings: Settings = None,
) -> None:
    """Send files to Kafka, as the sensors would.

    \b
    Example:
      hullwatch replay nsl-kdd KDDTest+.txt.gz --brokers localhost:9092 --rate 500 --labels 0.05
    """
    (pipeline, existing), tally = with_topics(pipeline_of(name, settings), topics), Tally()
    if not brokers:
        raise HullwatchError("Say where to send the records: --brokers HOSTS.")
    require(files)
    from hullwatch.formats.files.messages import Messages, messages_from
    from hullwatch.offline.kafka_replay import replay as send

    def chunks() -> Iterator[Messages]:
        for chunk in messages_from(pipeline, files):
            tally.add(chunk.file, len(chunk.ids) - chunk.event_records, chunk)
            yield chunk
        tally.require_records(files)

    with progress("Replaying") as show:
        labelled = send(
            pipeline,
            brokers,
            chunks(),
            rate=rate,
            fraction=labels,
            existing=existing,
            progress=lambda sent: show(description=f"Sent {sent:,}"),
        )
    tell(f"{tally} Sent them with {counted(labelled, 'label')}.")
