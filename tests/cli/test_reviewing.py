"""`incidents`, `status` and the commands that decide."""

import csv
import json
import os

import pytest
from click.testing import CliRunner

from hullwatch.cli.main import app
from hullwatch.errors import HullwatchError
from tests import planting
from tests.campus import AGENTS, BACKUP, CONTROLLER, INFECTED, SCANNER
from tests.intrusion import C2, DESK, DROP, SERVER, calls, case_of, hop, intrude, upload
from tests.planting import DAY, HOUR
from tests.rig import hullwatch


@pytest.fixture
def run(campus):
    def run(command, *words, status=0):
        arguments = [*command.split(), "zeek", *words, "--state", str(campus.folder)]
        result = CliRunner().invoke(app, arguments, env={"HULLWATCH_USER": "ada"}, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run


def listed(run, *words):
    return [json.loads(line) for line in run("incidents", "--json", *words).stdout.splitlines()]


def test_incidents_are_listed_worst_first_and_filtered(run, campus):
    risks = [each["event"]["risk_score"] for each in listed(run)]
    assert risks == sorted(risks, reverse=True)
    assert len(risks) == 6 < len(listed(run, "--all"))
    assert {each["source"]["ip"] for each in listed(run, "--address", "198.51.100.0/24")} == set(AGENTS)
    assert {each["hullwatch"]["kind"] for each in listed(run, "--since", "2026-01-05T20:00")} == {"beacon"}
    assert [each["source"]["ip"] for each in listed(run, "--kind", "scan")] == [SCANNER]
    high = [each["event"]["risk_score"] for each in listed(run, "--severity", "high")]
    assert high == [risk for risk in risks if risk >= 73]
    assert 0 < len(high) < len(risks)
    table = run("incidents", "--limit", "2")
    assert campus.undecided()[0].message in table.stdout.splitlines()[1]
    assert table.stderr.startswith("5 cases; --limit shows more than these 2")


def test_one_incident_is_shown_in_full_and_its_export_is_safe_in_a_spreadsheet(run, campus):
    shown = run("incidents", campus.incident(INFECTED).id.upper()).stdout
    assert all(words in shown for words in ("Why it is suspicious", "Gaps between", f"{CONTROLLER}: 552 connections"))
    campus.feed(planting.beacon("10.1.0.2", "203.0.113.50", 60, start=DAY, length=8 * HOUR, domain="=cmd|'x'\x1b[2J"))
    id_ = campus.incident("10.1.0.2").id
    rows = list(csv.DictReader(run("incidents", id_, "--connections").stdout.splitlines()))
    assert (len(rows), {row["destination_domain"] for row in rows}) == (480, {"'=cmd|'x'\\x1b[2J"})
    assert "\x1b" not in run("incidents", id_).stdout


def test_decisions_are_previewed_made_listed_and_undone_step_by_step(run, campus):
    beacon, agent, before = campus.incident(INFECTED).id, campus.incident(AGENTS[0]).id, listed(run)
    preview = run("dismiss", agent, "--scope", "destination", "--dry-run").stderr
    assert all(words in preview for words in (f"any host to {BACKUP}", "labels nothing", "dismisses 1 open incident"))
    assert listed(run) == before

    assert "Pending: The next retrain learns it. No daemon" in run("confirm", beacon, "--as", "Comfoo").stderr
    run("dismiss", agent, "--scope", "destination", "--note", "our backup")
    assert len(listed(run)) == 3
    assert [each["hullwatch"]["class"] for each in listed(run, "--decision", "confirmed")] == ["comfoo"]
    rule = json.loads(run("rules list", "--json").stdout)
    assert (rule["author"], rule["note"], rule["incidents"], rule["connections"]) == ("ada", "our backup", 2, 690)
    assert [json.loads(line)["label"] for line in run("decisions", "--json").stdout.splitlines()] == [
        "normal",
        "comfoo",
    ]

    assert "no longer dismissed" in run("undo").stderr
    assert "no longer confirmed as comfoo" in run("undo").stderr
    assert (listed(run), campus.labels()) == (before, {})


def test_a_case_is_one_row_and_its_incidents_are_neighbouring_lines_of_json(run, campus):
    case = intrude(campus)
    (row,) = (line for line in run("incidents").stdout.splitlines() if DESK in line)
    assert row.startswith(case.id)
    assert f"{DESK} beaconed to {C2} and moved to {SERVER}, which uploaded to {DROP}" in row
    ids = [each["hullwatch"]["case"] for each in listed(run)]
    assert ids[(first := ids.index(case.id)) : first + 3] == [case.id] * 3
    assert listed(run, "--limit", "4") == listed(run)[:4]
    assert listed(run, case.id) == listed(run)[first : first + 3]
    assert [each["hullwatch"]["kind"] for each in listed(run, "--address", DROP)] == ["exfiltration"]
    assert sum(json.loads(run("status", "--json", status=1).stdout)["cases"].values()) == len(set(ids)) < len(ids)


def test_a_case_is_told_in_order_and_an_incident_names_its_case(run, campus):
    case = intrude(campus)
    story = run("incidents", case.id.upper()).stdout
    places = [story.index(words) for words in ("(T1071)", f"block {C2}", "(T1021)", "(T1048)", f"block {DROP}")]
    assert places == sorted(places)
    assert all(words in run("incidents", case.lead.id).stdout for words in (f"{case.id}: {case.title}", "Signs: "))
    assert run("incidents", case.id, "--ticket").stdout == f"```\n{story}```\n"
    assert len(run("incidents", case.id, "--connections").stdout.splitlines()) == 1 + 180 + 1 + 4


def test_deciding_a_case_names_what_it_covers_spares_what_is_decided_and_is_one_undo(run, campus):
    first, *others = (case := intrude(campus)).told
    run("confirm", first.id, "--as", "earlier")
    before = listed(run), campus.labels()
    for command, undo in (("confirm", []), ("dismiss", [case.id])):
        said = run(command, case.id).stderr
        assert [each.id in said for each in (first, *others)] == [False, True, True]
        assert case.id not in run("incidents").stdout
        run("undo", *undo)
        assert (listed(run), campus.labels(), campus.state.incidents.rules()) == (*before, [])


def test_the_id_of_a_case_that_was_merged_away_finds_the_case(run, campus):
    campus.feed(calls())
    campus.feed(upload())
    kept, merged = case_of(campus).id, case_of(campus, SERVER).id
    campus.feed(hop())
    assert merged != kept == case_of(campus, SERVER).id
    assert run("incidents", merged).stdout == run("incidents", kept).stdout
    assert kept in run("incidents", "--find", merged).stdout
    run("confirm", merged)
    assert campus.labels().keys() == {"beacon", "lateral", "exfiltration"}


def test_an_incident_without_a_connection_is_shown_decided_and_undone(run, campus, tmp_path):
    ends = {"id.orig_h": DESK, "id.orig_p": 50_000, "id.resp_h": SERVER, "id.resp_p": 135}
    call = {"ts": 1_767_700_000.0, "uid": "Crpc", "endpoint": "drsuapi", "operation": "DRSGetNCChanges"}
    (log := tmp_path / "dce_rpc.log").write_text(json.dumps(ends | call))
    run("hunt", str(log))
    case = case_of(campus)
    assert "records of other logs alone" in run("incidents", case.id).stdout
    assert "labels nothing, because it rests on other logs alone" in run("confirm", case.id).stderr
    run("dismiss", case.id)
    assert case.id not in run("incidents").stdout
    run("undo"), run("undo")
    assert case.id in run("incidents").stdout


def test_labelling_an_incident_is_a_decision_and_retracting_undoes_it(run, campus):
    agent, scan = campus.incident(AGENTS[0]).id, campus.incident(SCANNER, "scan").id
    run("label", "--incident", agent, "false positive")
    run("label", "--incident", scan, "portscan")
    (rule,) = campus.state.incidents.rules()
    assert [(each.source, each.destination) for each in rule.patterns] == [(AGENTS[0], BACKUP)]
    run("classes rename", "portscan", "scan")
    assert campus.labels() == {"scan": 150}
    run("label", "--incident", agent, "--retract")
    run("labels retract", campus.review.decision_on(scan).id)
    assert (len(campus.undecided()), campus.labels(), campus.state.incidents.rules()) == (6, {}, [])


def test_a_rollback_first_lists_what_it_sets_aside_and_is_pending_without_a_daemon(run, campus):
    with campus.running():
        (made,) = campus.decide([campus.incident(SCANNER, "scan")])
        campus.retrain()
    assert f"150 of scan in the batch {made.id}" in run("models rollback", "--dry-run").stderr
    assert campus.state.models.current_number() == 2
    assert "Pending: The daemon is not running." in run("models rollback").stderr


def test_status_exits_with_1_unless_a_daemon_works(run, campus):
    with campus.running():
        report = json.loads(run("status", "--json").stdout)
        assert "conn.log: read 5,000 records" in run("status").stdout
    assert (report["working"], report["model"]) == (True, {"version": 1, "in_service": True})
    assert report["incidents"]["high"] + report["incidents"]["medium"] == 6
    assert run("status", status=1).stdout.startswith("The daemon is not running.")


@pytest.mark.parametrize(
    ("command", "words", "says"),
    [
        ("label", ["C404", "--retract"], "there is no label for C404. Nothing was retracted"),
        ("incidents", ["0123456789ab"], "There is no incident 0123456789ab"),
        ("incidents", ["--address", "10.0.0"], "not an address or a network"),
        ("incidents", ["--since", "yesterday"], "is not a time"),
        ("incidents", ["--kind", "beakon"], "not one of .*beacon"),
        ("confirm", ["BEACON", "0123456789ab"], "There is no incident"),
        ("confirm", ["BEACON", "--as", "benign"], "Use `hullwatch dismiss`"),
        ("confirm", ["BEACON", "--as", "unknown"], "means that there is no label"),
        ("confirm", ["BEACON", "--as", "  "], "has no letter or digit"),
        ("confirm", ["BEACON", "--as", ""], "has no letter or digit"),
        ("labels discard", ["none"], "is not in quarantine"),
        ("labels restore", ["none"], "No discarded labels"),
        ("confirm", ["BEACON", "--brokers", "no such"], "expected HOST:PORT"),
        ("undo", [], "ada has no decision to undo"),
        ("undo", ["BEACON"], "There is no decision on"),
        ("rules remove", ["none"], "There is no rule none"),
        ("classes merge", ["a", "b"], "There is no attack class a"),
    ],
)
def test_a_command_that_did_nothing_says_so(run, campus, command, words, says):
    with pytest.raises(HullwatchError, match=says):
        run(command, *(campus.incident(INFECTED).id if word == "BEACON" else word for word in words))
    assert (campus.labels(), campus.state.decisions.history(1)) == ({}, [])


def test_a_discard_spares_learned_labels_and_it_and_a_retraction_can_be_undone(run, campus):
    campus.mixed_batch("feed")
    assert "hullwatch labels discard zeek feed" in run("labels list").stderr
    assert "Discarded 60 labels of worm (60 in quarantine)" in run("labels discard", "feed").stderr
    assert "Retracted 15 labels of implant" in run("labels retract", "feed").stderr
    campus.retrain()
    assert "The batch feed was withdrawn, with 15 labels of implant" in run("models list").stdout
    run("labels restore", "feed"), run("labels restore", "feed")
    campus.retrain()
    assert (campus.labels(), campus.state.labels.quarantined()) == ({"implant": 15, "worm": 60}, 60)
    assert campus.daemon.engine.model.classes == ("normal", "implant")


def test_models_say_what_changed_and_a_rollback_past_a_merge_warns(run, campus):
    campus.decide([campus.incident(INFECTED), campus.incident(SCANNER, "scan")])
    campus.retrain()
    assert "next retrain" not in run("models rollback", "--dry-run").stderr
    run("classes merge", "scan", "beacon")
    campus.retrain()
    merged, learned, _ = run("models list").stdout.splitlines()[1:]
    assert "scan was merged into beacon, with 150 labels. Not judged, because a user edited the classes" in merged
    assert "Learned 552 labels of beacon, 150 labels of scan, from ada" in learned
    assert all(words in run("models show", "2").stdout for words in ("150 labels of scan, from ada", "passed: 0 of"))
    warning = run("models rollback").stderr
    assert all(words in warning for words in ("until the next retrain", "scan was merged"))


def test_accented_names_are_printed_in_the_c_locale_and_json_stays_utf_8(campus):
    campus.decide([campus.incident(SCANNER, "scan")], "scän", note="für später")
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}

    def output(*words):
        return hullwatch(*words, "--state", campus.folder, env=ascii_only, encoding="utf-8").stdout.splitlines()

    assert {json.loads(line)["label"] for line in output("labels", "export", "zeek")} == {"scän"}
    assert json.loads(output("decisions", "zeek", "--json")[0])["note"] == "für später"
    assert "sc\\xe4n" in output("classes", "list", "zeek")[1]
