"""The list of cases, a case, an incident, its connections, and a host."""

from collections.abc import Iterator
from typing import Any

from flask import Blueprint, redirect, render_template, request, url_for
from werkzeug import Response

from hullwatch.console.history_pages import answer
from hullwatch.console.visit import PAGE_ROWS, current
from hullwatch.detectors.registry import DETECTORS
from hullwatch.incidents.case_story import StoryStep
from hullwatch.incidents.incident import SEVERITIES
from hullwatch.store.incidents.incident_store import DECISIONS, IncidentFilter
from hullwatch.store.state import State
from hullwatch.triage.connection_lists import as_csv, incident_activity, page_of, runs_of
from hullwatch.triage.host_period import host_search, new_pairs
from hullwatch.triage.search import incident_filter

MOST_NEIGHBOURS = 8
MAX_LISTED = 200
"""Of the incidents in one step of a case."""

pages = Blueprint("incidents", __name__)


@pages.get("/incidents")
@pages.get("/incidents/<id_>")
def listing(id_: str = "") -> str | Response:
    """The list with a case or an incident beside it. A narrow screen shows the list alone, or with an id that alone."""
    visit, given = current(), request.args
    review, store = visit.review, visit.review.state.cases
    # A search looks among all incidents, unless the filters say otherwise.
    severity, decision = ("low", "all") if given.get("find", "").strip() else ("medium", "undecided")
    chosen = {name: given.get(name, "").strip() for name in ("find", "host", "kind", "site", "since", "until")}
    chosen |= {"severity": given.get("severity") or severity, "decision": given.get("decision") or decision}
    wanted = incident_filter(
        text=chosen["find"],
        address=chosen["host"],
        kinds=[chosen["kind"]] if chosen["kind"] else [],
        **{name: chosen[name] for name in ("severity", "decision", "site", "since", "until")},
    )
    total = len(ranked := store.ranked(wanted))
    if not (total or id_) and chosen["find"] and list(given) == ["find"] and not visit.is_poll:
        return redirect(url_for("history.search", find=chosen["find"]))
    page = min(visit.page, max(total - 1, 0) // PAGE_ROWS)
    # The rows just before and after the page let j and k go on across its ends.
    first = max(page * PAGE_ROWS - 1, 0)
    window = dict(enumerate(store.whole(ranked[first : first + PAGE_ROWS + 2]), first))
    rows = [case for place, case in window.items() if place // PAGE_ROWS == page]
    asked = (id_ or given.get("at") or (rows[0].id if rows else "")).strip().lower()
    case, incident = review.find(asked) if asked else (None, None)

    def url_of(place: int) -> str | None:
        if place not in window:
            return None
        return visit.url(f"/incidents/{window[place].id}", page=place // PAGE_ROWS, at="")

    place = next((place for place, each in window.items() if case and each.id == case.id), None)
    following = url_of(page * PAGE_ROWS if place is None else place + 1)
    preceding = None if place is None else url_of(place - 1)
    standing = incident and review.state.decisions.standing([incident.id]).get(incident.id)
    return render_template(
        "incidents.html",
        here=visit.url(page=page, at=not id_ and asked),
        opened=bool(id_),
        chosen=chosen,
        choices={
            "kind": DETECTORS,
            "severity": SEVERITIES,
            "decision": DECISIONS,
            "site": review.state.incidents.sites(),
        },
        rows=rows,
        total=total,
        hidden=0 if total or wanted == wanted.widened() else len(store.ranked(wanted.widened())),
        page=page,
        pages=-(-total // PAGE_ROWS),
        following=following,
        preceding=preceding,
        asked=asked,
        case=case,
        most_listed=MAX_LISTED,
        incident=incident,
        step=incident and StoryStep([incident]),
        standing=standing,
        activity=incident and not visit.is_poll and incident_activity(review.state, incident),
        neighbours=review.neighbours(incident, MOST_NEIGHBOURS) if incident and not visit.is_poll else [],
    )


@pages.get("/incidents/<id_>/connections")
def connections(id_: str) -> str:
    visit = current()
    incident = visit.review.incident(id_)
    runs = () if visit.is_poll else runs_of(visit.review.state, incident.id)
    rows = page_of(runs, PAGE_ROWS + 1, visit.page * PAGE_ROWS)
    return render_template("connections.html", incident=incident, rows=rows[:PAGE_ROWS], more=len(rows) > PAGE_ROWS)


@pages.get("/incidents/<id_>/connections.csv")
def export(id_: str) -> Response:
    review = current().review
    incident = review.incident(id_)

    def lines() -> Iterator[str]:
        with State(review.state.path) as state:  # The request's own is closed before the body is sent.
            yield from as_csv(runs_of(state, incident.id))

    response = Response(lines(), mimetype="text/csv")
    response.headers.set("Content-Disposition", "attachment", filename=f"incident-{incident.id}.csv")
    return response


@pages.get("/hosts/<path:address>")
def host(address: str) -> str:
    visit = current()
    store = visit.review.state.incidents
    wanted = IncidentFilter(address=address)
    found: dict[str, Any] = {"search": None}
    if not visit.is_poll:
        state, period = visit.review.state, (request.args.get(name, "") for name in ("since", "until"))
        found = answer(search := host_search(visit.review.pipeline, state, address, *period))
        found["new"] = new_pairs(state, search, address, found["talkers"].pairs)
    return render_template(
        "host.html",
        address=address,
        incidents=store.find(wanted, PAGE_ROWS),
        total=store.count(wanted),
        rules=[rule for rule in store.rules() if any(each.names_host(address) for each in rule.patterns)],
        **found,
    )
