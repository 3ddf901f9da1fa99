"""What learning did, in the commands, and `ranking export` and `import`."""

import json

import pytest
from click.testing import CliRunner
from msgspec.structs import replace

from hullwatch.cli.main import app
from hullwatch.config.pipeline import NORMAL
from hullwatch.data.snapshot import Controller
from hullwatch.errors import HullwatchError
from hullwatch.formats.threat_feeds import read_feed
from hullwatch.incidents.incident import IncidentUpdate
from hullwatch.store.state import State
from hullwatch.triage.indicator_files import threat_list, zeek_intel
from tests import planting
from tests.campus import AGENTS, CONTROLLER, INFECTED, LONG_HOST, LONG_NAME, SCANNER, ZEEK, Campus, furnish
from tests.learning.test_ranking import habit, learn, risks
from tests.planting import DAY, HOUR
from tests.teaching import run, teach


def documents(campus, command, *words):
    return [json.loads(line) for line in run(campus.folder, command, "--json", *words).stdout.splitlines()]


def export(campus, path):
    path.write_bytes(run(campus.folder, "ranking export").stdout_bytes)
    return path


@pytest.fixture
def other(tmp_path):
    with State(furnish(tmp_path / "other"), ZEEK) as state:
        yield Campus(state)


def test_what_was_lowered_is_one_flag_away_with_its_decisions(campus, tmp_path):
    third, decisions = teach(campus)
    assert "--lowered lists 1 incident" in run(campus.folder, "incidents").stderr
    (document,) = documents(campus, "incidents", "--lowered")
    assert (document["event"]["id"], document["hullwatch"]["learning"]) == (third.id, "lowered")
    assert set(document["hullwatch"]["learned_from"]) == {each.id for each in decisions}
    for id_ in (third.id, document["hullwatch"]["case"]):
        page = run(campus.folder, "incidents", id_).stdout
        assert all(f"{each.id}, dismissed by ada" in page for each in decisions)
    assert (
        "lowered 1 incident and found 0" in CliRunner().invoke(app, ["status", "zeek", "--state", campus.folder]).stdout
    )
    log = tmp_path / "conn.log"
    log.write_bytes(b"\n".join(planting.zeek_lines(planting.connections("x", [DAY + 9000], "10.1.0.1", "198.18.0.1"))))
    assert "Learning lowered 1 incident" in run(campus.folder, "hunt", log).stderr
    assert [each["event"]["id"] for each in documents(campus, "hunt", log, "--lowered")] == [third.id]


def test_a_contact_with_a_controller_and_a_weak_twin_count_as_found(campus):
    habit(campus, 1)  # Brings the clock up to the next day.
    twin, _ = habit(campus, 4, "intruder.example", length=1800)
    weak, _ = habit(campus, 2, "intruder.example", length=1400)
    assert weak.risk < 50
    campus.decide([campus.incident(INFECTED), twin], "implant")
    learn(campus)
    campus.feed(planting.connections("later", [2 * DAY], "10.1.0.9", CONTROLLER, 8443))
    found = {each["event"]["id"] for each in documents(campus, "incidents", "--found")}
    assert found == {weak.id, campus.incident("10.1.0.9", "controller").id}
    assert campus.review.incident(weak.id).learned.text.startswith("It is like 1 incident that you confirmed")
    assert campus.review.incident(twin.id).learned.text == "You confirmed it."


def test_a_low_incident_that_is_confirmed_was_not_found_by_learning(campus):
    habit(campus, 1)
    weak, _ = habit(campus, 2, "intruder.example", length=1400)
    campus.decide([weak], "implant")
    learn(campus)
    confirmed = campus.review.incident(weak.id)
    assert weak.risk < 50 <= confirmed.risk
    assert (confirmed.learning, confirmed.learned_from, campus.state.incidents.learning()["found"]) == ("", (), 0)


def test_what_only_looks_like_a_confirmed_attack_counts_as_found(campus):
    channel = {"period": 60, "jitter": 0.2, "start": DAY, "sent": 7000, "received": 90}
    campus.feed(planting.beacon("10.1.0.6", "192.0.2.53", port=53, length=9 * HOUR, **channel))
    campus.decide([campus.incident("10.1.0.6")], "implant")
    learn(campus)
    later = channel | {"start": DAY + 10 * HOUR, "length": 200, "name": "later"}
    campus.feed(planting.beacon("10.1.0.9", "192.0.2.53", port=53, **later))
    found = {each["event"]["id"] for each in documents(campus, "incidents", "--found")}
    assert found == {campus.incident("10.1.0.9", "learned").id}


def test_a_rollback_names_the_decisions_that_it_sets_aside_and_a_release_brings_them_back(campus):
    third, decisions = teach(campus)
    shown = run(campus.folder, "models show").stdout
    assert "were not retrained" in shown
    assert "domain example.com: 2 dismissed, 0 confirmed." in shown
    assert "rows:" not in shown
    said = run(campus.folder, "models rollback").stderr
    assert all(each.id in said and each.id in run(campus.folder, "labels list").stderr for each in decisions)
    learn(campus)
    assert campus.review.incident(third.id).risk == third.risk
    assert run(campus.folder, "decisions").stdout.count("quarantined") == 2
    assert "Released 2 decisions" in run(campus.folder, "labels release").stderr
    learn(campus)
    assert campus.review.incident(third.id).lowered


def test_the_queue_asks_once_about_each_habit_the_largest_first(campus):
    ids = {habit(campus, number)[0].id for number in (1, 2, 4)}
    habit(campus, 6, period=20)
    first, second = documents(campus, "queue", "--incidents")
    assert {first["event"]["id"], *first["hullwatch"]["like"]} == ids
    assert {second["event"]["id"], *second["hullwatch"]["like"]} == {campus.incident(each).id for each in AGENTS}
    assert f"Decide {first['event']['id']} first" in run(campus.folder, "queue").stderr
    assert all("model" in each["hullwatch"] for each in documents(campus, "queue"))


def test_indicators_are_exported_until_they_fade_and_hullwatch_reads_both_formats(campus):
    campus.decide([beacon := campus.incident(INFECTED), campus.incident(LONG_HOST)], "implant")
    listed, intel = (run(campus.folder, "ranking export", "--format", f).stdout for f in ("threat-list", "zeek-intel"))
    assert f"\n{CONTROLLER}\tIntel::ADDR\tHullwatch\tConfirmed incident {beacon.id}\n" in intel
    for found, faults in map(read_feed, (listed, intel)):
        assert ({CONTROLLER, LONG_NAME} <= {each.text for each in found}, faults) == (True, [])
    campus.state.incidents.save([IncidentUpdate(replace(beacon, id="later", end=beacon.end + 50 * DAY), [])])
    assert "Exported 0 indicators" in run(campus.folder, "ranking export", "--format", "zeek-intel").stderr


@pytest.mark.parametrize("name", ["a.example\n8.8.8.8", "a.example\tIntel::ADDR", "#a.example", "com", "a.example\n"])
def test_a_name_from_traffic_adds_no_line_or_column(name):
    found = {f"name:{name}": Controller("1", "", 0)}
    assert len(list(threat_list(found))) == len(list(zeek_intel(found))) == 1


def test_a_lesson_travels_without_hosts_and_goes_with_an_undo_or_a_rollback(campus, other, tmp_path):
    teach(campus)
    campus.decide([campus.incident(INFECTED), campus.incident(SCANNER, "scan")], "implant")
    file = export(campus, tmp_path / "ranking.jsonl")
    assert "10.1.0" not in file.read_text()
    waiting, before = habit(other, 8)[0], risks(other)
    learn(other)
    assert "2 dismissals and 1 confirmation" in run(other.folder, "ranking import", file, "--by", "ada").stderr
    learn(other)
    assert "that another site dismissed: same domain" in other.review.incident(waiting.id).doubts[0]
    assert other.review.incident(waiting.id).lowered
    other.feed(planting.connections("later", [2 * DAY], "10.1.0.9", CONTROLLER, 8443))
    assert other.incident("10.1.0.9", "controller").risk >= 50
    assert not run(other.folder, "ranking export").stdout
    for command, *words in (("models rollback",), ("labels release",), ("undo", "--by", "ada")):
        run(other.folder, command, *words)
        learn(other)
        assert (risks(other) == before) == (command != "labels release")


def test_a_second_import_from_a_site_replaces_the_first_so_one_dismissal_never_counts_twice(campus, other, tmp_path):
    campus.decide([habit(campus, 1)[0]], NORMAL)
    file, waiting = export(campus, tmp_path / "ranking.jsonl"), habit(other, 8)[0]
    file.write_bytes(file.read_bytes() * 2)
    run(other.folder, "ranking import", file)
    assert "That replaces" in run(other.folder, "ranking import", file).stderr
    learn(other)
    assert other.review.incident(waiting.id).risk == waiting.risk
    with pytest.raises(HullwatchError, match="exported from this state folder"):
        run(campus.folder, "ranking import", file)


def test_where_two_sites_disagree_each_keeps_its_own_ranking(campus, other, tmp_path):
    teach(campus)
    campus.decide([campus.incident(INFECTED)], NORMAL)
    other.decide([habit(other, 8)[0], other.incident(INFECTED)], "implant")
    files = export(campus, tmp_path / "dismissed"), export(other, tmp_path / "confirmed")
    for site, file in zip((other, campus), files, strict=True):
        before = site.state.decisions.examples()
        assert "Your own decisions take the place of" in run(site.folder, "ranking import", file).stderr
        assert site.state.decisions.examples() == before


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"period": -1}, "period"),
        ({"evidence": 1e300}, "evidence"),
        ({"attack": "yes"}, "attack"),
        ({"role": "Mail Server"}, "`role` is .Mail Server., and not one of domain controller"),
        ({"source": "timing."}, "`source` is"),
        ({"host": "10.0.0.1"}, "unknown field `host`"),
        ({"indicators": ["address:192.0.2.300"]}, "192.0.2.300"),
        (None, "truncated"),
    ],
)
def test_a_bad_file_names_its_line_and_changes_nothing(campus, tmp_path, change, cause):
    campus.decide([campus.incident(INFECTED)], NORMAL)
    good = (file := export(campus, tmp_path / "ranking.jsonl")).read_text()
    file.write_text(good + (json.dumps(json.loads(good) | change) if change else good[:-9]))
    with pytest.raises(HullwatchError, match=f"ranking.jsonl, line 2: .*{cause}.*Nothing was imported"):
        run(tmp_path / "new", "ranking import", file)
    assert not (tmp_path / "new").exists()
