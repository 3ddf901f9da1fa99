"""What learning did, in headless Chromium."""

from playwright.sync_api import expect

from tests.campus import CONTROLLER, INFECTED
from tests.console.gestures import agree, ask, shows, visit
from tests.console.test_browser import ROWS
from tests.learning.test_ranking import habit, learn
from tests.teaching import teach


def test_what_was_lowered_is_one_click_away_and_leads_to_its_decisions(page, campus):
    third, decisions = teach(campus)
    visit(page, "/incidents")
    expect(page.locator(ROWS, has_text=third.domain)).to_have_count(0)
    page.get_by_role("link", name="lowered 1 incident").click()
    expect(page.locator(ROWS)).to_contain_text(["lowered"])
    expect(page.locator("#learned-from li")).to_have_count(2)
    page.locator("#learned-from a").first.click()
    expect(page.locator("tbody tr")).to_contain_text([decisions[1].summary])


def test_a_model_tells_what_its_ranking_learned_and_its_rollback_can_be_released(page, campus):
    third, decisions = teach(campus)
    visit(page, "/models")
    shows(page, "#ranking", "domain example.com: 2 dismissed, 0 confirmed.")
    expect(page.locator("#training")).to_have_count(0)
    expect(ask(page, "b").locator("#decided li")).to_contain_text([each.summary for each in decisions[::-1]])
    agree(page)
    learn(campus)
    assert not campus.review.incident(third.id).lowered
    visit(page, "/quarantine")
    page.get_by_role("link", name="release all").click()
    agree(page)
    shows(page, "#notices", "Released 2 decisions")
    learn(campus)
    assert campus.review.incident(third.id).lowered


def test_the_queue_leads_to_an_incident_and_its_confirmation_to_indicators(page, campus):
    ids = [habit(campus, number)[0].id for number in (1, 2, 4)]
    visit(page, "/queue")
    page.locator("#questions a", has_text="Like 2 others").click()
    expect(page.locator(",".join(f"#incident-{id_}" for id_ in ids))).to_be_visible()
    campus.decide([campus.incident(INFECTED)], "implant")
    page.get_by_role("link", name="Learning", exact=True).click()
    shows(page, "#indicators", f"address {CONTROLLER}")
    with page.expect_download() as download:
        page.get_by_role("link", name="Export as Zeek intel").click()
    assert f"{CONTROLLER}\tIntel::ADDR" in download.value.path().read_text()
