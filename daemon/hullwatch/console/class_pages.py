"""The attack classes: rename, merge and remove."""

from flask import Blueprint, flash, render_template, request
from werkzeug import Response

from hullwatch.console.visit import current, see
from hullwatch.errors import HullwatchError
from hullwatch.triage.class_editing import attack_classes, editable, remove_class, rename_class

pages = Blueprint("classes", __name__)


@pages.get("/classes")
def listing() -> str:
    return render_template("classes.html", classes=attack_classes(current().review))


@pages.get("/classes/<any(rename, merge, remove):action>")
def ask(action: str) -> str:
    review = current().review
    found = editable(review, request.args["class"])
    others = [name for name in review.classes() if name != found.name]
    return render_template("edit_class.html", action=action, found=found, others=others)


@pages.post("/classes/<any(rename, merge, remove):action>")
def edit(action: str) -> Response:
    review, name = current().review, request.form["class"]
    if editable(review, name).contents != request.form["contents"]:
        raise HullwatchError(f"The labels of {name} have changed in the meantime. Nothing was done; look again.")
    if action == "remove":
        flash(f"Removed {name}, with {remove_class(review, name).contents}.")
    else:
        _, new = rename_class(review, name, request.form["name"], merge=action == "merge")
        flash(f"{name} is now {'part of ' * (action == 'merge')}{new}.")
    return see("/classes")
