"""Post each case to a webhook when it reaches the chosen severity, and again when there is news of it.

It runs in a thread with its own connection to the state folder, so a slow receiver never holds up scoring. What is
owed follows from the incident store, so a restart loses nothing.
"""

import logging
import os
import re
import socket
import sqlite3
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.client import HTTPConnection, HTTPException, HTTPResponse
from pathlib import Path
from threading import Event, Thread
from typing import Any
from urllib.error import HTTPError, URLError
from urllib.request import HTTPHandler, HTTPRedirectHandler, HTTPSHandler, Request, build_opener

from hullwatch.config.pipeline import Pipeline
from hullwatch.errors import HullwatchError, explained
from hullwatch.incidents.case_story import CaseStory
from hullwatch.incidents.incident import SEVERITIES
from hullwatch.service.case_news import News, ecs_message, news_of, slack_message
from hullwatch.store.state import State

URL_VARIABLE = "HULLWATCH_WEBHOOK_URL"
URL = re.compile(r"https?://(\[[0-9a-f:.]+\]|[\w.-]+)(:\d{1,5})?([/?][!-~]*)?", re.ASCII | re.IGNORECASE)
POLL_SECONDS = 2.0
TIMEOUT_SECONDS = 10.0
LONGEST_PAUSE = 600.0

log = logging.getLogger(__name__)


class _NoRedirects(HTTPRedirectHandler):
    """A redirect would turn the POST into a GET, and its success would hide that nothing arrived."""

    def redirect_request(self, *_: object, **__: object) -> None:
        return None


class _Deadline(HTTPHandler, HTTPSHandler):
    """Ends a request that takes too long as a whole. A socket's timeout starts again with each byte that arrives."""

    expired = False

    def do_open(self, http_class: Any, req: Request, **options: Any) -> HTTPResponse:
        connections, done = list[HTTPConnection](), Event()

        def connect(host: str, **settings: Any) -> HTTPConnection:
            connections.append(http_class(host, **settings))
            return connections[-1]

        def watch() -> None:
            while not done.wait(POLL_SECONDS if self.expired else TIMEOUT_SECONDS):
                self.expired = True
                for sock in filter(None, (each.sock for each in connections)):
                    with suppress(OSError):
                        socket.socket.shutdown(sock, socket.SHUT_RDWR)  # Below TLS, whose state is the reader's.

        Thread(target=watch, name="webhook deadline", daemon=True).start()
        try:
            return super().do_open(connect, req, **options)
        finally:
            done.set()


class Notifier:
    def __init__(self, pipeline: Pipeline, state: State, url: str) -> None:
        self._pipeline, self._url = pipeline, url
        self._attempts = deque[float](maxlen=pipeline.webhook.per_minute)
        self._pause = self._retry_at = 0.0
        self._idle_at = -1
        """The revision of the incidents at which nothing was owed."""
        self._incidents, self._cases, self._store = state.incidents, state.cases, state.notifications
        self._store.forget_evicted()

    def step(self, now: float) -> bool:
        """Post at most one message. Returns whether one was delivered."""
        incidents, store = self._incidents, self._store
        limited = len(self._attempts) == self._attempts.maxlen and now - self._attempts[0] < 60
        if limited or now < self._retry_at or (revision := incidents.revision()) == self._idle_at:
            return False
        if (news := self._next_news()) is None:
            self._idle_at = revision
            return False
        self._attempts.append(now)
        message = ecs_message if self._pipeline.webhook.format == "ecs" else slack_message
        if (failure := self._post(message(self._pipeline, news))) is None:
            self._pause = 0.0
            self._mark_told(news.case)
            store.clear_fault()
            return True
        fault, asked_pause = failure
        self._pause = min(max(2 * self._pause, POLL_SECONDS, asked_pause), LONGEST_PAUSE)
        self._retry_at = now + self._pause
        store.failed((each.id for each in news.case.undecided), fault)
        log.warning("The webhook failed: %s. Trying again in %.0f s.", fault, self._pause)
        return False

    def _next_news(self) -> News | None:
        severity = SEVERITIES[self._pipeline.webhook.severity]
        while (id_ := self._store.next_changed(severity)) and (case := self._cases.get(id_)):
            if news := news_of(case, self._store.told([each.id for each in case.told])):
                return news
            self._mark_told(case)
        return None

    def _mark_told(self, case: CaseStory) -> None:
        self._store.mark_told((each.id for each in case.undecided), case.lead.severity)

    def _post(self, body: bytes) -> tuple[str, float] | None:
        """The fault, never with the URL in it, and the pause that the receiver asks for."""
        request = Request(self._url, body, {"Content-Type": "application/json", "User-Agent": "Hullwatch"})
        deadline, late = _Deadline(), (f"no whole answer within {TIMEOUT_SECONDS:g} s", 0.0)
        try:
            build_opener(_NoRedirects, deadline).open(request, timeout=TIMEOUT_SECONDS).close()
        except HTTPError as error:
            with error:
                pause = error.headers.get("Retry-After", "")
            return f"the receiver answered with status {error.code}", float(pause) if pause.isdecimal() else 0.0
        except (OSError, HTTPException, ValueError, OverflowError) as error:
            cause = error.reason if isinstance(error, URLError) else error
            why = getattr(cause, "strerror", None) or type(cause).__name__
            return late if deadline.expired else (f"no answer ({why})", 0.0)
        return late if deadline.expired else None


def webhook_url(pipeline: Pipeline) -> str | None:
    if not (file := pipeline.webhook.url_file) and not os.environ.get(URL_VARIABLE, "").strip():
        return None
    with explained(file):
        url = (Path(file).read_text("utf-8-sig", "replace") if file else os.environ[URL_VARIABLE]).strip()
    if not URL.fullmatch(url):
        raise HullwatchError(f"{file or URL_VARIABLE}: not a webhook's URL. Give one like https://HOST/PATH, alone.")
    return url


@contextmanager
def notifying(pipeline: Pipeline, state: State, url: str | None) -> Iterator[None]:
    """Notify in the background, if a URL is set."""
    stopping = Event()
    if state.notifications.fault():
        state.notifications.clear_fault()
    if url:
        log.info("Cases of %s severity or worse go to the webhook.", pipeline.webhook.severity)
        Thread(target=_notify, args=(pipeline, state.path, url, stopping), name="webhook", daemon=True).start()
    try:
        yield
    finally:
        stopping.set()


def _notify(pipeline: Pipeline, folder: Path, url: str, stopping: Event) -> None:
    while not stopping.is_set():
        try:
            with State(folder) as state:
                notifier = Notifier(pipeline, state, url)
                while not stopping.wait(0 if notifier.step(time.monotonic()) else POLL_SECONDS):
                    pass
        except (sqlite3.DatabaseError, HullwatchError) as error:
            log.warning("The webhook cannot read the incidents: %s. Trying again in a minute.", error)
            stopping.wait(60)
