"""`rules add`, `export` and `import`."""

import json

import pytest
from click.testing import CliRunner

from hullwatch.cli.main import app
from hullwatch.errors import HullwatchError
from hullwatch.store.state import State
from tests.campus import AGENTS, INFECTED, LONG_HOST, SCANNER, ZEEK, Campus, first_day
from tests.planting import DAY, beacon, connections, merged, scan, zeek_lines

GOOD = '[[suppress]]\nsource = "10.1.0.7"\n\n'


def run(folder, command, *words):
    result = CliRunner().invoke(
        app, [*command.split(), "zeek", *map(str, words), "--state", str(folder)], catch_exceptions=False
    )
    assert result.exit_code == 0, result.output
    return result


def sources(campus):
    return {each.source for each in campus.undecided()}


def test_a_rule_says_what_it_would_have_matched_and_also_holds_for_later_traffic(campus):
    said = run(campus.folder, "rules add", "--destination", "198.51.100.0/24", "--port", 443, "--dry-run").stderr
    assert "takes 2 off the list" in said
    assert (campus.incident(AGENTS[0]).id in said, campus.state.incidents.rules()) == (True, [])
    said = run(campus.folder, "rules add", "--name", "*.Agent.example.com", "--kind", "beacon").stderr
    assert "Beacon traffic from any host to *.agent.example.com" in said
    names = ["shard2.agent.example.com", "agent.example.com"]
    campus.feed(
        merged(*(beacon(f"10.1.0.{n}", f"192.0.2.{n}", 60, start=DAY, name=d, domain=d) for n, d in enumerate(names)))
    )
    assert {each.domain for each in campus.undecided()} & set(names) == {"agent.example.com"}
    assert "so can an intruder" in run(campus.folder, "rules add", "--name", "*.github.io").stderr


def test_exported_rules_silence_the_same_at_a_site_that_has_seen_no_traffic_yet(campus, tmp_path):
    campus.decide([campus.incident(LONG_HOST), campus.incident(SCANNER, "scan")], "normal", note='Zoë\'s "own"\n')
    run(campus.folder, "rules add", "--source", INFECTED, "--until", "2099-01-01")
    (file := tmp_path / "rules.toml").write_bytes(run(campus.folder, "rules export").stdout_bytes)
    run(other := tmp_path / "other", "rules import", file)
    assert "of which 0 new" in run(other, "rules import", file).stderr
    assert run(other, "rules export").stdout_bytes == file.read_bytes()
    with State(other, ZEEK) as state:
        (there := Campus(state)).feed(first_day())
        assert sources(there) == sources(campus) == {*AGENTS, "10.1.0.5"}


@pytest.mark.parametrize(
    ("bad", "line"),
    [
        ('[[suppress]]\nport = 22\nsource = "10.0.0.0/33"', 6),
        ('[[suppress]]\nsourse = "10.0.0.1"', 5),
        ('[[suppress]]\nnote = "all"', 4),
        ('[[suppress]]\nsource = ""\nport = 22', 5),
        ('[[suppress]]\nkind = "beakon"', 5),
        ('[[suppress]]\nname = "a*.example.com"', 5),
        ('[[suppress]]\nport = 22\nuntil = "soon"', 6),
        ("[[suppress]]\nport = 70000", 5),
        ('[[suppress]]\nname = "a.example.com,b.example.com"', 5),
        ('[[suppress]]\nname = "a[.]example.com"', 5),
        ('[[suppress]]\nkind = "beacon"\nclass = "comfoo"', 4),
        ("[[suppress]]\nport = ", 5),
        ("[[rule]]\nport = 22", 4),
    ],
)
def test_a_bad_file_names_its_line_and_changes_nothing(campus, tmp_path, bad, line):
    (file := tmp_path / "rules.toml").write_text(f"{GOOD}{bad}\n")
    with pytest.raises(HullwatchError, match=rf"line {line}\b.*Nothing was imported"):
        run(campus.folder, "rules import", file)
    assert campus.state.incidents.rules() == []


def test_the_pipelines_rules_are_listed_act_on_stored_incidents_and_go_with_their_table(campus, tmp_path):
    (log := tmp_path / "conn.log").write_bytes(b"\n".join(zeek_lines(beacon("10.1.0.1", "192.0.2.1", 9000))) + b"\n")
    run(campus.folder, "hunt", log, "--set", f'suppress=[{{source = "{SCANNER}", kind = "scan"}}]')
    assert (json.loads(run(campus.folder, "rules list", "--json").stdout)["incidents"], SCANNER in sources(campus)) == (
        1,
        False,
    )
    with pytest.raises(HullwatchError, match="Remove it from the pipeline"):
        run(campus.folder, "rules remove", "pipeline-1")
    run(campus.folder, "hunt", log)
    assert SCANNER in sources(campus)


def test_a_dismissal_names_the_confirmed_attack_that_it_would_silence(campus):
    confirmed, other = map(campus.incident, AGENTS)
    campus.decide([confirmed], "implant")
    assert "confirmed attack" not in run(campus.folder, "dismiss", other.id, "--dry-run").stderr
    said = run(campus.folder, "dismiss", other.id, "--scope", "destination", "--dry-run").stderr
    assert (f"silences 1 confirmed attack, such as {confirmed.id}" in said, "open incident" in said) == (True, False)
    assert "takes 1 off the list" in run(campus.folder, "rules add", "--destination", other.destination).stderr


def test_a_silenced_scan_still_speaks_for_its_hosts_next_step_unless_the_rule_names_the_whole_host(campus):
    host, targets = "10.1.0.4", [f"10.9.0.{n}" for n in range(1, 61)]
    run(campus.folder, "rules add", "--source", host, "--kind", "scan")
    sessions = connections("rdp", [DAY + 3600, 1.5 * DAY], host, ["10.1.0.9", "10.1.0.10"], 3389, 90_000, 900_000, 600)
    campus.feed(merged(scan(host, targets, [445, 22], 2, start=DAY), sessions))
    assert [(each.kind, each.destination) for each in campus.undecided() if each.source == host] == [
        ("lateral", "10.1.0.9")
    ]
    run(campus.folder, "rules add", "--source", host)
    assert host not in sources(campus)


def test_a_device_is_written_as_documents_print_it(campus, tmp_path):
    (file := tmp_path / "rules.toml").write_text('[[suppress]]\nkind = "scan"\ndevice = "02-00-00-00-00-0A"\n')
    assert "Scan traffic from 02:00:00:00:00:0a to anywhere" in run(campus.folder, "rules import", file).stderr
