"""The daemon's state, the history of models with the way back, and the labels in quarantine."""

from collections import Counter

from flask import Blueprint, flash, render_template, request
from werkzeug import Response

from hullwatch.console.visit import current, see
from hullwatch.errors import HullwatchError
from hullwatch.store.labels.label_groups import QuarantinedBatch, quarantined_batches
from hullwatch.store.models import rollback
from hullwatch.store.models.model_store import HISTORY
from hullwatch.text import counted
from hullwatch.triage.quarantine import objection
from hullwatch.triage.review_service import NotFoundError

MOST_BATCHES = 100

pages = Blueprint("models", __name__)


@pages.get("/status")
def status() -> str:
    return render_template("status.html")


@pages.get("/models")
def history() -> str:
    visit = current()
    models = visit.review.state.models
    versions = models.history(HISTORY)
    version = models.version(asked) if (asked := _number("at")) else next(iter(versions), None)
    place = versions.index(version) if version in versions else -1
    return render_template(
        "models.html",
        here=visit.url(at=version and version.number),
        versions=versions,
        version=version,
        lineage=models.lineage()[1:],
        following=visit.url(at=versions[place + 1].number) if place + 1 < len(versions) else None,
        preceding=visit.url(at=versions[place - 1].number) if place > 0 else None,
    )


@pages.get("/models/rollback")
def ask_rollback() -> str:
    state, number = current().review.state, _number("version")
    if number not in state.models.lineage()[1:]:
        raise HullwatchError(f"Model {number} is not an earlier model that can serve again.")
    aside: dict[str, Counter[str]] = {}
    for (batch, class_), count in rollback.learned_after(state, number).items():
        aside.setdefault(batch, Counter())[class_] = count
    return render_template("rollback.html", number=number, aside=aside)


@pages.post("/models/rollback")
def roll_back() -> Response:
    state, number = current().review.state, _number("version")
    if (now := state.models.current_number()) != _number("from"):
        raise HullwatchError(f"Model {now} has become current in the meantime. Nothing was rolled back; look again.")
    rollback.roll_back(state, number)
    return see(f"/models?at={number}")


@pages.get("/quarantine")
def quarantine() -> str:
    state = current().review.state
    batches = quarantined_batches(state.labels)
    shown = [(batch, objection(state, batch), state.decisions.get(batch.name)) for batch in batches[:MOST_BATCHES]]
    return render_template("quarantine.html", batches=shown, total=len(batches))


@pages.get("/quarantine/<any(release, discard):action>")
def ask_settling(action: str) -> str:
    state, batch = current().review.state, _batch()
    made = state.decisions.get(batch.name)
    return render_template("settle.html", action=action, batch=batch, objection=objection(state, batch), made=made)


@pages.post("/quarantine/<any(release, discard):action>")
def settle(action: str) -> Response:
    review, batch = current().review, _batch()
    if batch.classes.total() != _number("labels"):
        raise HullwatchError(f"The batch {batch.name} has changed in the meantime. Nothing was done; look again.")
    if action == "release":
        count = review.state.labels.release(batch.name)
        flash(f"Released {counted(count, 'label')}. They are pending until a retrain has learned them.")
    else:
        count = review.discard(batch.name)
        sent = "They are pending here until the trainer has read the retraction." if review.brokers else ""
        flash(f"Discarding {counted(count, 'label')}. {sent}" if sent else f"Discarded {counted(count, 'label')}.")
    return see("/quarantine")


def _batch() -> QuarantinedBatch:
    name = request.values["batch"]
    for batch in quarantined_batches(current().review.state.labels):
        if batch.name == name:
            return batch
    raise NotFoundError(f"The batch {name} is no longer in quarantine.")


def _number(name: str) -> int:
    """Zero if it is not given."""
    if not (text := request.values.get(name, "0")).isdecimal() or len(text) > 9:
        raise NotFoundError(f"{text!r} is not a number that {name} can have.")
    return int(text)
