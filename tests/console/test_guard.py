"""The token, and requests that come from elsewhere."""

import html
import os
import re
import socket
import subprocess
import sys
import urllib.error
import urllib.request
from contextlib import closing
from urllib.parse import urlsplit

import pytest

from hullwatch.console.app import create_app
from hullwatch.console.server import serving
from hullwatch.errors import HullwatchError
from hullwatch.store.daemon_status import DaemonStatus, Role, StatusWriter
from tests.campus import INFECTED, ZEEK, console_process
from tests.rig import listening

TOKEN = "a token for the tests"


@pytest.fixture
def folder(campus):
    return campus.folder


@pytest.fixture
def client(folder):
    client = create_app(ZEEK, folder, None, "ada", TOKEN).test_client()
    client.get(f"/?token={TOKEN}")
    return client


def hidden_fields(answer):
    found = re.findall(r'<input type="hidden" name="(\w+)" value="([^"]*)"', answer.text)
    return {name: html.unescape(value) for name, value in found}


def test_nothing_is_served_without_the_token(folder):
    app = create_app(ZEEK, folder, None, "ada", TOKEN)
    rules = (re.sub(r"<any\((\w+).*?>", r"\1", rule.rule) for rule in app.url_map.iter_rules())
    paths = [re.sub("<.*?>", "console.js", rule) for rule in rules]
    assert {"/static/console.js", "/decide", "/models/rollback", "/quarantine/release"} < set(paths)
    for path in [*paths, "/nowhere"]:
        for method in ("GET", "POST", "HEAD", "OPTIONS"):
            for query in ("", "?token=", "?token=wrong", "?token=é", f"?token={TOKEN[:-1]}"):
                answer = app.test_client().open(path + query, method=method)
                assert answer.status_code == 401, (method, path, query)
                assert "Set-Cookie" not in answer.headers
                assert INFECTED not in answer.text


def test_the_token_leaves_the_address_and_is_not_in_the_cookie_or_the_page(folder):
    client = create_app(ZEEK, folder, None, "ada", "0123456789abcdef").test_client()
    answer = client.get("/incidents?find=10.0.1.50&token=0123456789abcdef")
    assert answer.location == "/incidents?find=10.0.1.50"
    assert "HttpOnly" in (cookie := answer.headers["Set-Cookie"])
    assert "SameSite=Lax" in cookie
    assert "0123456789abcdef" not in cookie + client.get(answer.location).text


def test_the_token_can_be_typed_and_leads_nowhere_else(folder):
    client = create_app(ZEEK, folder, None, "ada", TOKEN).test_client()
    assert client.post("/queue", data={"token": f" {TOKEN}\n"}).location == "/queue"
    assert client.get("/queue").status_code == 200
    assert client.post("/\\example.invalid", data={"token": TOKEN}).location == "/%5Cexample.invalid"


def test_a_cookie_does_not_outlive_its_token(folder, client):
    cookie = client.get(f"/?token={TOKEN}").headers["Set-Cookie"].partition(";")[0]
    for token, status in ((TOKEN, 200), ("another token altogether", 401)):
        client = create_app(ZEEK, folder, None, "ada", token).test_client(use_cookies=False)
        assert client.get("/incidents", headers={"Cookie": cookie}).status_code == status


@pytest.mark.parametrize(
    ("proved", "headers", "status"),
    [
        (False, {}, 403),
        (False, {"Sec-Fetch-Site": "same-origin"}, 403),
        (True, {"Sec-Fetch-Site": "cross-site"}, 403),
        (True, {"Sec-Fetch-Site": "same-site"}, 403),
        (True, {"Origin": "http://localhost:3000"}, 403),
        (True, {"Origin": "null"}, 403),
        (True, {"Origin": "http://localhost"}, 303),
        (True, {"Sec-Fetch-Site": "same-origin", "Origin": "https://behind-a-proxy.invalid"}, 303),
    ],
)
def test_only_the_consoles_own_page_can_decide(client, campus, proved, headers, status):
    form = hidden_fields(client.get(f"/decide?incident={campus.incident(INFECTED).id}&label=normal"))
    form["proof"] = form["proof"] if proved else "guessed"
    assert client.post("/decide", data=form, headers=headers).status_code == status
    assert len(campus.state.incidents.rules()) == (status == 303)


def test_no_link_changes_anything(client, campus):
    (made,) = campus.decide([campus.incident(INFECTED)], "normal")
    for link in (f"/undo?decision={made.id}", f"/rules/remove?rule={made.id}", f"/decide?incident={made.subject}"):
        assert client.get(link).status_code == 200
    assert campus.state.decisions.history(5) == [made]
    assert campus.state.incidents.rules() == [made.rule]


@pytest.mark.parametrize("target", ["//example.invalid", "/\\example.invalid", "https://example.invalid", "/\t/x"])
def test_an_action_leads_back_only_to_the_console(client, campus, target):
    asked = client.get(
        "/decide", query_string={"incident": campus.incident(INFECTED).id, "back": target, "next": target}
    )
    assert 'id="cancel" class="button" href="/incidents"' in asked.text
    assert client.post("/decide", data=hidden_fields(asked)).location == "/incidents"


def test_pages_cannot_be_framed_cached_or_made_to_load_from_elsewhere(client):
    for path in ("/incidents", "/static/console.css", "/nowhere", "/?token=wrong"):
        headers = client.get(path, buffered=True).headers
        assert "default-src 'none'; script-src 'self';" in headers["Content-Security-Policy"]
        assert "frame-ancestors 'none'" in headers["Content-Security-Policy"]
        assert headers["Cache-Control"] == "no-store"


def test_each_start_has_a_new_token_on_loopback_and_frees_its_port(folder):
    with serving(ZEEK, folder, None, "ada") as one, serving(ZEEK, folder, None, "ada") as two:
        assert urlsplit(one).hostname == "127.0.0.1"
        assert len(urlsplit(one).query) > 32
        assert urlsplit(one).query != urlsplit(two).query
        assert listening(urlsplit(one).port)
    assert not listening(urlsplit(one).port)


def test_a_token_from_the_environment_works_and_is_never_printed(folder):
    browser = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor())
    with console_process("zeek", folder, env=os.environ | {"HULLWATCH_CONSOLE_TOKEN": "0123456789abcdef"}) as url:
        assert re.fullmatch(r"http://127.0.0.1:\d+/", url)
        with pytest.raises(urllib.error.HTTPError, match="401"):
            browser.open(url)
        assert INFECTED.encode() in browser.open(f"{url}?token=0123456789abcdef").read()


def test_what_keeps_the_console_from_starting_is_said_in_a_line(folder, tmp_path, monkeypatch):
    def refused(why, *arguments):
        with pytest.raises(HullwatchError, match=why), serving(ZEEK, *arguments):
            pass

    refused("no state here yet", tmp_path / "elsewhere", None, "ada")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        refused("already in use.*--listen", folder, None, "ada", taken.getsockname())
    with closing(StatusWriter(folder)) as status:
        status.write(DaemonStatus(Role.SCORER))
    refused("a scorer's state", folder, None, "ada")
    monkeypatch.setenv("HULLWATCH_CONSOLE_TOKEN", "secret")
    refused("16 characters", folder, None, "ada")


def test_without_the_extra_the_command_says_how_to_install_it(folder):
    script = "import sys; sys.modules['flask'] = None; from hullwatch.cli.main import main; main()"
    done = subprocess.run([sys.executable, "-c", script, "console", "zeek", "--state", folder], capture_output=True)
    assert done.returncode == 1
    assert done.stderr.decode().splitlines() == [
        "The console needs Flask and waitress. Install the extra: pip install '.[console]'."
    ]
