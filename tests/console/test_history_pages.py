"""The history in headless Chromium."""

import csv
import json

from playwright.sync_api import expect

from tests import planting
from tests.campus import BACKUP, CONTROLLER, INFECTED
from tests.console.gestures import shows, visit
from tests.planting import HOUR, MIDNIGHT

VICTIM, MARKUP = "10.1.0.40", "<img src=x>.example"


def search(page, text):
    page.locator("#search input").fill(text)
    page.keyboard.press("Enter")


def exported(page, form):
    with page.expect_download() as download:
        page.get_by_text(f"Export as {form}").click()
    return download.value.path().read_text().splitlines()


def test_an_incident_leads_to_the_second_host_and_its_connections_are_paged_and_exported(page, campus):
    campus.feed(planting.connections("second", [20 * HOUR], VICTIM, CONTROLLER, 80, domain=MARKUP))
    visit(page, f"/incidents/{campus.incident(INFECTED).id}")
    shows(page, "#detail h2", "2 hosts use it")
    shows(page, "#detail .facts", "1 other host")
    page.locator("#users").get_by_role("link", name=CONTROLLER).click()
    shows(page, "#found", "553 connections in 2 pairs")
    shows(page, "#reach", "The history reaches from 2026-01-05")
    shows(page, "#pairs tbody tr >> nth=1", f"{VICTIM} {CONTROLLER} port 80 {MARKUP} 2026-01-05 20:00:00")
    ids = sorted([*(f"beacon0-{n}" for n in range(552)), "second-0"])
    assert sorted(row["event.id"] for row in csv.DictReader(exported(page, "CSV"))) == ids
    assert sorted(json.loads(line)["event"]["id"] for line in exported(page, "JSON")) == ids
    page.get_by_text("List the connections").click()
    shows(page, "#connections tbody tr >> nth=0", "beacon0-551")
    page.keyboard.press("]")
    shows(page, "#connections tbody tr >> nth=0", "beacon0-501")


def test_the_minutes_before_an_incident_mark_the_new_destination_and_can_be_narrowed(page, campus):
    upload = campus.incident("10.1.0.5", "exfiltration")
    times, ends = (
        [HOUR, upload.start - MIDNIGHT - 300, upload.start - MIDNIGHT - 100],
        ["192.0.2.1", "192.0.2.1", "192.0.2.2"],
    )
    campus.feed(planting.connections("lure", times, "10.1.0.5", ends))
    visit(page, f"/incidents/{upload.id}")
    page.get_by_text("The ten minutes before it began").click()
    expect(page.locator("#pairs tr", has_text="192.0.2.2").locator(".new")).to_have_count(1)
    expect(page.locator("#pairs tr", has_text="192.0.2.1")).not_to_contain_text("new")
    page.locator(".timeline a").nth(-2).click()  # The last bar is the upload's.
    shows(page, "#connections", "lure-2")
    assert [row["event.id"] for row in csv.DictReader(exported(page, "CSV"))] == ["lure-2"]


def test_one_box_finds_cases_connections_and_notes(page, campus):
    campus.decide([campus.incident(INFECTED)], "implant", note="Ticket Ärger-4711")
    search(page, "hxxp://198.51.100[.]20/up,")
    shows(page, ".rows", BACKUP)
    page.locator("#in-history a").click()
    shows(page, "#found", "690 connections in 2 pairs")
    visit(page, "/incidents")
    search(page, "early-7")
    shows(page, "#connections", "early-7")
    search(page, "ärger-4711")
    shows(page, "#noted", CONTROLLER)
    search(page, "unseen.example")
    expect(page.locator("#period [name=find]")).to_have_value("unseen.example")  # The last page found nothing too.
    shows(page, "#found", "Nothing found from 2026-01-05")
    page.get_by_label("Until").fill("2025-01-01")
    page.keyboard.press("Enter")
    shows(page, "#found", "The history does not cover this period.")
