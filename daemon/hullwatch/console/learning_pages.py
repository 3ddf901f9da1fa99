"""What decisions have taught: its effect, the indicators, the exports, and releasing what a rollback set aside."""

from flask import Blueprint, flash, render_template, request
from werkzeug import Response

from hullwatch.console.visit import current, see
from hullwatch.text import counted
from hullwatch.triage.indicator_files import indicators, threat_list, zeek_intel
from hullwatch.triage.ranking_files import exported
from hullwatch.triage.review_service import NotFoundError

MAX_SHOWN = 500

pages = Blueprint("learning", __name__)


@pages.get("/learning")
def summary() -> str:
    visit = current()
    found = {} if visit.is_poll else indicators(visit.review.state)
    latest = sorted(found.items(), key=lambda item: -item[1].end)[:MAX_SHOWN]
    return render_template("learning.html", indicators=latest, total=len(found))


@pages.get("/learning/<any('ranking.jsonl', 'confirmed.txt', 'confirmed.dat'):name>")
def export(name: str) -> Response:
    review = current().review
    if name == "ranking.jsonl":
        body = b"".join(exported(review))
    else:
        body = "".join((threat_list if name.endswith(".txt") else zeek_intel)(indicators(review.state))).encode()
    response = Response(body, mimetype="text/plain")
    response.headers.set("Content-Disposition", "attachment", filename=name)
    return response


@pages.get("/learning/release")
def ask_release() -> str:
    ids, aside = request.args.getlist("decision"), current().review.state.decisions.set_aside()
    if not (decisions := [each for each in aside if each.id in ids or not ids]):
        raise NotFoundError("No such decision is set aside, or no longer.")
    return render_template("release.html", decisions=decisions[:MAX_SHOWN])


@pages.post("/learning/release")
def release() -> Response:
    count = current().review.state.decisions.release(request.form.getlist("decision"))
    flash(f"Released {counted(count, 'decision')} to the ranking.")
    return see("/quarantine")
