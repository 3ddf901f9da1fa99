"""Cases in headless Chromium."""

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

from hullwatch.console.decision_pages import MAX_DECIDED
from hullwatch.incidents.incident import IncidentUpdate
from hullwatch.output.case_text import ticket
from tests.campus import LONG_NAME
from tests.console.gestures import agree, ask, shows, visit
from tests.console.test_browser import CUT_OFF, OPEN_ROW, ROWS
from tests.intrusion import C2, DESK, DROP, SERVER, calls, case_of, hop, intrude, upload


def test_a_case_is_one_row_whose_page_tells_the_story_and_leads_to_each_incident_and_back(page, campus):
    case = intrude(campus)
    visit(page, "/incidents")
    page.locator(ROWS, has_text=DESK).get_by_role("link").click()
    shows(page, "#detail h2", f"{DESK} beaconed to {C2} and moved to {SERVER}, which uploaded to {DROP}")
    steps = page.locator(".story > li")
    expect(steps).to_contain_text(["Command and Control", "Lateral Movement", "Exfiltration"])
    expect(steps.locator(".next")).to_contain_text([f"block {C2}", f"logged in on {SERVER}", f"block {DROP}"])
    steps.nth(1).locator("h3 a").click()
    shows(page, "#its-case", case.title)
    shows(page, ".signs", "remote session")
    shows(page, OPEN_ROW, case.title)
    page.locator("#its-case a").click()
    expect(steps).to_have_count(3)


def test_deciding_a_case_shows_what_it_covers_and_one_undo_takes_it_back(page, campus):
    case, before = intrude(campus), campus.undecided()
    visit(page, f"/incidents/{case.id}")
    expect(ask(page, "d").locator(".subjects li")).to_have_text([each.message for each in case.told])
    agree(page)
    expect(page.locator(ROWS, has_text=DESK)).to_have_count(0)
    visit(page, f"/incidents/{case.id}")
    shows(page, "#standing", "3 incidents of it were dismissed by ada")
    ask(page, "u")
    agree(page)
    shows(page, "#detail h2", case.title)
    assert (campus.undecided(), campus.state.incidents.rules()) == (before, [])


def test_a_step_that_comes_after_the_question_stays_undecided(page, campus):
    campus.feed(calls()), campus.feed(hop())
    visit(page, f"/incidents/{case_of(campus).id}")
    ask(page, "c")
    campus.feed(upload())
    agree(page)
    assert [each.kind for each in case_of(campus).undecided] == ["exfiltration"]
    shows(page, f"#row-{case_of(campus).id}", "1 of 3 undecided")


def test_a_link_to_a_case_that_was_merged_away_opens_the_case(page, campus):
    campus.feed(calls()), campus.feed(upload())
    merged = case_of(campus, SERVER).id
    campus.feed(hop())
    visit(page, f"/incidents/{merged}")
    shows(page, f"#case-{case_of(campus).id}", f"Case {merged} was merged into this one")


def test_the_ticket_is_copied_and_text_from_traffic_stays_text(page, campus):
    case = intrude(campus, domain="<img src=x>```\u202e.evil.example")
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    visit(page, f"/incidents/{case.id}")
    page.get_by_role("button", name="Copy as a ticket").click()
    shows(page, "#copy", "Copied")
    copied = page.evaluate("navigator.clipboard.readText()")
    assert copied == ticket(case) + "\n"
    assert "<img src=x>```\\u202e.evil[.]example" in copied
    expect(page.locator("img")).to_have_count(0)


@pytest.mark.parametrize("width", [1280, 360])
def test_nothing_of_a_case_is_cut_off(page, campus, width):
    page.set_viewport_size({"width": width, "height": 740})
    visit(page, f"/incidents/{intrude(campus, domain=LONG_NAME).id}")
    for summary in page.locator("summary").all():
        summary.click()
    assert page.evaluate(CUT_OFF) == []


def test_a_huge_case_is_decided_in_parts_and_the_question_says_so(page, campus):
    lead = (case := intrude(campus)).lead
    campus.state.incidents.save([IncidentUpdate(replace(lead, id=f"{n:012x}"), []) for n in range(MAX_DECIDED)])
    visit(page, f"/incidents/{case.id}")
    expect(page.locator(".story > li")).to_have_count(3)
    expect(ask(page, "c")).to_contain_text("3 more incidents will stay undecided")
    agree(page)
    assert len(case_of(campus).undecided) == 3
