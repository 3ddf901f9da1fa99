"""The daemon's state, the history of models with the way back, and the labels in quarantine."""

from collections import Counter

from flask import Blueprint, flash, render_template, request
from werkzeug import Response

from hullwatch.console.visit import current, see
from hullwatch.errors import HullwatchError
from hullwatch.store.labels.discards import KEPT_DAYS, discards
from hullwatch.store.labels.label_groups import quarantined_batches
from hullwatch.store.models import rollback
from hullwatch.store.models.model_store import HISTORY
from hullwatch.text import counted
from hullwatch.triage import quarantine
from hullwatch.triage.model_reports import class_counts, rollback_warnings
from hullwatch.triage.review_service import NotFoundError
from hullwatch.triage.wording import label_words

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
        classes=class_counts(visit.review.state, version) if version else [],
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
    decided, warnings = rollback.decided_after(state, number), rollback_warnings(state, number)
    return render_template("rollback.html", number=number, aside=aside, decided=decided, warnings=warnings)


@pages.post("/models/rollback")
def roll_back() -> Response:
    state, number = current().review.state, _number("version")
    if (now := state.models.current_number()) != _number("from"):
        raise HullwatchError(f"Model {now} has become current in the meantime. Nothing was rolled back; look again.")
    warnings = rollback_warnings(state, rollback.roll_back(state, number).number)
    if warnings:
        flash(warnings[0])
    return see(f"/models?at={number}")


@pages.get("/quarantine")
def set_aside() -> str:
    state = current().review.state
    batches = quarantined_batches(state.labels)
    shown = [
        (each, quarantine.objection(state, each), state.decisions.get(each.name)) for each in batches[:MOST_BATCHES]
    ]
    discarded = discards(state.labels, limit=MOST_BATCHES)
    return render_template("quarantine.html", batches=shown, total=len(batches), discarded=discarded, days=KEPT_DAYS)


@pages.get("/quarantine/<any(release, discard):action>")
def ask_settling(action: str) -> str:
    state = current().review.state
    batch = quarantine.in_quarantine(state, request.args["batch"])
    return render_template(
        "settle.html",
        action=action,
        batch=batch,
        objection=quarantine.objection(state, batch),
        made=quarantine.decision_behind(state, batch.name),
        spared=quarantine.spared(state, batch.name),
        days=KEPT_DAYS,
    )


@pages.post("/quarantine/<any(release, discard):action>")
def settle(action: str) -> Response:
    review, name, checksum = current().review, request.form["batch"], _number("checksum")
    if action == "release":
        count = quarantine.release(review, name, checksum)
        flash(f"Released {counted(count, 'label')}. They are pending until a retrain has learned them.")
    else:
        flash(f"Discarded {label_words(quarantine.discard(review, name, checksum).classes)}.")
    return see("/quarantine")


@pages.get("/quarantine/restore")
def ask_restoring() -> str:
    state = current().review.state
    found = quarantine.restorable(state, request.args["batch"], _number("discard"))
    return render_template("restore.html", found=found, made=found.with_decision and state.decisions.get(found.batch))


@pages.post("/quarantine/restore")
def restore() -> Response:
    found = quarantine.restore(current().review, request.form["batch"], _number("discard"))
    flash(f"Restored {label_words(found.classes)}.")
    return see("/quarantine")


def _number(name: str) -> int:
    """Zero if it is not given."""
    if not (text := request.values.get(name, "0")).isdecimal() or len(text) > 18:
        raise NotFoundError(f"{text!r} is not a number that {name} can have.")
    return int(text)
