"""`hullwatch labels`: the stored labels."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice
from shlex import quote
from typing import TYPE_CHECKING, Annotated

from hullwatch.cli.options import Brokers, PipelineName, Settings, StateFolder, opened, pipeline_of
from hullwatch.cli.parsing import Argument, Commands, Option
from hullwatch.cli.reviewing import Author, reviewing, tell_stages
from hullwatch.cli.terminal import clock, print_json, print_table, tell
from hullwatch.data.label import Label
from hullwatch.errors import HullwatchError
from hullwatch.text import counted

if TYPE_CHECKING:
    from hullwatch.store.labels.discards import Discard
    from hullwatch.store.state import State
    from hullwatch.triage.review_service import ReviewService

app = Commands(help="List, export, retract, release, discard or restore stored labels.")

BatchOption = Annotated[str | None, Option("--batch", metavar="BATCH", help="Only this batch.")]
BatchName = Annotated[str, Argument(metavar="BATCH")]


@app.register
def list_(
    name: PipelineName,
    batch: BatchOption = None,
    unmatched: Annotated[bool, Option("--unmatched", help="Only labels whose connection has not been found.")] = False,
    folder: StateFolder = None,
    settings: Settings = None,
) -> None:
    """List the batches of labels, or the labels in one.

    \b
    Examples:
      hullwatch labels list zeek
      hullwatch labels list zeek --unmatched
    """
    with opened(folder, pipeline_of(name, settings)) as state:
        labels = [label for label in state.labels.listed(batch=batch) if not (unmatched and label.matched)]
        if batch and not state.labels.ids_in(batch):
            raise HullwatchError(f"{state.path}: there is no batch {batch}. `hullwatch labels list` shows them.")
        refusals = list(_refusals(state, name, {label.batch for label in labels if label.quarantine}))
        for each in () if batch or unmatched else state.decisions.set_aside():
            refusals.append(f"{each.id}: a rollback set this decision aside. {each.summary}")
            refusals.append(f"  If it is right: hullwatch labels release {quote(name)} {each.id}")
    if batch or unmatched:
        rows = [
            (label.id, label.label, label.class_, label.source, clock(label.time), label.status) for label in labels
        ]
        print_table(("ID", "LABEL", "CLASS", "SOURCE", "TIME (UTC)", "STATUS"), rows)
    else:
        counts = Counter((label.batch, label.source, label.class_, label.status) for label in labels)
        print_table(
            ("BATCH", "SOURCE", "CLASS", "STATUS", "LABELS"), [(*key, f"{count:,}") for key, count in counts.items()]
        )
    for line in refusals:
        tell(line)


@app.register
def export(
    name: PipelineName, batch: BatchOption = None, folder: StateFolder = None, settings: Settings = None
) -> None:
    """Print the labels in force with their records, as `label --file` reads them.

    \b
    Example:
      hullwatch labels export zeek > labels.jsonl
    """
    from hullwatch.store.labels.labelled_records import features_of

    pipeline = pipeline_of(name, settings)
    with opened(folder, pipeline) as state:
        labels = (label for label in state.labels.listed(batch=batch) if not label.quarantine)
        while chunk := list(islice(labels, 2000)):
            records = state.labels.records.read(pipeline, [label.id for label in chunk])
            for row, label in enumerate(chunk):
                record = features_of(pipeline, records, row) or None
                print_json(Label(label.id, label.label, label.class_, label.source, label.batch, record))
        if not batch and (aside := state.labels.quarantined()):
            tell(f"Left out {counted(aside, 'label')} in quarantine. `hullwatch labels release` puts them in force.")


@app.register
def retract(
    name: PipelineName,
    batch: BatchName,
    by: Author = None,
    brokers: Brokers = None,
    folder: StateFolder = None,
    settings: Settings = None,
) -> None:
    """Withdraw a batch, with the decision that gave it. Labels that it had replaced stand again.

    \b
    Example:
      hullwatch labels retract zeek 20260301-091500-7c1e
    """
    from hullwatch.triage import quarantine

    with reviewing(name, settings, folder, brokers, by) as review:
        _report_removal(review, name, batch, "Retracted", quarantine.retract(review, batch))


@app.register
def discard(
    name: PipelineName,
    batch: BatchName,
    by: Author = None,
    brokers: Brokers = None,
    folder: StateFolder = None,
    settings: Settings = None,
) -> None:
    """Throw away those labels of a batch that are in quarantine. Its other labels stay.

    \b
    Example:
      hullwatch labels discard zeek 20260301-091500-7c1e
    """
    from hullwatch.triage import quarantine

    with reviewing(name, settings, folder, brokers, by) as review:
        _report_removal(review, name, batch, "Discarded", quarantine.discard(review, batch))
        if spared := quarantine.spared(review.state, batch):
            tell(f"The batch keeps {counted(spared, 'other label')}, not in quarantine.")


@app.register
def restore(
    name: PipelineName,
    batch: BatchName,
    brokers: Brokers = None,
    folder: StateFolder = None,
    settings: Settings = None,
) -> None:
    """Undo the last discard or retraction of a batch, within 30 days.

    \b
    Example:
      hullwatch labels restore zeek 20260301-091500-7c1e
    """
    from hullwatch.triage import quarantine
    from hullwatch.triage.wording import decision_words

    with reviewing(name, settings, folder, brokers) as review:
        tell(f"Restored {_contents(found := quarantine.restore(review, batch))}.")
        if found.with_decision and (decision := review.state.decisions.get(batch)):
            tell(f"{decision.subject} is again {decision_words(decision)}: {decision.summary}")
            tell_stages(review, [decision])


@app.register
def release(
    name: PipelineName,
    batch: Annotated[str | None, Argument(metavar="[BATCH]", help="[default: all]")] = None,
    folder: StateFolder = None,
    settings: Settings = None,
) -> None:
    """Take labels out of quarantine, and vouch for them.

    The next retrain learns them without asking the gate. BATCH may also be a decision that a rollback set aside.

    \b
    Example:
      hullwatch labels release zeek 20260301-091500-7c1e
    """
    from hullwatch.triage.overview import Overview

    with opened(folder, pipeline_of(name, settings)) as state:
        before = state.labels.quarantined()
        released, decided = state.labels.release(batch), state.decisions.release([batch] if batch else None)
        if not released and not decided:
            raise HullwatchError(f"{state.path}: no label {f'of {batch} ' if batch else ''}is in quarantine.")
        overruled = state.labels.quarantined() - before + released
        outage = Overview.of(state).outage
    what = " and ".join(counted(count, noun) for count, noun in ((released, "label"), (decided, "decision")) if count)
    tell(f"Released {what}. Pending: The next retrain learns them. {outage or ''}".strip())
    if overruled:
        tell(f"They overrule {counted(overruled, 'earlier label')}, now in quarantine until these are retracted.")


def _report_removal(review: "ReviewService", pipeline: str, batch: str, verb: str, found: "Discard | None") -> None:
    if found:
        tell(f"{verb} {_contents(found)}. To undo that: hullwatch labels restore {quote(pipeline)} {quote(batch)}")
    if (decision := review.state.decisions.get(batch)) and decision.undone is not None:
        tell(f"That undoes the decision on {decision.subject}: {decision.summary}")
        tell_stages(review, [decision])


def _contents(found: "Discard") -> str:
    from hullwatch.triage.wording import label_words

    return label_words(found.classes) + f" ({found.quarantined:,} in quarantine)" * (found.quarantined > 0)


def _refusals(state: "State", pipeline: str, batches: set[str]) -> Iterator[str]:
    """Why each of these batches is in quarantine, and how to settle it."""
    from hullwatch.store.labels.label_groups import quarantined_batches
    from hullwatch.triage.quarantine import objection

    for batch in (each for each in quarantined_batches(state.labels) if each.name in batches):
        found, words = objection(state, batch), f"{quote(pipeline)} {quote(batch.name)}"
        yield f"{batch.name}: {found.reason}"
        yield from (f"  {example}" for example in found.examples)
        yield f"  If it is wrong: hullwatch labels discard {words}"
        overrules = f" and overrules {', '.join(sorted(found.overruled))}" if found.overruled else ""
        yield f"  If it is right{overrules}: hullwatch labels release {words}"
