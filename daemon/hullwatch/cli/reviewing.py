"""What the commands that review incidents share."""

import getpass
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from hullwatch.cli.options import opened, pipeline_of
from hullwatch.cli.parsing import Option
from hullwatch.cli.terminal import tell
from hullwatch.errors import HullwatchError
from hullwatch.text import counted

if TYPE_CHECKING:
    from hullwatch.store.incidents.decisions import Decision
    from hullwatch.triage.review_service import Proposal, ReviewService

MAX_DETAILED = 10
"""With more decisions, as on a large case, each gets one line."""

Author = Annotated[
    str | None, Option("--by", metavar="NAME", envvar="HULLWATCH_USER", help="Who decides. [default: your login]")
]
DryRun = Annotated[bool, Option("--dry-run", help="Say what it would do, and do nothing.")]


def author_of(given: str | None) -> str:
    try:
        return given or getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        return f"user {os.getuid()}"


@contextmanager
def reviewing(
    name: str,
    settings: Sequence[str] | None,
    folder: Path | None,
    brokers: str | None = None,
    by: str | None = None,
    *,
    create: bool = False,
) -> Iterator["ReviewService"]:
    from hullwatch.service.labels.outbox_relay import check_brokers, send_outbox
    from hullwatch.store.daemon_status import trains_elsewhere
    from hullwatch.store.labels.label_dismissals import store_label_dismissals
    from hullwatch.triage.review_service import ReviewService

    pipeline = pipeline_of(name, settings)
    check_brokers(pipeline, brokers)
    with opened(folder, pipeline, create=create) as state:
        if not trains_elsewhere(state.path):  # No daemon may have seen the latest labels.
            store_label_dismissals(state)
        yield ReviewService(pipeline, state, author_of(by), brokers)
        try:
            if brokers:
                send_outbox(pipeline, state, brokers)
        except HullwatchError as error:
            tell(str(error))
        if brokers and state.outbox.unsent():
            tell("Kept, but not yet copied to Kafka. The daemon, the console or the next such command sends it.")


def carry_out(review: "ReviewService", proposals: Sequence["Proposal"], *, dry_run: bool) -> None:
    """Decide, and say what that did and how far it has come."""
    from hullwatch.triage.wording import action_words, decision_words, rule_words

    known, replaced = review.classes(), review.state.decisions.standing([each.snapshot.id for each in proposals])
    rules = [each.decision.rule for each in proposals if each.decision.rule]
    others = review.also_covered(rules, [each.snapshot for each in proposals])
    if not dry_run:
        review.decide(proposals)
    for name in dict.fromkeys(proposal.decision.label for proposal in proposals):
        if notice := review.pipeline.new_class_notice(name, known):
            tell(notice)
    for proposal in proposals:
        decision = proposal.decision
        tell(f"{decision.subject} {'would be' if dry_run else 'is'} {action_words(decision)}: {decision.summary}")
        if earlier := replaced.get(decision.subject):
            tell(f"  Before, it was {decision_words(earlier)}.")
        if len(proposals) > MAX_DETAILED:
            continue
        if decision.rule:
            tell(f"  {'Would silence' if dry_run else 'Silenced'}: {rule_words(decision.rule)}.")
        tell(f"  {proposal.labelling}{'' if dry_run or not decision.labelled else f' The batch is {decision.id}.'}")
    if len(proposals) > MAX_DETAILED:
        labels = counted(sum(each.decision.labelled for each in proposals), "label")
        tell(f"In all: {len(proposals):,} incidents, {labels} and {counted(len(rules), 'rule')}, as one step to undo.")
    for verb, noun, found in (
        ("dismisses", "open incident", [each for each in others if not each.decision]),
        ("silences", "confirmed attack", [each for each in others if each.decision]),
    ):
        if found:
            tell(f"That also {verb} {counted(len(found), noun)}, such as {found[0].id}: {found[0].message}")
    if not dry_run:
        tell_stages(review, [proposal.decision for proposal in proposals])


def tell_stages(review: "ReviewService", decisions: Sequence["Decision"]) -> None:
    from hullwatch.triage.decision_stages import stages
    from hullwatch.triage.overview import Overview

    for stage in dict.fromkeys(stages(review.state, Overview.of(review.state), decisions).values()):
        if stage.name == "pending":
            tell(f"Pending: {stage.sentence}")
