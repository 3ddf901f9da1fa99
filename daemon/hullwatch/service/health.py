"""`/metrics`, `/healthz` and `/readyz`."""

import logging
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from hullwatch.errors import HullwatchError
from hullwatch.pace import Every
from hullwatch.service.metrics import Metrics
from hullwatch.store.daemon_status import STUCK_SECONDS

DEFAULT_ADDRESS = ("127.0.0.1", 9477)
GRACE_SECONDS = 1.0
"""A fault that passes sooner is not logged."""
REMINDER_SECONDS = 300

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Trouble:
    text: str
    is_fault: bool = False
    """Whether to warn of it. Starting and learning a baseline are no faults."""


class Health:
    """The loop says here that it is alive, and what keeps it from its work."""

    def __init__(self, metrics: Metrics) -> None:
        self.metrics = metrics
        self._beat = time.monotonic()
        self._trouble: Trouble | None = Trouble("starting")
        self._fault_since: float | None = None
        self._reminder = Every(REMINDER_SECONDS)
        metrics.ready.set_function(lambda: self.unready() is None)

    def beat(self, trouble: Trouble | None) -> None:
        self._beat = time.monotonic()
        if self._trouble and not trouble:
            log.info("Ready.")
        if not (trouble and trouble.is_fault):
            self._fault_since = None
        elif self._fault_since is None:
            self._fault_since = self._beat
            self._reminder.postpone(GRACE_SECONDS)
        elif self._reminder.due():
            log.warning("Not ready: %s.", trouble.text)
        self._trouble = trouble

    def stuck(self) -> str | None:
        return f"the loop has not run for {STUCK_SECONDS} s" if time.monotonic() - self._beat > STUCK_SECONDS else None

    def unready(self) -> str | None:
        trouble = self._trouble
        return self.stuck() or (trouble.text if trouble else None)


@contextmanager
def serve(health: Health, address: tuple[str, int] | None) -> Iterator[None]:
    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            if path == "/metrics":
                self._answer(HTTPStatus.OK, generate_latest(health.metrics.registry))
            elif check := {"/healthz": health.stuck, "/readyz": health.unready}.get(path):
                trouble = check()
                self._answer(
                    HTTPStatus.SERVICE_UNAVAILABLE if trouble else HTTPStatus.OK, f"{trouble or 'ok'}\n".encode()
                )
            else:
                self._answer(HTTPStatus.NOT_FOUND, b"Try /metrics, /healthz or /readyz.\n")

        def _answer(self, status: HTTPStatus, body: bytes) -> None:
            self.send_response(status)
            self.send_header("Content-Type", CONTENT_TYPE_PLAIN_0_0_4)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: object, **__: object) -> None:
            """A scrape is no news."""

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if address and ":" in address[0] else socket.AF_INET

        def handle_error(self, *_: object, **__: object) -> None:
            log.debug("A client of the metrics server went away.", exc_info=True)

    try:
        server = Server(address or DEFAULT_ADDRESS, Handler)
    except OSError as error:
        if address:
            raise HullwatchError(f"--listen {address[0]}:{address[1]}: {error.strerror}.") from None
        log.warning(
            "Port %d is taken. Choose one with --listen, so that Prometheus finds this daemon.", DEFAULT_ADDRESS[1]
        )
        server = Server((DEFAULT_ADDRESS[0], 0), Handler)
    log.info("Metrics at http://%s:%d/metrics", *server.server_address[:2])
    with server:
        Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()
