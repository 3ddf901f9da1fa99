"""The console in headless Chromium."""

import csv
import re
from dataclasses import replace

import pytest
from msgspec.structs import replace as replace_fields
from playwright.sync_api import expect

from hullwatch.console.server import serving
from hullwatch.data.label import Label
from hullwatch.incidents.incident import IncidentUpdate
from hullwatch.store.models.rollback import roll_back
from hullwatch.store.state import State
from hullwatch.triage.class_editing import rename_class
from hullwatch.triage.quarantine import discard
from tests import planting
from tests.campus import AGENTS, BACKUP, CONTROLLER, INFECTED, LONG_HOST, LONG_NAME, LONG_SERVER, SCANNER, Campus
from tests.console.gestures import agree, ask, shows, visit
from tests.planting import DAY, HOUR
from tests.toy import connections, write_table

ROWS, OPEN_ROW, SEARCH = ".rows li", ".rows li[aria-current]", "#search input"


def case_ids(campus):
    return list(dict.fromkeys(each.case for each in campus.undecided()))


def copies(campus, count):
    """So many more incidents, each a little less bad than the last. Returns their ids."""
    scan = campus.incident(SCANNER, "scan")
    more = [replace_fields(scan, id=f"{n:012x}", case="", risk=99 - n / 10, message=f"Copy {n}.") for n in range(count)]
    campus.state.incidents.save([IncidentUpdate(each, []) for each in more])
    return [each.id for each in more]


def test_an_incident_says_who_to_whom_how_much_and_why_and_leads_to_its_connections_and_its_host(page, campus):
    assert [row.get_attribute("id") for row in page.locator(ROWS).all()] == [f"row-{id_}" for id_ in case_ids(campus)]
    visit(page, f"/incidents/{campus.incident(INFECTED).id}")
    for words in (f"{CONTROLLER}:80", "552 connections", "232 kB sent", "no other host", "It keeps a rhythm", "80/tcp"):
        shows(page, "#detail", words)
    for chart in ("Connections over time", "Gaps between them"):
        assert sum(map(int, page.get_by_role("img", name=chart).locator("title").all_text_contents())) in (551, 552)
    with page.expect_download() as download:
        page.get_by_text("Export as CSV").click()
    assert [row["id"] for row in csv.DictReader(download.value.path().open())] == [f"beacon0-{n}" for n in range(552)]
    page.get_by_text("List its connections").click()
    shows(page, "tbody tr >> nth=0", "beacon0-0")
    page.keyboard.press("]")
    shows(page, "tbody tr >> nth=0", "beacon0-50")
    page.get_by_text("The incident").click()
    page.locator(".facts a").first.click()
    shows(page, "h2 >> nth=0", f"Host {INFECTED}")
    shows(page, ".brief", f"contacted {CONTROLLER}:80")
    shows(page, "#pairs", CONTROLLER)


def test_stray_typing_decides_nothing_and_becomes_a_search(page, campus):
    (made,) = campus.decide([campus.incident(SCANNER, "scan")], "scan")
    words = [(word, 0) for word in ("192.168.2.115", "ddos", "scanner", "nmap", "ubuntu", "d c2", "jd")]
    for word, pause in [*words, ("c2", 900)]:
        visit(page, "/incidents")
        page.keyboard.type(f"{word}\n", delay=pause)
        if word == "jd":  # A step and a question, but the Enter comes before the question can have been read.
            expect(page.locator("#agree")).to_be_focused()
        else:
            shows(page, "main", re.compile(f"(for “|Who talked to ){re.escape(word)}"))
    visit(page, "/incidents")
    page.get_by_role("button", name="Dismiss…").click()
    expect(page.locator("#agree")).to_be_focused()
    page.keyboard.type(" scan\n")
    shows(page, "#total", "for “scan”")
    assert campus.state.decisions.history(10) == [made]
    assert (campus.labels(), campus.review.classes()) == ({"scan": 150}, ["scan"])


def test_a_double_press_dismisses_nothing_unseen_and_undo_goes_back_step_by_step(page, campus):
    first, second, third, *_ = before = campus.undecided()
    page.keyboard.type("dd")
    expect(page.locator(SEARCH)).to_have_value("dd")
    expect(ask(page, "d")).to_contain_text(first.message)
    page.keyboard.type("\n\nd\n")
    shows(page, "#last", first.message)
    visit(page, "/incidents")
    assert campus.undecided() == before[1:]
    ask(page, "c")
    agree(page)
    shows(page, OPEN_ROW, campus.state.cases.get(third.case).title)

    for incident, undecided in ((second, before[1:]), (first, before)):
        expect(ask(page, "u")).to_contain_text(incident.message)
        agree(page)
        shows(page, OPEN_ROW, incident.message)
        assert campus.undecided() == undecided
    assert (campus.labels(), campus.state.incidents.rules()) == ({}, [])
    expect(page.locator("[data-key=u]")).to_have_count(0)


def test_a_stale_tab_cannot_overwrite_a_decision_without_being_told(page, campus):
    worst = campus.undecided()[0]
    question = ask(page, "d")
    Campus(campus.state, "bob").decide([worst], "comfoo")
    page.keyboard.press("Enter")
    expect(question).to_contain_text(re.compile("was confirmed as comfoo by bob .* Nothing was decided"))
    expect(ask(page, "d")).to_contain_text("It was already confirmed as comfoo by bob")
    page.keyboard.press("Enter")
    expect(question.get_by_label("Decide it again")).to_be_focused()
    assert set(campus.labels()) == {"comfoo"}
    page.keyboard.press("Space")
    agree(page)
    assert set(campus.state.decisions.classes()) == {"normal"}


def test_a_link_to_a_missing_incident_opens_no_other(page):
    for path in ("/incidents/0123456789ab", "/incidents?at=0123456789ab"):
        assert visit(page, path).status == 404
        shows(page, "#message", "There is no incident 0123456789ab")
        expect(page.locator("[data-key=d]")).to_have_count(0)


def test_a_class_keeps_its_key_an_undone_typing_error_frees_one_and_confirming_keeps_a_name(page, campus):
    beacon, scan, agent = campus.incident(INFECTED), campus.incident(SCANNER, "scan"), campus.incident(AGENTS[0])
    for incident, name in ((beacon, "Zeus"), (scan, "scna"), (agent, "agent")):
        visit(page, f"/incidents/{incident.id}")
        ask(page, "c")
        page.keyboard.press("Tab")
        page.keyboard.type(name)
        agree(page)
    keys = page.locator(".actions .quiet[data-key]")
    expect(keys).to_have_text(["1 As zeus…", "2 As scna…", "3 As agent…"])
    campus.review.undo([campus.review.decision_on(scan.id).id])
    visit(page, f"/incidents/{beacon.id}")
    expect(keys).to_have_text(["1 As zeus…", "3 As agent…"])
    expect(ask(page, "3").get_by_label("Name of the attack")).to_have_value("agent")
    ask(page, "c").get_by_label("Decide it again").check()
    agree(page)
    assert campus.incident(INFECTED).decision == "zeus"


def test_every_page_says_whether_the_daemon_works_and_an_action_is_pending_until_it_has_taken_effect(page, campus):
    with campus.running(lag=250_000):
        shows(page, "#daemon", "is 250,000 records behind")
    with campus.running() as serve:
        shows(page, "#daemon", "runs, reads and keeps up")
        ask(page, "c")
        agree(page)
        campus.retrain()
        shows(page, "#last", re.compile("pending.*Model 2 has learned it, and is not yet in service", re.S))
        serve()
        shows(page, "#last .tag", "learned")
    for path in ("incidents", "queue", "decisions", "rules", "classes", "quarantine", f"hosts/{INFECTED}", "models"):
        visit(page, f"/{path}")
        shows(page, "#daemon", "The daemon is not running")
    expect(ask(page, "b")).to_contain_text(f"552 labels of beacon {campus.incident(INFECTED).message}")
    agree(page)
    shows(page, "#verdict", "Model 1 pending")
    assert "Rolled back" not in page.inner_text("body")
    with campus.running():
        shows(page, "#verdict", "Model 1 serving")


def test_a_refused_batch_shows_its_reason_and_examples_and_is_released_or_discarded_by_name(page, campus):
    for host in (4, 6):
        campus.state.labels.add(
            campus.review.pipeline, [Label(f"early-{n}", "worm", batch=f"wrong-{host}") for n in range(host, 1200, 4)]
        )
    for found in campus.state.recent.find([id_ for _, id_ in campus.state.labels.unmatched()]):
        campus.state.labels.attach(campus.review.pipeline, found.batch)
    assert {version.status for version in campus.retrain()} == {"refused"}
    visit(page, "/quarantine")
    card = page.locator("#batch-wrong-4")
    expect(card).to_contain_text(re.compile(r"[\d,]+ of [\d,]+ .* would become alerts"))
    expect(card.locator("li").first).to_contain_text(re.compile(r"connections from .* to 198.18.[\d.]+ port 443"))

    card.get_by_text("discard").click()
    shows(page, "dialog h2", "Discard the batch wrong-4?")
    agree(page)
    assert campus.state.labels.ids_in("wrong-4") == []
    page.locator("#batch-wrong-6").get_by_text("release").click()
    shows(page, "dialog h2", "Release the batch wrong-6?")
    agree(page)
    shows(page, "#notices", "pending until a retrain")
    assert [version.status for version in campus.retrain()] == ["accepted"]


def test_quarantine_swaps_no_batch_under_its_reader(page, campus):
    first, second = campus.decide([campus.incident(INFECTED), campus.incident(SCANNER, "scan")])
    campus.retrain()
    roll_back(campus.state, 1)
    visit(page, "/quarantine")
    page.locator(f"#batch-{first.id}").get_by_text("release").click()
    shows(page, "dialog h2", first.id)
    discard(campus.review, first.id)
    expect(page.locator("#changed")).to_be_visible()
    page.locator("#agree").click()
    shows(page, "dialog .error", f"The batch {first.id} is not in quarantine, or no longer")
    assert campus.state.labels.quarantined() == second.labelled


def test_each_figure_of_a_model_has_its_count(page, campus):
    models = campus.state.models
    scores = {"held_out": 7, "accuracy": 1.0, "false_alarm_rate": 0.0, "recall": {"normal": 1.0, "scan": 1.0}}
    scores["held_out_by_class"] = {"normal": 3, "scan": 4}
    summary = models.current().summary
    assert summary["seconds"] > 0
    assert 0 <= summary["alert_rate"] <= 1 < summary["alert_rate_of"]
    summary |= {"scores": scores, "alert_rate": 0.26, "alert_rate_of": 2000, "seconds": 2.5, "stages": {"a": 2, "b": 2}}
    models.record(replace(models.current(), summary=summary))
    visit(page, "/models")
    expect(page.locator("#scores dd")).to_have_text(
        ["7 of 7 labels (100%)", "0 of 3 normal labels (0%)", "4 of 4 labels (100%)"]
    )
    for place in (OPEN_ROW, "#alert-rate"):
        shows(page, place, "Flags 520 of 2,000 recent connections (26%)")
    shows(page, "#training", "2.5 s")


def test_j_and_k_cross_pages_and_back_returns_to_each_page_and_search(page, campus):
    ids = copies(campus, 60)
    visit(page, f"/incidents/{ids[48]}")
    page.keyboard.type("jj")
    shows(page, OPEN_ROW, "Copy 50.")
    shows(page, ".pager", "Page 2 of 2")
    for text, total in (("203.0.113.0/28", "for “203.0.113.0/28”"), ("EU-Central", "for “EU-Central”")):
        page.fill(SEARCH, text)
        page.keyboard.press("Enter")
        shows(page, "#total", total)
    page.go_back()
    shows(page, OPEN_ROW, CONTROLLER)
    expect(page.locator(SEARCH)).to_have_value("203.0.113.0/28")
    page.go_back()
    shows(page, OPEN_ROW, "Copy 50.")
    page.keyboard.press("k")
    shows(page, ".pager", "Page 1 of 2")
    page.go_back()
    shows(page, ".pager", "Page 2 of 2")


CUT_OFF = """() => [...document.querySelectorAll("body *:not(input, select, option, svg *)")].filter((element) => {
    const box = element.getBoundingClientRect();
    const spills = element.clientWidth && element.scrollWidth > element.clientWidth + 1;
    return box.width && (spills || box.right > innerWidth + 1);
}).map((element) => element.outerHTML.slice(0, 80))"""


@pytest.mark.parametrize("width", [1280, 360])
def test_long_names_and_ipv6_addresses_are_never_cut_off(page, campus, width):
    page.set_viewport_size({"width": width, "height": 740})
    long = campus.incident(LONG_HOST)

    def whole(path, *texts):
        visit(page, path)
        assert all(text in page.inner_text("main") for text in texts), path
        assert page.evaluate(CUT_OFF) == [], path

    whole("/incidents", LONG_HOST, LONG_NAME)
    whole(f"/incidents/{long.id}/connections", LONG_HOST, LONG_SERVER)
    whole(f"/hosts/{LONG_HOST}", LONG_NAME)
    whole(f"/history?find={LONG_NAME}&view=connections", LONG_HOST, LONG_SERVER)
    whole(f"/incidents/{long.id}", LONG_HOST, LONG_NAME, LONG_SERVER)
    page.get_by_role("button", name="Dismiss…").click()
    shows(page, "dialog", LONG_NAME)
    assert page.evaluate(CUT_OFF) == []
    agree(page)
    for path in ("/decisions", "/rules"):
        whole(path, LONG_HOST, LONG_NAME)


def test_a_dismissal_warns_of_a_confirmed_attack_that_it_would_silence(page, campus):
    one, other = map(campus.incident, AGENTS)
    campus.decide([other], "implant")
    visit(page, f"/incidents/{one.id}")
    choice = ask(page, "d").locator(".choice", has_text="This destination")
    expect(choice.locator(".wary")).to_have_text(f"Also silences 1 confirmed attack: {other.message}")


def test_a_dismissal_says_what_else_it_covers_and_its_rule_can_be_removed(page, campus):
    one, other = map(campus.incident, AGENTS)
    visit(page, f"/incidents/{one.id}")
    question = ask(page, "d")
    expect(question).to_contain_text("This labels nothing, because an attack elsewhere may look the same")
    choice = question.locator(".choice", has_text="This destination")
    expect(choice).to_contain_text(f"Also dismisses 1 other open incident: {other.message}")
    choice.click()
    question.get_by_label("Note").fill("our backup")
    question.get_by_label("Decided by").fill("Grace Hopper")
    agree(page)
    expect(page.locator(ROWS, has_text=BACKUP)).to_have_count(0)
    page.get_by_role("link", name="Rules").click()
    shows(
        page, "#main-rules", re.compile(f"Grace Hopper.*any host to {BACKUP}.*our backup.*2 incidents, 690 conn", re.S)
    )
    page.get_by_text("Remove…").click()
    agree(page)
    assert {one.id, other.id} < {each.id for each in campus.undecided()}
    assert campus.state.decisions.history(1)[0].undone_by == "Grace Hopper"


def test_filters_narrow_the_list_and_ticked_incidents_are_decided_as_one_step(page, campus):
    page.get_by_label("Kind").select_option("beacon")
    expect(page.locator(ROWS)).to_have_count(3)
    page.get_by_label("Host or network").fill("198.51.100.0/24")
    page.keyboard.press("Enter")
    expect(page.locator(ROWS)).to_have_count(1)
    page.get_by_label("Tick all").check()
    expect(ask(page, "c")).to_contain_text("This labels 690 connections")
    agree(page)
    page.get_by_label("Decision").select_option("confirmed")
    expect(page.locator(ROWS, has_text="confirmed as beacon")).to_have_count(1)
    ask(page, "u")
    agree(page)
    assert campus.labels() == {}


def test_classes_are_renamed_merged_and_removed(page, campus):
    campus.decide([campus.incident(INFECTED), campus.incident(SCANNER, "scan")])
    visit(page, "/classes")
    page.locator("tr", has_text="beacon").get_by_text("Rename…").click()
    page.get_by_label("New name").fill("C2")
    agree(page)
    page.locator("tr", has_text="scan").get_by_text("Merge…").click()
    page.get_by_label("Into").select_option("c2")
    agree(page)
    assert campus.labels() == {"c2": 702}
    page.get_by_text("Remove…").click()
    shows(page, "dialog", "702 labels and 2 decisions")
    agree(page)
    assert (campus.labels(), len(campus.undecided())) == ({}, 6)


def test_rows_hold_still_and_markup_in_names_stays_text(page, campus):
    name = '<img src=x onerror=alert(1)>"\u202e.example'
    campus.feed(planting.beacon("10.1.0.2", "203.0.113.50", 60, 0.2, start=DAY, length=8 * HOUR, domain=name))
    expect(page.locator("#changed")).to_be_visible()
    expect(page.locator(ROWS)).to_have_count(5)
    page.keyboard.press("r")
    page.locator(".row", has_text="10.1.0.2 contacted").click()
    shows(page, ".peers >> nth=0", name.replace("\u202e", "\\u202e"))
    expect(ask(page, "d")).to_contain_text("<img src=x")
    agree(page)
    expect(page.locator("img")).to_have_count(0)


def test_a_queued_record_without_addresses_can_be_labelled_though_the_queue_moves_on(toy, context):
    toy.command("train", ..., write_table(toy.folder / "new.csv", [x | {"label": ""} for x in connections(20, "worm")]))
    with (
        State(toy.state, toy.pipeline) as state,
        serving(toy.pipeline, toy.state, None, "ada") as url,
        context.new_page() as page,
    ):
        page.goto(url)
        visit(page, "/queue")
        second = state.queue.verdicts()[1]["event"]["id"]
        state.queue.replace([])
        page.keyboard.press("j")
        shows(page, "#detail h2", second)
        shows(page, "#detail", "What the pace sensor saw")
        ask(page, "c").get_by_label("Name of the attack").fill("worm")
        agree(page)
        assert [(label.class_, label.status) for label in state.labels.listed(ids=[second])] == [("worm", "waiting")]


def test_a_discard_takes_only_what_its_question_listed_and_can_be_undone(page, campus):
    campus.mixed_batch("feed")
    before = campus.state.labels.rows()
    visit(page, "/quarantine")
    page.get_by_text("discard…").click()
    shows(page, "dialog", re.compile("60 labels of worm.*keeps 15 other labels", re.S))
    agree(page)
    assert [label.status for label in campus.state.labels.rows()] == ["learned"] * 15
    page.locator("#discarded").get_by_text("Undo…").click()
    shows(page, "dialog", "Back into quarantine: 60 labels")
    agree(page)
    assert (campus.state.labels.rows(), campus.retrain()) == (before, [])


def test_a_model_says_what_it_learned_from_whom_and_a_rollback_what_it_cannot_undo(page, campus):
    campus.decide([beacon := campus.incident(INFECTED)], "comfo")
    campus.retrain()
    rename_class(campus.review, "comfo", "comfoo", merge=False)
    campus.retrain()
    campus.label([f"early-{n}" for n in range(0, 2000, 2)], "worm", "wrong")
    assert campus.retrain()[0].summary["scores"]
    visit(page, "/models")
    shows(page, "#model-4", "Tried 1,000 labels of worm, from analyst")
    shows(page, "#checks", re.compile(r"failed [\d,]+ of [\d,]+ ordinary connections .* would become alerts"))
    expect(page.locator("#scores")).to_have_count(0)
    shows(page, "#model-2", "Learned 552 labels of comfo, from ada")
    visit(page, "/models?at=2")
    shows(page, "#changes", f"552 labels of comfo, from ada. {beacon.message}")
    visit(page, "/models?at=3")
    for place in ("#model-3", "#changes"):
        shows(page, place, "The class comfo was renamed comfoo, with 552 labels")
    assert "only withdrawn" not in page.inner_text("main")
    expect(page.locator("#classes td")).to_have_text(["comfo", "0", "552", "comfoo", "552", "0"])
    expect(ask(page, "b")).to_contain_text(re.compile("only until the next retrain.*was renamed comfoo", re.S))


def test_a_row_that_is_gone_leaves_the_daemons_status_line_alone(page, campus):
    (id_,) = copies(campus, 1)
    visit(page, f"/incidents/{id_}")
    campus.state.recent_db.execute("DELETE FROM incident WHERE id = ?", (id_,))
    with campus.running():
        shows(page, "#trouble", f"There is no incident {id_}")
        shows(page, "#daemon", "runs, reads and keeps up")


def test_ticks_and_moves_follow_one_another_at_any_speed_and_a_word_leaves_no_tick(page, campus):
    ticked = page.locator("[name=incident]:checked")
    for word, pause in (("smb", 0), ("scan", 100), ("skype", 100), ("ssh", 100)):
        visit(page, "/incidents")
        page.keyboard.type(word, delay=pause)
        expect(page.locator(SEARCH)).to_have_value(word)
        expect(ticked).to_have_count(0)
    visit(page, "/incidents")
    page.keyboard.type("sjsjjsd")
    shows(page, "dialog h2", "Dismiss 3 incidents")
    assert [box.input_value() for box in ticked.all()] == [case_ids(campus)[n] for n in (0, 1, 3)]
    expect(page.locator(SEARCH)).to_have_value("")


def test_a_name_of_spaces_is_refused(page, campus):
    ask(page, "c").get_by_label("Name of the attack").fill("   ")
    page.locator("#agree").click()
    shows(page, "dialog .error", "has no letter or digit")
    assert campus.labels() == {}


def test_the_way_back_from_an_incidents_connections_keeps_the_filters(page):
    visit(page, "/incidents?kind=beacon&host=10.1.0.0/24")
    page.get_by_text("List its connections").click()
    shows(page, ".pager", "Page 1")
    page.keyboard.press("]")
    shows(page, ".pager", "Page 2")
    page.get_by_text("The incident").click()
    expect(page.locator(ROWS)).to_have_count(2)
    expect(page.get_by_label("Kind")).to_have_value("beacon")


def test_a_rule_says_what_it_would_match_before_it_is_added_and_is_exported(page, campus):
    visit(page, "/rules")
    page.get_by_role("link", name="Add a rule").click()
    page.get_by_label("Destination").fill("198.51.100.0/33")
    page.get_by_role("button", name="See what it matches").click()
    shows(page, "[role=alert].warning", "198.51.100.0/33")
    page.get_by_label("Destination").fill("198.51.100.0/24")
    page.locator("#draft select").select_option("beacon")
    page.get_by_role("button", name="See what it matches").click()
    shows(page, "#preview", "matches 2 stored incidents, and takes 2 off the list")
    assert campus.state.incidents.rules() == []
    page.get_by_role("button", name="Add this rule").click()
    shows(page, "table.records", "Beacon traffic from any host to 198.51.100.0/24")
    assert not {each.source for each in campus.undecided()} & set(AGENTS)
    with page.expect_download() as download:
        page.get_by_role("link", name="Export").click()
    assert download.value.path().read_text() == '[[suppress]]\ndestination = "198.51.100.0/24"\nkind = "beacon"\n'


def test_a_dismissed_channel_that_uploads_is_listed_as_an_upload_and_says_what_was_decided(page, campus):
    visit(page, f"/incidents/{(incident := campus.incident(LONG_HOST)).id}")
    expect(ask(page, "d").locator(".choice", has_text="This domain")).to_contain_text("*.a-provider-with-a-long")
    agree(page)
    campus.feed(planting.upload(LONG_HOST, LONG_SERVER, 2000, 9, start=DAY).with_flows(domain=[LONG_NAME] * 9))
    visit(page, f"/incidents/{incident.id}")
    shows(page, OPEN_ROW, re.compile("exfiltration.*reopened", re.S))
    shows(page, "#standing", "It has gone beyond what was dismissed")
