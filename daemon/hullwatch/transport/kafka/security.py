"""TLS, SASL and OAuth, as options of kafka-python's clients."""

import logging
import os
import ssl
import time
from base64 import b64encode
from pathlib import Path
from typing import Any
from urllib.parse import quote_plus, urlencode
from urllib.request import Request, urlopen

import msgspec
from kafka.net.sasl.oauth import AbstractTokenProvider

from hullwatch.config.sections import Kafka
from hullwatch.errors import HullwatchError

PASSWORD_VARIABLE = "HULLWATCH_KAFKA_PASSWORD"
TOKEN_TIMEOUT_SECONDS = 5

log = logging.getLogger(__name__)


def security_options(settings: Kafka) -> dict[str, Any]:
    options: dict[str, Any] = {"security_protocol": settings.security}
    if "SSL" in settings.security:
        options["ssl_context"] = _tls(settings)
    if "SASL" not in settings.security:
        return options
    options["sasl_mechanism"] = settings.mechanism
    if settings.mechanism == "OAUTHBEARER":
        return options | {"sasl_oauth_token_provider": BearerTokens(settings)}
    return options | {"sasl_plain_username": _username(settings), "sasl_plain_password": _password(settings)}


class TokenResponse(msgspec.Struct):
    access_token: str
    expires_in: float = 300


class BearerTokens(AbstractTokenProvider):  # type: ignore[misc]
    """Tokens from OAuth's client credentials grant (RFC 6749, section 4.4), or from a file that something renews."""

    def __init__(self, settings: Kafka) -> None:
        self._settings, self._token, self._renew_at = settings, "", 0.0
        self._renew()

    def token(self) -> str:
        """Runs on a client's I/O thread at each authentication. A failed renewal leaves the last token in use."""
        if time.monotonic() >= self._renew_at:
            try:
                self._renew()
            except HullwatchError as error:
                log.warning("%s", error)
                self._renew_at = time.monotonic() + 2 * TOKEN_TIMEOUT_SECONDS
        return self._token

    def extensions(self) -> dict[str, str]:
        return self._settings.extensions

    def _renew(self) -> None:
        settings = self._settings
        if not (url := settings.token_url):
            self._token = _password(settings)
            return
        form = {"grant_type": "client_credentials"} | ({"scope": settings.scope} if settings.scope else {})
        request = Request(url, urlencode(form).encode())
        credentials = f"{quote_plus(_username(settings))}:{quote_plus(_password(settings))}"
        request.add_unredirected_header("Authorization", f"Basic {b64encode(credentials.encode()).decode()}")
        context = ssl.create_default_context()
        try:
            if settings.ca_file:
                context.load_verify_locations(settings.ca_file)
            with urlopen(request, timeout=TOKEN_TIMEOUT_SECONDS, context=context) as answer:
                response = msgspec.json.decode(answer.read(1 << 20), type=TokenResponse, strict=False)
        except (OSError, msgspec.DecodeError) as error:
            raise HullwatchError(f"{url}: no OAuth token: {error}. Check kafka.username and its secret.") from None
        self._token, self._renew_at = response.access_token, time.monotonic() + response.expires_in / 2


def _tls(settings: Kafka) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=settings.ca_file)
        if settings.cert_file:
            context.load_cert_chain(settings.cert_file, settings.key_file, os.environ.get("HULLWATCH_KEY_PASSWORD", ""))
    except OSError as error:
        files = ", ".join(filter(None, (settings.ca_file, settings.cert_file, settings.key_file)))
        raise HullwatchError(f"{files}: cannot be used for TLS: {error}.") from None
    return context


def _username(settings: Kafka) -> str:
    if not settings.username:
        raise HullwatchError("SASL needs kafka.username.")
    return settings.username


def _password(settings: Kafka) -> str:
    password = os.environ.get(PASSWORD_VARIABLE)
    if settings.password_file:
        try:
            password = Path(settings.password_file).read_text(encoding="utf-8-sig").rstrip("\r\n")
        except OSError as error:
            raise HullwatchError(f"{settings.password_file}: {error.strerror}.") from None
    if not password:
        raise HullwatchError(f"SASL needs a password or a token, in kafka.password_file or {PASSWORD_VARIABLE}.")
    return password
