"""The console in headless Chromium, by keyboard."""

import time
from collections import Counter
from urllib.parse import urlsplit

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from hullwatch.console.server import serving
from hullwatch.data.categorical import Categorical
from hullwatch.engine import Engine
from tests.console.office import ZEEK, changed, store
from tests.needs import program

expect.set_options(timeout=30_000)
OPEN_ROW = ".row[aria-current]"


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"))


@pytest.fixture
def url(folder):
    with serving(ZEEK, folder, None) as address:
        yield address


@pytest.fixture
def page(browser, url):
    """No test may leave an error in the script, or a request to another host."""
    with browser.new_context(viewport={"width": 1280, "height": 800}) as context:
        page, errors, hosts = context.new_page(), [], set()
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: hosts.add(urlsplit(request.url).hostname))
        page.goto(url)
        yield page
    assert not errors
    assert hosts == {"127.0.0.1"}


def counts(state):
    return Counter(label.class_ for label in state.labels.listed())


def test_keys_typed_faster_than_pages_come_act_in_order(page, state):
    page.keyboard.type("jdkndcu scan\n")
    expect(page.locator("#notice")).to_contain_text("as dcu_scan")
    assert counts(state) == {"normal": 30, "dcu_scan": 120}
    page.keyboard.type("uju")
    expect(page.locator(".decision")).to_have_count(0)
    assert not counts(state)
    expect(page.locator(OPEN_ROW)).to_be_focused()


def test_a_held_key_or_a_chord_decides_nothing_more(page, state):
    page.keyboard.press("Control+c")
    for _ in range(5):
        page.keyboard.down("d")
    page.keyboard.up("d")
    page.keyboard.press("h")
    expect(page).to_have_title("Decisions · zeek · Hullwatch")
    assert counts(state) == {"normal": 120}


def test_the_page_follows_the_state_and_keeps_what_is_being_typed(page, folder, state, attack):
    scan, _ = attack
    page.keyboard.type("cfnhalf")
    expect(page.get_by_label("A new class")).to_have_value("half")
    state.labels.attach(ZEEK, scan.batch)
    store(folder, changed(scan, source_ip="10.9.0.1"))
    expect(page.locator("#notice")).to_contain_text("The next retrain will learn it.")
    expect(page.get_by_text("Show 1 new")).to_be_visible()
    expect(page.get_by_label("A new class")).to_have_value("half")
    expect(page.get_by_label("A new class")).to_be_focused()
    expect(page.get_by_text("gap_regularity", exact=True)).to_be_visible()
    page.keyboard.press("Escape")
    page.keyboard.press("r")
    expect(page.locator("a.row")).to_have_count(3)


def test_finding_and_going_back(page):
    page.keyboard.type("/192.0.2.251\n")
    expect(page.locator("a.row")).to_have_count(1)
    page.keyboard.press("m")
    expect(page.locator("#detail h2")).to_contain_text("Model 1")
    page.go_back()
    expect(page.get_by_label("Find an incident")).to_have_value("192.0.2.251")
    page.reload()
    expect(page.locator("#detail h2")).to_have_text("unknown from 192.0.2.251")


def test_a_release_is_asked_for_twice_and_no_key_acts_behind_the_question(page, state, attack):
    page.keyboard.press("c")
    expect(page.locator("#notice")).to_contain_text("Labelled")
    state.labels.attach(ZEEK, attack[0].batch)
    state.labels.quarantine(0, state.labels.revision(), "model 2 was refused")
    page.keyboard.type("xb")
    expect(page.get_by_role("dialog")).to_be_visible()
    page.keyboard.press("i")
    page.keyboard.press("Escape")
    expect(page.get_by_role("dialog")).to_be_hidden()
    assert state.labels.quarantined() == 120
    page.keyboard.press("b")
    expect(page.get_by_role("button", name="Release", exact=True)).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.get_by_text("Nothing in quarantine")).to_be_visible()
    assert state.labels.quarantined() == 0


def test_a_refusal_is_shown_and_the_page_stays(page, state):
    page.keyboard.type("nunknown\n")
    expect(page.get_by_role("alert")).to_contain_text("no name yet")
    page.keyboard.press("c")
    expect(page.get_by_role("alert")).to_be_empty()
    assert counts(state) == {"attack": 120}


def test_a_console_that_stops_is_noticed(page, folder):
    with serving(ZEEK, folder, None) as other:
        page.goto(other)
    expect(page.get_by_role("alert")).to_contain_text("does not answer")


def test_record_text_stays_text(page, folder, state, attack):
    text = '"><img src=x><script>document.title=1</script>{{7*7}}\u202eé'
    alerts = changed(attack[0].take(np.arange(2)), source_ip=text, destination_ip=text, protocol=text, start=1.79e9)
    alerts.batch.ids[:], alerts.batch.categories[:] = [text, f"{text}2"], Categorical.of([text])
    store(folder, Engine(ZEEK).process(alerts.batch, time.time(), alerts.verdicts))
    page.keyboard.type("rf")
    shown = text.replace("\u202e", "\\u202e")
    for place in (OPEN_ROW, "#detail h2", ".features >> nth=0", ".facts", "#examples"):
        expect(page.locator(place)).to_contain_text(shown)
    page.keyboard.press("c")
    expect(page.locator("#notice")).to_contain_text(shown)
    expect(page.locator("body img, body script")).to_have_count(0)
    assert {label.id for label in state.labels.listed()} == {text, f"{text}2"}


def test_the_token_can_be_typed_and_the_pages_work_without_the_script(browser, url, state):
    address, _, token = url.partition("?token=")
    with browser.new_context(java_script_enabled=False) as context:
        page = context.new_page()
        page.goto(f"{address}incidents?find=192.0.2.251")
        for attempt in ("wrong", token):
            page.get_by_label("Token").fill(attempt)
            page.get_by_role("button", name="Open").click()
        page.get_by_role("button", name="Dismiss").click()
        expect(page.locator("#notice")).to_contain_text("Labelled 30 connections")
    assert counts(state) == {"normal": 30}


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_every_colour_of_text_can_be_read_on_every_ground(page, scheme):
    """By the contrast that WCAG 2 asks for at level AA."""

    def luminance(name):
        script = "name => (document.body.style.color = `var(--${name})`, getComputedStyle(document.body).color)"
        rgb = np.array(page.evaluate(script, name)[4:-1].split(","), float) / 255
        return np.where(rgb <= 0.04045, rgb / 12.92, ((rgb + 0.055) / 1.055) ** 2.4) @ (0.2126, 0.7152, 0.0722)

    page.emulate_media(color_scheme=scheme)
    assert (luminance("paper") > 0.5) == (scheme == "light")
    for ink in ("ink", "faint", "accent", "good", "wary", "bad"):
        for ground in ("paper", "ground", "chosen"):
            darker, lighter = sorted(map(luminance, (ink, ground)))
            assert (lighter + 0.05) / (darker + 0.05) >= 4.5, (ink, ground)
