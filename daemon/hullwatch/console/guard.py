"""Who may use the console: the holder of its token, from its own pages."""

import hmac
from http import HTTPStatus
from secrets import token_urlsafe
from urllib.parse import quote, urlencode

from flask import Flask, abort, g, make_response, redirect, render_template, request
from werkzeug import Response

POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self' 'nonce-{nonce}'; img-src 'self'; connect-src 'self';"
    " form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
HEADERS = {
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    def __init__(self, token: str) -> None:
        self._token = token
        # Browsers share cookies between the ports of a host, so each console's cookie has a name of its own.
        self._cookie, self._pass = f"hullwatch-{self._derived('name')[:8]}", self._derived("pass")
        self._proof = self._derived("proof")

    def protect(self, app: Flask) -> None:
        app.before_request(self._admit)
        app.after_request(_harden)
        app.secret_key = self._derived("session")
        app.config.update(SESSION_COOKIE_NAME=f"{self._cookie}-notices", SESSION_COOKIE_SAMESITE="Lax")
        app.jinja_env.globals["proof"] = self._proof

    def _admit(self) -> Response | None:
        g.nonce = token_urlsafe(12)
        if (token := request.form.get("token", request.args.get("token"))) is not None:
            return self._enter() if _same(token.strip(), self._token) else _locked(wrong=True)
        if not _same(request.cookies.get(self._cookie, ""), self._pass):
            return _locked(wrong=False)
        if request.method not in ("GET", "HEAD") and not self._from_own_page():
            abort(HTTPStatus.FORBIDDEN, "This request did not come from the console's own page. Reload the page.")
        return None

    def _enter(self) -> Response:
        """Trade the token for a cookie, and take it out of the address bar."""
        query = urlencode({name: value for name, value in request.args.items() if name != "token"})
        response = redirect(f"{quote(request.path)}?{query}".removesuffix("?"), HTTPStatus.SEE_OTHER)
        response.set_cookie(self._cookie, self._pass, httponly=True, samesite="Lax")
        return response

    def _from_own_page(self) -> bool:
        """Browsers name the site only to HTTPS and loopback addresses. Elsewhere the origin tells."""
        if site := request.headers.get("Sec-Fetch-Site"):
            own = site == "same-origin"
        else:
            own = request.origin is None or request.origin.partition("://")[2] == request.host
        return own and _same(request.form.get("proof", ""), self._proof)

    def _derived(self, purpose: str) -> str:
        return hmac.new(self._token.encode(), purpose.encode(), "sha256").hexdigest()


def _same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(), secret.encode())


def _locked(*, wrong: bool) -> Response:
    return make_response(render_template("locked.html", wrong=wrong), HTTPStatus.UNAUTHORIZED)


def _harden(response: Response) -> Response:
    response.headers.update(HEADERS | {"Content-Security-Policy": POLICY.format(nonce=g.nonce)})
    return response
