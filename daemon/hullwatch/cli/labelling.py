"""`hullwatch label`."""

import shlex
from collections.abc import Sequence
from ipaddress import ip_network
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from hullwatch.cli.options import Brokers, PipelineName, Settings, StateFolder, opened, pipeline_of
from hullwatch.cli.parsing import Argument, Option
from hullwatch.cli.reviewing import Author, carry_out, reviewing, tell_stages
from hullwatch.cli.terminal import clock, print_table, tell
from hullwatch.config.pipeline import NORMAL, Pipeline
from hullwatch.data.label import Label, checked, new_batch
from hullwatch.errors import HullwatchError
from hullwatch.text import counted

if TYPE_CHECKING:
    from hullwatch.data.scored_batch import ScoredBatch
    from hullwatch.store.connections.recent import Selection
    from hullwatch.triage.review_service import ReviewService


def label(
    name: PipelineName,
    words: Annotated[
        list[str] | None, Argument(metavar="[ID] LABEL", help="A verdict's event.id, and what it really was.")
    ] = None,
    incident: Annotated[str | None, Option(metavar="ID", help="Decide an incident: `normal` dismisses it.")] = None,
    src: Annotated[str | None, Option(metavar="NET", help="Label connections from an address or a network.")] = None,
    dst: Annotated[str | None, Option(metavar="NET", help="Label connections to an address or a network.")] = None,
    port: Annotated[int | None, Option(metavar="N", min=0, max=65535, help="Only those to this port.")] = None,
    alerts: Annotated[bool, Option("--alerts", help="Only those that raised an alert.")] = False,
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
    by: Author = None,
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
    if (alerts or port is not None) and not selecting:
        raise HullwatchError("--port and --alerts narrow a selection. Add --src, --dst, --since or --incident.")
    if len(words) != len(wanted) or (file and selecting):
        raise HullwatchError(
            f"With these options, give {' and '.join(wanted) or 'no ID and no LABEL'}. --help has examples."
        )
    if incident:
        narrowed, found = any((src, dst, since, until, alerts, port is not None)), None
        if narrowed or (dry_run and not retract):
            found = _selected(pipeline, folder, _selection(incident, src, dst, since, until), port, alerts)
        if not (retract and narrowed):
            if found and dry_run:
                _show(found)
            with reviewing(name, settings, folder, brokers, by) as review:
                if not retract:
                    return _decide(review, incident, words[-1], class_, found if narrowed else None, dry_run)
                if review.state.decisions.standing([incident]):
                    return _withdraw(review, incident, dry_run)
    batch = new_batch()

    def completed(message: dict[str, Any]) -> Label:
        if retract or message["label"] is None:
            return checked({"id": message["id"], "label": None} if retract else message)
        return checked({"batch": batch} | message | ({"class": class_} if class_ else {}))

    if file:
        from hullwatch.formats.files.label_files import read_labels

        labels, blank = read_labels(pipeline, file, completed)
        if blank:
            tell(f"Passed over {counted(blank, 'row')} without a label.")
        if not labels:
            raise HullwatchError(f"{file}: there are no labels in it.")
    else:
        if not (retract or pipeline.is_label(class_ or words[-1])):
            raise HullwatchError(f"{words[-1]!r} means that there is no label. Give a class, or use --retract.")
        ids = words[:1]
        if selecting:
            found = _selected(pipeline, folder, _selection(incident, src, dst, since, until), port, alerts)
            is_narrow = incident or alerts or (src and dst) or (dst and port is not None) or (src and port is not None)
            if not (retract or is_narrow or pipeline.class_of(words[-1], class_) == NORMAL) and (src or dst):
                given = {"--src": src, "--dst": dst, "--since": since, "--until": until, "--class": class_}
                given |= {"--state": str(folder or ""), "--brokers": brokers}
                options = [word for option, value in given.items() if value for word in (option, value)]
                found = _attack_alone(found, shlex.join(["hullwatch", "label", name, words[-1], *options]), dry_run)
            if dry_run:
                _show(found)
            ids = list(dict.fromkeys(found.batch.ids.tolist()))
        labels = [completed({"id": id_, "label": None if retract else words[-1]}) for id_ in ids]
    for notice in _new_classes(pipeline, folder, labels):
        tell(notice)
    if dry_run:
        tell(f"Would send {counted(len(labels), 'retraction' if retract else 'label')}.")
        return None
    return _send(pipeline, folder, brokers, labels)


def _decide(
    review: "ReviewService", id_: str, label: str, class_: str | None, only: "ScoredBatch | None", dry_run: bool
) -> None:
    """Calling only some of its connections normal makes no rule, which would silence the others too."""
    from hullwatch.triage.review_service import Choice

    review.class_named(class_ or label)
    choice = Choice(review.pipeline.class_of(label, class_), scope=None if only else "channel")
    carry_out(review, review.propose([review.snapshot(review.incident(id_))], choice, only), dry_run=dry_run)


def _withdraw(review: "ReviewService", incident: str, dry_run: bool) -> None:
    """Every decision on it, so that no earlier one comes to stand."""
    ids = [decision.id for decision in review.state.decisions.of_subject(incident)]
    undone = [] if dry_run else review.undo(ids)
    tell(f"{'Would undo' if dry_run else 'Undid'} {counted(len(ids), 'decision')} on {incident}.")
    tell_stages(review, undone)


def _described(labels: Sequence[Label]) -> str:
    """A file's labels keep the batches that it names."""
    given = [label for label in labels if label.label is not None]
    batches = {label.batch for label in given}
    where = f"as the batch {given[0].batch}" if len(batches) == 1 else f"in the file's {len(batches):,} batches"
    parts = [f"{counted(len(given), 'label')} {where}"] if given else []
    if retractions := len(labels) - len(given):
        parts.append(counted(retractions, "retraction"))
    return " and ".join(parts)


def _send(pipeline: Pipeline, folder: Path | None, brokers: str | None, labels: Sequence[Label]) -> None:
    from hullwatch.service.labels.label_intake import match, send_to_kafka, send_to_state
    from hullwatch.triage.overview import Overview

    if brokers:
        send_to_kafka(pipeline, brokers, labels)
        tell(f"Sent {_described(labels)}.")
        if any(label.label is None for label in labels):
            tell("Kafka cannot say whether there was a label to retract. `hullwatch labels list` on the trainer can.")
        return
    with opened(folder, pipeline, create=any(label.record for label in labels)) as state:
        stored = state.labels.listed(ids=[str(label.id) for label in labels if label.label is None])
        known = {label.id for label in stored} | {str(label.id) for label in labels if label.label is not None}
        if unknown := [str(label.id) for label in labels if str(label.id) not in known]:
            which = unknown[0] if len(unknown) == 1 else f"{len(unknown):,} connections, such as {unknown[0]}"
            if len(unknown) == len(labels):
                raise HullwatchError(f"{state.path}: there is no label for {which}. Nothing was retracted.")
            tell(f"There is no label to retract for {which}.")
        send_to_state(pipeline, state, labels := [label for label in labels if str(label.id) in known])
        if lost := match(pipeline, state, [str(label.id) for label in labels]):
            tell(f"{counted(lost, 'connection')} not found in {state.path}. A label waits until its connection comes.")
        if (overview := Overview.of(state)).daemon and overview.outage:
            tell(f"Pending: {overview.outage}")
    tell(f"Sent {_described(labels)}.")


def _selection(
    incident: str | None, src: str | None, dst: str | None, since: str | None, until: str | None
) -> "Selection":
    from hullwatch.store.connections.recent import Selection
    from hullwatch.triage.wording import parse_time

    try:
        for network in filter(None, (src, dst)):
            ip_network(network, strict=False)
    except ValueError as error:
        raise HullwatchError(f"{error}. Write a network as 10.0.0.0/8.") from None
    return Selection(incident, src, dst, parse_time(since) if since else -inf, parse_time(until) if until else inf)


def _selected(
    pipeline: Pipeline, folder: Path | None, selection: "Selection", port: int | None, alerts: bool
) -> "ScoredBatch":
    from hullwatch.service.labels.label_selection import select

    with opened(folder, pipeline) as state:
        found, total = select(state, selection, port=port, alerts=alerts)
    if not found and selection.incident:
        raise HullwatchError(f"{state.path}: there is no incident {selection.incident} with such stored connections.")
    if not found:
        raise HullwatchError(f"{state.path}: no stored connection matches.")
    if total > len(found):
        tell(f"{total:,} connections match. Taking {len(found):,} of them, evenly spread.")
    return found


def _attack_alone(found: "ScoredBatch", command: str, dry_run: bool) -> "ScoredBatch":
    """An infected host also browses, and that must not be learned as its attack."""
    from hullwatch.service.labels.label_selection import kinds_of, main_kind

    if kind := main_kind(found):
        if others := int((~kind.rows).sum()):
            tell(f"Taking the {kind.rows.sum():,} connections {kind.words}, and leaving {others:,} of other kinds.")
        return found.take(kind.rows)
    tell(f"These {len(found):,} connections are of several kinds. Label the attack alone:")
    for kind in kinds_of(found):
        tell(f"  {kind.rows.sum():,} {kind.words}: {command} {kind.options}")
    if not dry_run:
        raise HullwatchError("Nothing was labelled.")
    return found


def _show(found: "ScoredBatch") -> None:
    ends = (
        [ip or "-" for ip in side.tolist()] for side in (found.batch.flows.source_ip, found.batch.flows.destination_ip)
    )
    rows = zip(found.batch.ids, map(clock, found.times), *ends, found.verdicts.classes, strict=True)
    print_table(("ID", "TIME (UTC)", "SOURCE", "DESTINATION", "VERDICT"), list(rows))


def _new_classes(pipeline: Pipeline, folder: Path | None, labels: Sequence[Label]) -> list[str]:
    """Without a state folder here, the daemon's log alone can say which classes are new."""
    from hullwatch.store.state import default_home

    if not ((folder or default_home() / pipeline.name) / "format").exists():
        return []
    with opened(folder, pipeline) as state:
        existing = state.labels.classes()
    given = {(label.label, label.class_) for label in labels}
    names = {pipeline.class_of(label, class_) for label, class_ in given if label}
    return [notice for name in sorted(names) if (notice := pipeline.new_class_notice(name, existing))]
