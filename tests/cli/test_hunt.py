import json

import pytest
from click.testing import CliRunner

from hullwatch.cli.main import app
from tests.planting import beacon, browsing, merged, scan, zeek_lines

HOST, CONTROLLER = "10.1.0.7", "203.0.113.9"


@pytest.fixture
def logs(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "home"))
    faint = scan("10.1.0.1", [f"10.9.0.{n}" for n in range(1, 19)], [22], 1)
    (folder := tmp_path / "logs").mkdir()
    lines = zeek_lines(merged(browsing(20, 2000), beacon(HOST, CONTROLLER, 60, 0.3), faint))
    (folder / "conn.log").write_bytes(b"\n".join(lines))
    return folder


def hunt(*arguments, status=0):
    result = CliRunner().invoke(app, ["hunt", "zeek", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == status
    return result


def test_the_table_has_the_raised_incidents_and_nothing_is_left_behind(logs):
    result = hunt(logs)
    _, row = result.stdout.splitlines()
    assert f"{HOST} contacted {CONTROLLER}:443 about every" in row
    assert "3,458" in result.stderr
    assert "Found 1 incident in 1 case; --all adds 1" in result.stderr
    assert list(logs.parent.iterdir()) == [logs]


def test_json_has_the_documented_fields_worst_first(logs):
    first, second = map(json.loads, hunt(logs, "--json", "--all").stdout.splitlines())
    assert (first["event"]["severity"], second["event"]["severity"]) == (73, 21)
    assert first["event"]["start"] < first["hullwatch"]["raised"] < first["event"]["end"]
    assert [first["hullwatch"][name] for name in ("kind", "class", "connections")] == ["beacon", "unknown", 1440]
    assert (first["source"]["ip"], first["destination"]["ip"], first["destination"]["port"]) == (HOST, CONTROLLER, 443)
    assert (first["related"]["ip"], first["network"]["direction"]) == ([HOST, CONTROLLER], "outbound")
    assert "ip" not in second["destination"]
    assert "raised" not in second["hullwatch"]


def test_hunting_twice_into_a_state_folder_counts_each_connection_once(logs):
    runs = [hunt(logs, "--json", *state).stdout for state in ([], *[["--state", logs.parent / "state"]] * 2)]
    assert runs[0] == runs[1] == runs[2] != ""


def test_late_requests_in_a_folder_do_not_move_the_time_at_which_a_beacon_was_raised(logs):
    def raised():
        return json.loads(hunt(logs, "--json").stdout)["hullwatch"]["raised"]

    alone = raised()
    records = [json.loads(line) for line in (logs / "conn.log").read_text().splitlines() if CONTROLLER in line]
    ends = ("uid", "id.orig_h", "id.orig_p", "id.resp_h", "id.resp_p")
    requests = (
        {"ts": record["ts"] + later, "trans_depth": depth, "method": "GET"} | {name: record[name] for name in ends}
        for record in records[-400:]
        for depth, later in ((1, 0), (2, 1))
    )
    (logs / "http.log").write_text("".join(json.dumps(request) + "\n" for request in requests))
    assert raised() == alone


def test_the_report_draws_every_connection_and_keeps_names_as_text(logs):
    record = json.loads((logs / "conn.log").read_text().partition(CONTROLLER)[0].rpartition("\n")[2] + 'x"}')
    hello = {"ts": record["ts"], "uid": record["uid"], "id.orig_h": HOST, "id.resp_h": CONTROLLER, "id.resp_p": 443}
    (logs / "ssl.log").write_text(json.dumps(hello | {"server_name": "<b>x.example", "established": True}))
    hunt(logs, "--report", report := logs.parent / "hunt.html")
    page = report.read_text()
    assert "&lt;b&gt;x.example" in page
    assert "<b>" not in page
    assert page.count("<svg") == 2
    assert "drawn from" not in page


def test_it_says_when_no_connection_is_at_home(logs):
    assert "network.home" in hunt(logs, "--set", 'network.home=["192.0.2.0/24"]').stderr


def test_a_bad_row_costs_no_incident(logs):
    with (logs / "conn.log").open("a") as log:
        log.write('\n{"ts": 1, "uid": "x", "conn_state"')
    assert CONTROLLER in hunt(logs, status=1).stdout
