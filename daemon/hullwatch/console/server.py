"""The console's web server."""

import logging
import os
import secrets
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from ipaddress import ip_address
from pathlib import Path
from threading import Thread
from typing import Any
from urllib.parse import urlencode

from waitress import create_server, wasyncore

from hullwatch.config.pipeline import Pipeline
from hullwatch.console import TOKEN_VARIABLE
from hullwatch.console.app import create_app
from hullwatch.errors import HullwatchError
from hullwatch.service.labels.outbox_relay import relaying

SHORTEST_TOKEN = 16
LARGEST_REQUEST = 500_000

log = logging.getLogger(__name__)


@contextmanager
def serving(
    pipeline: Pipeline, folder: Path, brokers: str | None, author: str, address: tuple[str, int] = ("127.0.0.1", 0)
) -> Iterator[str]:
    """Serve an existing state folder from a background thread. Yields the URL, with the token in it."""
    token, channels = _token(), dict[int, Any]()
    app = create_app(pipeline, folder, brokers, author, token)
    # A browser asks for several things at once, which waitress would report as a backlog.
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    with _bound(address) as listener, relaying(pipeline, folder, brokers):
        server = create_server(app, channels, sockets=[listener], max_request_body_size=LARGEST_REQUEST)
        (thread := Thread(target=server.run, name="console", daemon=True)).start()
        try:
            yield f"{_origin(listener)}/?{urlencode({'token': token})}"
        finally:
            server.task_dispatcher.shutdown()
            server.trigger.pull_trigger(lambda: wasyncore.close_all(channels))
            thread.join()


def _token() -> str:
    token = os.environ.get(TOKEN_VARIABLE, "").strip() or secrets.token_urlsafe(24)
    if len(token) < SHORTEST_TOKEN:
        raise HullwatchError(
            f"{TOKEN_VARIABLE}: too easy to guess. Give {SHORTEST_TOKEN} characters or more, or unset it to get one."
        )
    return token


def _bound(address: tuple[str, int]) -> socket.socket:
    host, port = address
    try:
        listener = socket.create_server(address, family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise HullwatchError(f"{host}:{port}: {error.strerror}. Choose another address with --listen.") from None
    if not ip_address(listener.getsockname()[0]).is_loopback:
        log.warning("The console speaks plain HTTP, and other hosts can reach %s. Put TLS in front of it.", host)
    return listener


def _origin(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
