"""The incidents and the connections whose decisions would teach the most."""

from collections.abc import Iterable
from threading import Lock

from flask import Blueprint, current_app, render_template, request

from hullwatch.console.visit import current
from hullwatch.output.verdict_documents import Document
from hullwatch.store.labels.labelled_records import features_of
from hullwatch.triage.incident_queue import questions
from hullwatch.triage.review_service import NotFoundError

SHOWN = "shown verdicts"
REMEMBERED = 5000

pages = Blueprint("queue", __name__)


class ShownVerdicts:
    """The trainer renews the queue every few seconds. What an analyst is reading must outlast that."""

    def __init__(self) -> None:
        self._verdicts: dict[str, Document] = {}
        self._lock = Lock()

    def add(self, verdicts: Iterable[Document]) -> None:
        with self._lock:
            for verdict in verdicts:
                self._verdicts.pop(verdict["event"]["id"], None)
                self._verdicts[verdict["event"]["id"]] = verdict
            for id_ in list(self._verdicts)[:-REMEMBERED]:
                del self._verdicts[id_]

    def get(self, id_: str) -> Document | None:
        with self._lock:
            return self._verdicts.get(id_)


def shown(id_: str) -> Document:
    verdict: Document | None = current_app.extensions[SHOWN].get(id_)
    if verdict is None:
        raise NotFoundError(f"The connection {id_} is not in the queue.")
    return verdict


@pages.get("/queue")
def listing() -> str:
    visit = current()
    review, queued = visit.review, visit.review.queue()
    current_app.extensions[SHOWN].add(queued)
    verdict = shown(asked) if (asked := request.args.get("at")) else next(iter(queued), None)
    ids, id_ = [each["event"]["id"] for each in queued], verdict["event"]["id"] if verdict else ""
    place = ids.index(id_) if id_ in ids else -1
    stored = None if visit.is_poll or not id_ else next(review.state.recent.find([id_]), None)
    return render_template(
        "queue.html",
        here=visit.url(at=id_),
        queued=queued,
        questions=[] if visit.is_poll else questions(review.state.incidents),
        verdict=verdict,
        following=visit.url(at=ids[place + 1]) if place + 1 < len(ids) else None,
        preceding=visit.url(at=ids[place - 1]) if place > 0 else None,
        standing=review.state.decisions.standing([id_]).get(id_),
        incident=stored and review.state.incidents.get(stored.incidents[0]),
        features=features_of(review.pipeline, stored.batch, 0) if stored else {},
    )
