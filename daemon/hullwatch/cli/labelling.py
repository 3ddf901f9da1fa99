"""`hullwatch label`."""

from collections.abc import Sequence
from datetime import UTC, datetime
from ipaddress import ip_network
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from hullwatch.cli.options import Brokers, PipelineName, Settings, StateFolder, opened, pipeline_of
from hullwatch.cli.terminal import clock, counted, print_table, tell
from hullwatch.config.pipeline import Pipeline
from hullwatch.data.label import Label, checked, new_batch
from hullwatch.errors import HullwatchError

if TYPE_CHECKING:
    from hullwatch.store.recent import Selection


def label(
    name: PipelineName,
    words: Annotated[
        list[str] | None, Argument(metavar="[ID] LABEL", help="A verdict's event.id, and what it really was.")
    ] = None,
    incident: Annotated[str | None, Option(metavar="ID", help="Label an incident's connections.")] = None,
    src: Annotated[str | None, Option(metavar="NET", help="Label connections from an address or a network.")] = None,
    dst: Annotated[str | None, Option(metavar="NET", help="Label connections to an address or a network.")] = None,
    since: Annotated[str | None, Option(metavar="TIME", help="ISO 8601, in UTC unless it has an offset.")] = None,
    until: Annotated[str | None, Option(metavar="TIME", help="Likewise.")] = None,
    file: Annotated[
        str | None, Option(metavar="PATH", help="Label messages as JSON Lines, or a table with id and label.")
    ] = None,
    class_: Annotated[
        str | None, Option("--class", metavar="CLASS", help="For a label that the pipeline does not map.")
    ] = None,
    retract: Annotated[bool, Option("--retract", help="Withdraw the labels instead.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="List the connections, and send nothing.")] = False,
    brokers: Brokers = None,
    folder: StateFolder = None,
    settings: Settings = None,
) -> None:
    """Tell Hullwatch what connections really were.

    Labels go to Kafka if --brokers is given, and else to the state folder.

    \b
    Examples:
      hullwatch label zeek CHhAvVGS1DHFjwGM9 port-scan
      hullwatch label zeek --incident 5f3a9c01d2e4 normal
      hullwatch label zeek --src 10.0.0.7 --since 2026-03-01T09:00 beacon --dry-run
    """
    pipeline, words, selecting = pipeline_of(name, settings), words or [], any((incident, src, dst, since, until))
    wanted = ["ID"] * (not selecting and not file) + ["LABEL"] * (not retract and not file)
    if len(words) != len(wanted) or (file and selecting):
        raise HullwatchError(
            f"With these options, give {' and '.join(wanted) or 'no ID and no LABEL'}. --help has examples."
        )
    batch = new_batch()

    def completed(message: dict[str, Any]) -> Label:
        if retract or message["label"] is None:
            return checked({"id": message["id"], "label": None} if retract else message)
        return checked({"batch": batch} | message | ({"class": class_} if class_ else {}))

    if file:
        from hullwatch.formats.label_files import read_labels

        if not (labels := list(read_labels(file, completed))):
            raise HullwatchError(f"{file}: there are no labels in it.")
    else:
        ids = (
            _selected(pipeline, folder, _selection(incident, src, dst, since, until), dry_run)
            if selecting
            else words[:1]
        )
        labels = [completed({"id": id_, "label": None if retract else words[-1]}) for id_ in ids]
    if dry_run:
        tell(f"Would send {counted(len(labels), 'retraction' if retract else 'label')}.")
        return
    send(pipeline, folder, brokers, labels)
    tell(f"Sent {_described(labels)}.")


def _described(labels: Sequence[Label]) -> str:
    """A file's labels keep the batches that it names."""
    given = [label for label in labels if label.label is not None]
    batches = {label.batch for label in given}
    where = f"as the batch {given[0].batch}" if len(batches) == 1 else f"in the file's {len(batches):,} batches"
    parts = [f"{counted(len(given), 'label')} {where}"] if given else []
    if retractions := len(labels) - len(given):
        parts.append(counted(retractions, "retraction"))
    return " and ".join(parts)


def send(pipeline: Pipeline, folder: Path | None, brokers: str | None, labels: Sequence[Label]) -> None:
    from hullwatch.service.label_intake import match, send_to_kafka, send_to_state

    if brokers:
        send_to_kafka(pipeline, brokers, labels)
        return
    with opened(folder, pipeline, create=any(label.record for label in labels)) as state:
        send_to_state(pipeline, state, labels)
        if lost := match(pipeline, state, [str(label.id) for label in labels]):
            tell(f"{counted(lost, 'connection')} not found in {state.path}. A label waits until its connection comes.")


def _selection(
    incident: str | None, src: str | None, dst: str | None, since: str | None, until: str | None
) -> "Selection":
    from hullwatch.store.recent import Selection

    try:
        for network in filter(None, (src, dst)):
            ip_network(network, strict=False)
        return Selection(incident, src, dst, _seconds(since) if since else -inf, _seconds(until) if until else inf)
    except ValueError as error:
        raise HullwatchError(f"{error}. Write a network as 10.0.0.0/8, and a time as 2026-03-01T09:00.") from None


def _seconds(text: str) -> float:
    time = datetime.fromisoformat(text)
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp()


def _selected(pipeline: Pipeline, folder: Path | None, selection: "Selection", show: bool) -> list[str]:
    from hullwatch.service.label_intake import select

    with opened(folder, pipeline) as state:
        found, total = select(state, selection)
    if not found:
        raise HullwatchError(f"{state.path}: no stored connection matches.")
    if total > len(found):
        tell(f"{total:,} connections match. Taking {len(found):,} of them, evenly spread.")
    if show:
        ends = (
            [ip or "-" for ip in side.tolist()]
            for side in (found.batch.flows.source_ip, found.batch.flows.destination_ip)
        )
        rows = zip(found.batch.ids, map(clock, found.times), *ends, found.verdicts.classes, strict=True)
        print_table(("ID", "TIME (UTC)", "SOURCE", "DESTINATION", "VERDICT"), list(rows))
    return list(dict.fromkeys(found.batch.ids.tolist()))
