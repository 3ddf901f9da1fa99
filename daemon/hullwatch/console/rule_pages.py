"""The rules: list, add, export and remove."""

from flask import Blueprint, flash, render_template, request
from werkzeug import Response

from hullwatch.console.visit import PAGE_ROWS, current, see
from hullwatch.detectors.registry import DETECTORS
from hullwatch.errors import HullwatchError
from hullwatch.triage.review_service import NotFoundError
from hullwatch.triage.rule_editing import FIELDS, preview_one, typed_rule
from hullwatch.triage.rule_files import as_toml
from hullwatch.triage.wording import rule_words

pages = Blueprint("rules", __name__)


@pages.get("/rules")
def listing() -> str:
    return render_template("rules.html", rules=current().review.rules())


@pages.get("/rules.toml")
def export() -> Response:
    tables = (table for rule in current().review.state.incidents.rules() for table in as_toml(rule))
    response = Response("\n".join(tables), mimetype="application/toml")
    response.headers.set("Content-Disposition", "attachment", filename="rules.toml")
    return response


@pages.get("/rules/add")
def draft() -> str:
    """The form, and once it is filled in, what the rule would have matched."""
    review, found, fault = current().review, None, ""
    typed = {name: request.args.get(name, "") for name in FIELDS}
    if any(name in request.args for name in FIELDS):
        try:
            found = preview_one(review, typed_rule(review, **typed))
        except HullwatchError as error:
            fault = str(error)
    kinds = [*sorted(DETECTORS), *(name for name in review.classes() if name not in DETECTORS)]
    return render_template("add_rule.html", typed=typed, kinds=kinds, preview=found, fault=fault, most=PAGE_ROWS)


@pages.post("/rules/add")
def add() -> Response:
    review = current().review
    found = preview_one(review, typed_rule(review, **{name: request.form.get(name, "") for name in FIELDS}))
    review.change_rules(found.new)
    flash(f"Silenced: {rule_words(found.new[0])}.")
    return see("/rules")


@pages.get("/rules/remove")
def ask_removal() -> str:
    review, id_ = current().review, request.args["rule"]
    if (found := next((each for each in review.rules() if each[0].id == id_), None)) is None:
        raise NotFoundError(f"There is no rule {id_}. It may have been removed already.")
    return render_template("remove_rule.html", rule=found[0], incidents=found[1], made=review.state.decisions.get(id_))


@pages.post("/rules/remove")
def remove_rule() -> Response:
    visit = current()
    flash(f"No longer silenced: {rule_words(visit.review.remove_rule(request.form['rule']))}.")
    return see(visit.back)
