"""The history of models with the way back, and the labels that a refusal or a rollback set aside."""

from http import HTTPStatus

from flask import Blueprint, abort, g, redirect, render_template, request, url_for
from werkzeug import Response

from hullwatch.console.review_service import ReviewService
from hullwatch.errors import HullwatchError
from hullwatch.store import rollback
from hullwatch.store.review import quarantined_batches

MOST_BATCHES = 200

pages = Blueprint("models", __name__)


@pages.get("/models")
def history() -> str:
    models = g.desk.state.models
    versions = {version.number: version for version in models.history()}
    return render_template(
        "models.html",
        versions=list(versions.values()),
        version=versions.get(request.args.get("at", type=int)) or next(iter(versions.values()), None),
        way_back=models.way_back()[1:],
    )


@pages.post("/models/rollback")
def roll_back() -> Response:
    if (number := request.args.get("version", type=int)) is None:
        abort(HTTPStatus.BAD_REQUEST, "Say which model to go back to.")
    rollback.roll_back(g.desk.state, number)
    return redirect(url_for(".history", at=number, back=1), HTTPStatus.SEE_OTHER)


@pages.get("/quarantine")
def quarantine() -> str:
    desk: ReviewService = g.desk
    batches = quarantined_batches(desk.state.db, MOST_BATCHES)
    batch = next((each for each in batches if each.name == request.args.get("at")), next(iter(batches), None))
    decision = batch and desk.decisions.of_batch(batch.name)
    return render_template("quarantine.html", batches=batches, batch=batch, decision=decision)


@pages.post("/quarantine/release")
def release() -> Response:
    if not g.desk.state.labels.release(request.args["batch"]):
        raise HullwatchError("That batch is no longer in quarantine.")
    return redirect(url_for(".quarantine", released=1), HTTPStatus.SEE_OTHER)
