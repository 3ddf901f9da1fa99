"""The pages that list cases, and the actions on them."""

from dataclasses import asdict, dataclass, replace
from http import HTTPStatus
from typing import Any, Self

from flask import Blueprint, abort, g, redirect, render_template, request, url_for
from werkzeug import Response

from hullwatch.config.pipeline import UNKNOWN
from hullwatch.console import evidence
from hullwatch.console.review_service import ATTACK, ReviewService
from hullwatch.errors import HullwatchError

PAGE = 50
LAST_PAGE = 100_000
TAB = "/<any(incidents, queue, decisions):tab>"

pages = Blueprint("cases", __name__)


@dataclass(frozen=True)
class Place:
    """Where the analyst is. Every link and form carries it."""

    tab: str
    page: int = 0
    find: str = ""
    held: str = ""
    """The name of the worklist."""
    at: str = ""
    """The key of the open case."""

    @classmethod
    def asked(cls, tab: str) -> Self:
        given = request.args
        if not 0 <= (page := given.get("page", 0, int)) <= LAST_PAGE:
            abort(HTTPStatus.NOT_FOUND)
        return cls(tab, page, given.get("find", "").strip(), given.get("held", ""), given.get("at", ""))

    def url(self, view: str = "show", **changes: Any) -> str:
        return url_for(f"cases.{view}", **{name: value for name, value in (asdict(self) | changes).items() if value})


@pages.get(TAB)
def show(tab: str) -> str:
    desk: ReviewService = g.desk
    place = Place.asked(tab)
    fresh = desk.cases(tab, PAGE + 1, place.page * PAGE, place.find)
    if not (held := g.worklists.held(place.held)) and (held := fresh[:PAGE]):
        place = replace(place, held=g.worklists.hold(held))
    cases = [desk.case(case.key, held) or case for case in held]
    case = desk.case(place.at, cases) or next(iter(cases), None)
    decisions = desk.decisions.standing([each.key for each in (*cases, case) if each])
    return render_template(
        "cases.html",
        place=replace(place, at=case.key if case else ""),
        cases=cases,
        case=case,
        new=len({each.key for each in fresh[:PAGE]} - {each.key for each in cases}),
        more=len(fresh) > PAGE,
        decisions={key: (decision, desk.progress(decision)) for key, decision in decisions.items()},
        just=desk.decisions.of_batch(request.args.get("decided", "")),
        confirmed=case and (ATTACK if case.class_ == UNKNOWN else case.class_),
        features=case and evidence.features(desk.pipeline, desk.state.recent, case),
        examples=case and evidence.examples(desk.state.recent, case),
    )


@pages.post(f"{TAB}/decide")
def decide(tab: str) -> Response:
    """Then go on to the next case that has no decision."""
    desk: ReviewService = g.desk
    place = Place.asked(tab)
    held = g.worklists.held(place.held) or desk.cases(tab, PAGE, place.page * PAGE, place.find)
    if (case := desk.case(place.at, held)) is None:
        raise HullwatchError("That is no longer on the list, and nothing was labelled. Reload the page.")
    decision = desk.decide(case, request.form["label"])
    keys = [each.key for each in held]
    ahead = keys[keys.index(case.key) :] if case.key in keys else []
    decided = desk.decisions.standing(ahead)
    following = next((key for key in ahead if key not in decided), case.key)
    return redirect(place.url(at=following, decided=decision.batch), HTTPStatus.SEE_OTHER)


@pages.post(f"{TAB}/undo")
def undo(tab: str) -> Response:
    decision = g.desk.undo(request.form["batch"])
    return redirect(Place.asked(tab).url(at=decision.subject, undone=1), HTTPStatus.SEE_OTHER)
