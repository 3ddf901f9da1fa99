"""What every page needs for one request: the review service, the daemon's state, and the way to other pages."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from http import HTTPStatus
from typing import Any
from urllib.parse import quote, unquote, urlencode

from flask import abort, g, redirect, request
from werkzeug import Response

from hullwatch.store.incidents.decisions import Decision
from hullwatch.triage.decision_stages import Stage, stages
from hullwatch.triage.overview import Overview
from hullwatch.triage.review_service import ReviewService

PAGE_ROWS = 50
LAST_PAGE = 1_000_000
AUTHOR_COOKIE, LONGEST_AUTHOR = "hullwatch-author", 60
OWN_PAGE = re.compile(r"/\w[!-~]*", re.ASCII)


@dataclass(frozen=True)
class Visit:
    review: ReviewService

    @cached_property
    def overview(self) -> Overview:
        return Overview.of(self.review.state)

    @cached_property
    def last_step(self) -> list[Decision]:
        return self.review.state.decisions.last_step(self.review.author)

    @cached_property
    def just_undone(self) -> list[Decision]:
        """What the analyst undid, if that is the last thing that they did."""
        undone = self.review.state.decisions.last_undone(self.review.author)
        is_last = undone and (not self.last_step or self.last_step[0].time < (undone[0].undone or 0))
        return undone if is_last else []

    @cached_property
    def keys(self) -> dict[str, int]:
        return self.review.state.decisions.keys(self.review.classes())

    @property
    def is_poll(self) -> bool:
        """Whether the script asks, to update the parts that are marked live. It needs none of the costly ones."""
        return "X-Poll" in request.headers

    @property
    def page(self) -> int:
        if not 0 <= (page := request.args.get("page", 0, int)) <= LAST_PAGE:
            abort(HTTPStatus.NOT_FOUND)
        return page

    @property
    def back(self) -> str:
        """The page that a question was asked from."""
        return _own_page(request.values.get("back", ""))

    def stages(self, decisions: Sequence[Decision]) -> dict[str, Stage]:
        return stages(self.review.state, self.overview, decisions)

    def url(self, path: str | None = None, **changes: Any) -> str:
        """This page or another, with this one's query but for the changes. Empty values are left out."""
        query = {name: value for name, value in (request.args.to_dict() | changes).items() if value}
        return f"{quote(path or request.path)}?{urlencode(query)}".removesuffix("?")


def current() -> Visit:
    visit: Visit = g.visit
    return visit


def author() -> str:
    return request.form.get("by", unquote(request.cookies.get(AUTHOR_COOKIE, ""))).strip()[:LONGEST_AUTHOR]


def see(url: str) -> Response:
    """The answer to an action. The browser remembers the name that it was made under."""
    response = redirect(_own_page(url), HTTPStatus.SEE_OTHER)
    if "by" in request.form:
        response.set_cookie(AUTHOR_COOKIE, quote(author()), max_age=365 * 86_400, httponly=True, samesite="Lax")
    return response


def _own_page(url: str) -> str:
    return url if OWN_PAGE.fullmatch(url) else "/incidents"
