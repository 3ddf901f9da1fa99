from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from hullwatch.console.server import serving
from tests.campus import ZEEK
from tests.needs import program

expect.set_options(timeout=30_000)


@pytest.fixture(scope="package")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"))


@pytest.fixture
def context(browser):
    """No test may leave an error in the script, a failure of the server, or a request to another host."""
    with browser.new_context(viewport={"width": 1280, "height": 800}) as context:
        errors, hosts, statuses = [], set(), set()
        context.on("weberror", lambda error: errors.append(error.error))
        context.on("request", lambda request: hosts.add(urlsplit(request.url).hostname))
        context.on("response", lambda response: statuses.add(response.status))
        yield context
    assert not errors
    assert hosts == {"127.0.0.1"}
    assert max(statuses) < 500


@pytest.fixture
def page(campus, context):
    with serving(ZEEK, campus.folder, None, "ada") as url, context.new_page() as page:
        page.goto(url)
        yield page
