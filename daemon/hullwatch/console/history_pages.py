"""Who talked to whom, the connections themselves, and their export."""

import re
from collections.abc import Iterator
from typing import Any

from flask import Blueprint, render_template, request, url_for
from markupsafe import Markup, escape
from werkzeug import Response

from hullwatch.console.visit import PAGE_ROWS, current
from hullwatch.errors import HullwatchError
from hullwatch.store.history.ecs_columns import seconds_of
from hullwatch.store.state import State
from hullwatch.text import printable
from hullwatch.triage.history_export import csv_lines, json_lines, rows_of
from hullwatch.triage.history_search import Search, query_of
from hullwatch.triage.search import incident_filter
from hullwatch.triage.search_terms import EDGES, terms

MAX_PAGED_ROWS = 100_000
MOST_LISTED = 8
ADDRESS_OR_NAME = re.compile(r"((?:\*\.)?[\w-]+(?:\.[\w-]+)+(?:/\d+)?|[0-9a-f]*:[0-9a-f]*:[0-9a-f:]*[0-9a-f](?:/\d+)?)")

pages = Blueprint("history", __name__)


@pages.get("/history")
def search() -> str:
    visit, (text, since, until) = current(), _asked()
    review, query = visit.review, query_of(text, since=since, until=until)
    if not text or visit.is_poll:
        return render_template("history.html", text=text, search=None)
    wanted, found = incident_filter(text=text, since=since, until=until), terms(text)
    return render_template(
        "history.html",
        text=text,
        host=found[0].text if [term.kind for term in found] == ["address"] and "/" not in found[0].text else "",
        incidents=review.state.incidents.find(wanted, MOST_LISTED),
        total=review.state.incidents.count(wanted),
        noted=review.state.decisions.with_note([word.strip(EDGES) or word for word in text.split()], MOST_LISTED),
        **answer(Search(review.pipeline, review.state, query)),
    )


@pages.get("/history.<any(csv, json):form>")
def export(form: str) -> Response:
    review, (text, since, until) = current().review, _asked()
    query = query_of(text, since=since, until=until)

    def lines() -> Iterator[bytes]:
        with State(review.state.path, review.pipeline) as state:  # The request's own is closed before the body is sent.
            arguments = review.pipeline, Search(review.pipeline, state, query).tables()
            yield from map(str.encode, csv_lines(*arguments)) if form == "csv" else json_lines(*arguments)

    response = Response(lines(), mimetype="text/csv" if form == "csv" else "application/x-ndjson")
    response.headers.set("Content-Disposition", "attachment", filename=f"connections.{form}")
    return response


def answer(search: Search) -> dict[str, Any]:
    """What `history_parts.html` shows: a page of pairs, or of connections."""
    visit, rows = current(), None
    if (offset := visit.page * PAGE_ROWS) >= MAX_PAGED_ROWS:
        raise HullwatchError(f"Pages end after {MAX_PAGED_ROWS:,} rows. Narrow the period, or export them all.")
    talkers = search.talkers(PAGE_ROWS, offset)
    if request.args.get("view") == "connections" or talkers.records == 1:
        table = search.latest(PAGE_ROWS, offset)
        timed = zip(rows_of(visit.review.pipeline, table), seconds_of(table).tolist(), strict=True)
        rows = [row | {"start": start} for row, start in timed]
    return {"search": search, "talkers": talkers, "rows": rows, "page_rows": PAGE_ROWS, "new": None}


def linked(text: str) -> Markup:
    """Each address and name in a text becomes a link to who talked to it. All else is escaped."""

    def link(word: str) -> Markup:
        kinds = [term.kind for term in terms(word)]
        if kinds not in (["name"], ["below"], ["mac"], ["address"]) or re.fullmatch(r"\d+(\.\d+){1,2}", word):
            return escape(word)
        return Markup('<a class="lookup" href="{}">{}</a>').format(url_for("history.search", find=word), word)

    pieces = ADDRESS_OR_NAME.split(printable(text))
    return Markup().join(link(piece) if place % 2 else piece for place, piece in enumerate(pieces))


def _asked() -> tuple[str, str, str]:
    text, since, until = (request.args.get(name, "").strip() for name in ("find", "since", "until"))
    return text, since, until
