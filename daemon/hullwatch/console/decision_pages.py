"""Deciding and undoing, each after a question that says what it will do; and the decisions so far."""

from http import HTTPStatus
from urllib.parse import quote, urlsplit

import msgspec
from flask import Blueprint, abort, flash, render_template, request
from werkzeug import Response

from hullwatch.config.pipeline import NORMAL
from hullwatch.console import queue_pages
from hullwatch.console.visit import PAGE_ROWS, current, see
from hullwatch.errors import HullwatchError
from hullwatch.incidents.rule import Scope
from hullwatch.triage.review_service import Choice, NotFoundError, Snapshot
from hullwatch.triage.wording import parse_time

SCOPES: dict[Scope, str] = {
    "channel": "This channel",
    "domain": "This domain, for this host",
    "destination": "This destination, for all hosts",
    "host": "This behaviour of this host",
}
MAX_DECIDED = 500
"""Incidents in one step, so that its form stays within the size of a request."""

pages = Blueprint("decisions", __name__)


@pages.get("/decide")
def ask() -> str:
    review, label = current().review, request.args.get("label", "")
    asked = review.to_decide(ids := request.args.getlist("incident")[:PAGE_ROWS])
    incidents = asked[:MAX_DECIDED]
    snapshots = [review.snapshot(incident) for incident in incidents]
    snapshots += [review.queued_snapshot(queue_pages.shown(id_)) for id_ in request.args.getlist("connection")[:1]]
    if not snapshots:
        raise HullwatchError("Tick the cases to decide first.")
    offered = [
        scope for scope in SCOPES if label == NORMAL and all(scope in review.scopes(snapshot) for snapshot in snapshots)
    ]
    rules = {scope: [review.rule(snapshot, scope) for snapshot in snapshots] for scope in offered}
    return render_template(
        "decide.html",
        snapshots=[msgspec.json.encode(snapshot).decode() for snapshot in snapshots],
        proposals=review.propose(snapshots, Choice(label)),
        label=label,
        one_case=len(ids) == 1,
        beyond=len(asked) - len(incidents),
        scopes=[(scope, SCOPES[scope], each, review.also_covered(each, snapshots)) for scope, each in rules.items()],
        replaced=review.state.decisions.standing([snapshot.id for snapshot in snapshots]).values(),
        covering=[rule for incident in incidents if not incident.decision and (rule := review.covering_rule(incident))],
    )


@pages.post("/decide")
def decide() -> Response:
    """Then on to the row that followed."""
    visit, form = current(), request.form
    try:
        snapshots = [msgspec.json.decode(snapshot, type=Snapshot) for snapshot in form.getlist("snapshot")]
        scope = msgspec.convert(form.get("scope", "channel"), Scope)
    except msgspec.DecodeError:
        abort(HTTPStatus.BAD_REQUEST, "That is not the console's own form. Reload the page.")
    until = parse_time(form["until"], ahead=True, end_of_day=True) if form.get("until") else None
    label, known = form.get("label", ""), visit.review.classes()
    if "dismiss" not in form and label and visit.review.class_named(label) == NORMAL:
        raise HullwatchError(f"{label} means harmless. To say that, cancel and dismiss it.")
    choice = Choice(NORMAL if "dismiss" in form else label, scope, until, form.get("note", "").strip())
    for name in {decision.label for decision in visit.review.decide(visit.review.propose(snapshots, choice))}:
        if notice := visit.review.pipeline.new_class_notice(name, known):
            flash(notice)
    return see(form.get("next") or visit.back)


@pages.get("/undo")
def ask_undo() -> str:
    store = current().review.state.decisions
    if not (decisions := [decision for id_ in request.args.getlist("decision") if (decision := store.get(id_))]):
        raise NotFoundError("There is no such decision.")
    ids = [decision.id for decision in decisions]
    earlier = store.standing([decision.subject for decision in decisions], without=ids)
    return render_template("undo.html", decisions=decisions, earlier=earlier)


@pages.post("/undo")
def undo() -> Response:
    """Then back to the incident or its case, if the analyst is working through the list."""
    visit = current()
    undone, back = visit.review.undo(request.form.getlist("decision")), urlsplit(visit.back)
    first = visit.review.state.incidents.get(undone[0].subject) if undone else None
    if back.path.startswith("/incidents") and first:
        query = "&".join(part for part in back.query.split("&") if not part.startswith("at="))
        return see(f"/incidents/{quote(first.case_id if undone[1:] else first.id)}?{query}".removesuffix("?"))
    return see(visit.back)


@pages.get("/decisions")
def history() -> str:
    visit = current()
    store, ids = visit.review.state.decisions, request.args.getlist("decision")[:PAGE_ROWS]
    found = store.some(ids) if ids else store.history(PAGE_ROWS + 1, visit.page * PAGE_ROWS)
    return render_template("decisions.html", decisions=found[:PAGE_ROWS], more=len(found) > PAGE_ROWS)
