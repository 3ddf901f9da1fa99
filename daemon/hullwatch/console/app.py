"""Put the web application together."""

from http import HTTPStatus
from pathlib import Path
from sqlite3 import DatabaseError

from flask import Flask, g, redirect, render_template, request, url_for
from jinja2 import StrictUndefined
from werkzeug import Response
from werkzeug.exceptions import HTTPException

from hullwatch.config.pipeline import Pipeline
from hullwatch.console import case_pages, model_pages, wording
from hullwatch.console.guard import Guard
from hullwatch.console.review_service import ReviewService
from hullwatch.console.worklists import Worklists
from hullwatch.errors import HullwatchError, explained
from hullwatch.store.state import State


def create_app(pipeline: Pipeline, folder: Path, brokers: str | None, token: str) -> Flask:
    with explained(folder), State(folder, pipeline) as state:
        if state.db.mark("role") in ("scorer", "sensor", "fusion"):
            raise HullwatchError(f"{folder}: a scorer's state, which holds no incidents. Give --state the trainer's.")

    app = Flask("hullwatch.console")
    app.jinja_options = {
        "undefined": StrictUndefined,
        "finalize": wording.visible,
        "trim_blocks": True,
        "lstrip_blocks": True,
    }
    app.jinja_env.filters.update(wording.FILTERS)
    app.jinja_env.globals["pipeline"] = pipeline
    Guard(token).protect(app)
    app.register_blueprint(case_pages.pages)
    app.register_blueprint(model_pages.pages)
    worklists = Worklists()

    @app.get("/")
    def home() -> Response:
        return redirect(url_for("cases.show", tab="incidents"))

    @app.before_request
    def open_desk() -> None:
        if request.blueprint:
            g.desk, g.worklists = ReviewService(pipeline, State(folder, pipeline), brokers), worklists

    @app.teardown_request
    def close_desk(_: BaseException | None) -> None:
        if "desk" in g:
            g.desk.state.__exit__()

    @app.errorhandler(HullwatchError)
    def refused(error: HullwatchError) -> tuple[str, int]:
        return render_template("trouble.html", message=str(error)), HTTPStatus.CONFLICT

    @app.errorhandler(OSError)
    @app.errorhandler(DatabaseError)
    def unreadable(error: Exception) -> tuple[str, int]:
        message = f"{folder}: {error}. Check the disk."
        return render_template("trouble.html", message=message), HTTPStatus.SERVICE_UNAVAILABLE

    @app.errorhandler(HTTPException)
    def misdirected(error: HTTPException) -> tuple[str, int]:
        return render_template("trouble.html", message=error.description), error.code or HTTPStatus.BAD_REQUEST

    return app
