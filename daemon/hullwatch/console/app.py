"""Put the web application together."""

from http import HTTPStatus
from pathlib import Path
from sqlite3 import DatabaseError

from flask import Flask, g, redirect, render_template, request, url_for
from jinja2 import StrictUndefined
from markupsafe import Markup
from werkzeug import Response
from werkzeug.exceptions import HTTPException

from hullwatch import text
from hullwatch.config.pipeline import Pipeline
from hullwatch.console import (
    class_pages,
    decision_pages,
    history_pages,
    incident_pages,
    learning_pages,
    model_pages,
    queue_pages,
    rule_pages,
    visit,
)
from hullwatch.console.guard import Guard
from hullwatch.errors import HullwatchError, explained
from hullwatch.output import case_text
from hullwatch.store.damage import explain_damage
from hullwatch.store.state import State
from hullwatch.triage import model_reports, wording
from hullwatch.triage.review_service import NotFoundError, ReviewService

SOURCE = "console"
FILTERS = (
    *(case_text.case_standing, case_text.standing_words, case_text.technique_words, case_text.ticket),
    *(case_text.weighty, case_text.first_of),
    *(history_pages.linked, text.byte_size, text.counted, text.duration, text.feature),
    *(wording.action_words, wording.ago, wording.decision_words, wording.ends, wording.facts, text.moment),
    *(wording.endpoint, wording.home_host, wording.rule_words, wording.step_words, wording.verdict_ends),
    *(wording.label_words, model_reports.change_words, model_reports.checks_of, model_reports.edit_words),
    *(model_reports.ranking_words, model_reports.indicator_words),
)


def create_app(pipeline: Pipeline, folder: Path, brokers: str | None, author: str, token: str) -> Flask:
    """`author` decides, until a browser gives another name."""
    with explained(folder), State(folder, pipeline) as state:
        ReviewService(pipeline, state, author)

    app = Flask("hullwatch.console")
    app.jinja_options = {"undefined": StrictUndefined, "finalize": _visible, "trim_blocks": True, "lstrip_blocks": True}
    app.jinja_env.filters.update({each.__name__: each for each in FILTERS}, number="{:,}".format, percent=_percent)
    app.jinja_env.globals.update(pipeline=pipeline, visit=visit.current)
    app.extensions[queue_pages.SHOWN] = queue_pages.ShownVerdicts()
    Guard(token).protect(app)
    modules = incident_pages, history_pages, decision_pages, rule_pages, queue_pages, class_pages
    for module in (*modules, learning_pages, model_pages):
        app.register_blueprint(module.pages)

    @app.get("/")
    def home() -> Response:
        return redirect(url_for("incidents.listing"))

    @app.before_request
    def open_state() -> None:
        if request.blueprint:
            g.state = State(folder, pipeline)
            g.visit = visit.Visit(ReviewService(pipeline, g.state, visit.author() or author, brokers, SOURCE))

    @app.teardown_request
    def close_state(_: BaseException | None) -> None:
        if "state" in g:
            g.pop("state").__exit__()

    @app.errorhandler(HullwatchError)
    def refused(error: HullwatchError) -> tuple[str, int]:
        status = HTTPStatus.NOT_FOUND if isinstance(error, NotFoundError) else HTTPStatus.CONFLICT
        return render_template("refusal.html" if "visit" in g else "trouble.html", message=str(error)), status

    @app.errorhandler(Exception)
    def unreadable(error: Exception) -> tuple[str, int]:
        message = f"{folder}: {error}. Check the disk."
        try:
            explain_damage(folder, error)
        except HullwatchError as damage:
            message = str(damage)
        else:
            if not isinstance(error, OSError | DatabaseError):
                raise error
        return render_template("trouble.html", message=message), HTTPStatus.SERVICE_UNAVAILABLE

    @app.errorhandler(HTTPException)
    def misdirected(error: HTTPException) -> tuple[str, int]:
        return render_template("trouble.html", message=error.description), error.code or HTTPStatus.BAD_REQUEST

    return app


def _visible(value: object) -> object:
    """Every value passes through here on its way to a page. Jinja then escapes the markup in it."""
    return text.printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _percent(share: float) -> str:
    """
    >>> _percent(0.26), _percent(0.0004), _percent(0)
    ('26%', '0.04%', '0%')
    """
    return f"{share:.0%}" if share >= 0.1 or share == 0 else f"{100 * share:.2g}%"
