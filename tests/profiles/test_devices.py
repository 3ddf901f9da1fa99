import json

import numpy as np
import pytest
from click.testing import CliRunner

from hullwatch.cli.main import app
from hullwatch.data.events import Events, Leases, Logins
from hullwatch.engine import Engine
from hullwatch.incidents.incident import MEDIUM
from tests.hunts import raised, ranked
from tests.planting import DAY, HOUR, MIDNIGHT, ZEEK, beacon, browsing, connections, merged, zeek_lines

FIRST, SECOND, CONTROLLER = "10.2.0.7", "10.2.0.8", "203.0.113.9"
LAPTOP, OTHER, ROUTER = "02:00:00:00:00:0a", "02:00:00:00:00:0b", "02:00:00:00:00:01"


def leases(*rows):
    times, addresses, macs, names = zip(*rows, strict=True)
    columns = {"time": MIDNIGHT + np.array(times), "assigned_ip": addresses, "mac": macs, "host_name": names}
    return Leases.of(len(rows), columns)


def logins(protocol, *rows):
    times, addresses, names = zip(*rows, strict=True)
    columns = {"time": MIDNIGHT + np.array(times), "source_ip": addresses, "host_name": names}
    same = {"destination_ip": "10.0.0.3", "protocol": protocol, "success": 1}
    return Logins.of(len(rows), columns | {name: [value] * len(rows) for name, value in same.items()})


def told(*tables):
    engine = Engine(ZEEK)
    engine.observe_events(Events.of(tables), 0)
    return engine


def half_day(source, half, **more):
    return beacon(source, CONTROLLER, 60, 0.2, start=half * DAY / 2, length=0.49 * DAY, name=f"{source}-{half}", **more)


def moving(**more):
    return half_day(FIRST, 0, **more), half_day(SECOND, 1, **more)


@pytest.mark.parametrize(
    "table",
    [
        leases((1, FIRST, LAPTOP, "laptop-7"), (DAY / 2, SECOND, LAPTOP, "")),
        logins("kerberos", (1, FIRST, "laptop-7"), (DAY / 2, SECOND, "laptop-7")),
    ],
)
def test_a_beacon_follows_its_device_to_a_new_address(table):
    (incident,) = raised(*moving(), engine=told(table))
    assert incident.connections == sum(map(len, moving()))
    assert incident.message.startswith(f"{SECOND} (laptop-7) contacted")
    assert incident.users == 1


def test_the_next_holder_of_an_address_starts_afresh():
    engine = told(leases((1, FIRST, LAPTOP, "laptop-7"), (DAY / 2, FIRST, OTHER, "guest")))
    found = raised(half_day(FIRST, 0), half_day(FIRST, 1), engine=engine)
    assert sorted((each.host_name, each.mac, each.connections) for each in found) == [
        ("guest", OTHER, 705),
        ("laptop-7", LAPTOP, 705),
    ]


def test_an_address_that_its_device_has_left_is_not_that_device():
    engine = told(leases((1, FIRST, LAPTOP, "laptop-7"), (DAY / 2, SECOND, LAPTOP, "laptop-7")))
    assert {each.host_name for each in raised(half_day(FIRST, 0), half_day(FIRST, 1), engine=engine)} == {
        "laptop-7",
        "",
    }


def test_a_host_whose_lease_is_seen_late_keeps_its_history():
    (before,) = raised(half_day(FIRST, 0), engine=(engine := Engine(ZEEK)))
    engine.observe_events(Events.of([leases((DAY / 2, FIRST, LAPTOP, "laptop-7"))]), 0)
    engine.process(half_day(FIRST, 1), 0)
    (after,) = ranked(engine)
    assert (after.id, after.connections, after.host_name) == (before.id, 2 * before.connections, "laptop-7")


def test_ntlm_names_a_host_and_moves_no_profile():
    found = raised(*moving(), engine=told(logins("ntlm", (1, FIRST, "laptop-7"), (DAY / 2, SECOND, "laptop-7"))))
    assert sorted((each.source, each.host_name) for each in found) == [(FIRST, "laptop-7"), (SECOND, "laptop-7")]


def test_a_gateway_that_logs_in_for_many_stays_one_host():
    rows = [(900 * n + 1, FIRST, f"pc-{n % 3}") for n in range(48)]
    (incident,) = raised(half_day(FIRST, 0), engine=told(logins("kerberos", *rows)))
    assert incident.connections == 705


def test_a_name_that_is_not_plain_is_left_out():
    (incident,) = raised(half_day(FIRST, 0), engine=told(leases((1, FIRST, LAPTOP, "<b>\x1b[2Jé" * 40))))
    assert incident.message.startswith(f"{FIRST} ({LAPTOP}) contacted")


def test_link_layer_addresses_join_a_host_s_ipv4_and_ipv6():
    six = half_day("fd00::5d1c:7a2e:91b0:4f3", 1, source_mac=LAPTOP)
    (incident,) = raised(half_day(FIRST, 0, source_mac=LAPTOP), six)
    assert (incident.mac, incident.connections) == (LAPTOP, 1410)


def test_the_hosts_behind_a_router_are_not_one_device():
    web = browsing(20, 4000)
    batch = merged(web, beacon("10.1.0.7", CONTROLLER, 60, 0.2))
    engine = Engine(ZEEK)
    scored = engine.process(batch.with_flows(source_mac=[ROUTER] * len(batch)), 0)
    (incident,) = (each for each in ranked(engine) if each.severity >= MEDIUM)
    assert (incident.source, incident.mac) == ("10.1.0.7", "")
    assert not scored.batch.flows.device.known.any()


def test_a_quiet_router_is_known_once_its_first_host_is_back():
    engine, devices = Engine(ZEEK), []
    for hour, source in enumerate((FIRST, FIRST, SECOND, FIRST, SECOND)):
        scored = engine.process(connections(f"c{hour}", [hour * HOUR], source, CONTROLLER, source_mac=ROUTER), 0)
        devices += scored.batch.flows.device.tolist()
    assert devices == [FIRST, FIRST, FIRST, "", ""]


def test_a_lease_names_a_host_behind_a_router():
    (incident,) = raised(half_day(FIRST, 0, source_mac=ROUTER), engine=told(leases((1, FIRST, LAPTOP, "laptop-7"))))
    assert (incident.mac, incident.host_name) == (LAPTOP, "laptop-7")


def temporary(number):
    return f"fd00::{0x5D1C + 77 * number:x}:7a2e:91b0:{number + 1:x}"


def test_a_month_of_privacy_addresses_is_one_user_and_one_incident():
    days = [
        beacon(temporary(n), CONTROLLER, 300, 0.2, start=n * DAY, length=0.98 * DAY, name=f"b{n}") for n in range(30)
    ]
    (incident,) = raised(*days)
    assert (incident.users, incident.source, incident.connections) == (1, temporary(29), sum(map(len, days)))


def test_laptops_with_privacy_addresses_at_one_time_are_many_users():
    shared = [beacon(temporary(n), CONTROLLER, 60, 0.2, seed=n, name=f"b{n}") for n in range(3)]
    assert [incident.users for incident in raised(*shared)] == [3, 3, 3]


def test_a_destination_s_users_fade():
    visits = connections("visit", np.arange(15.0), [f"10.1.0.{n}" for n in range(15)], CONTROLLER)
    weekly = connections("weekly", np.arange(1, 40) * DAY, FIRST, CONTROLLER)
    soon, late = (beacon(FIRST, CONTROLLER, 60, 0.2, start=day * DAY) for day in (1, 40))
    assert raised(visits, soon) == []
    (incident,) = raised(visits, weekly, browsing(20, 20_000, length=40 * DAY, name="month"), late)
    assert incident.users == 1


def run(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def hunt(folder, batch, *rows):
    """Each run is a process of its own to the state folder."""
    (logs := folder / f"logs-{rows[0][0]}").mkdir()
    (logs / "conn.log").write_bytes(b"\n".join(zeek_lines(batch)))
    records = [
        {"ts": MIDNIGHT + time, "uids": [f"D{time}"], "assigned_addr": address, "mac": mac, "host_name": name}
        for time, address, mac, name in rows
    ]
    (logs / "dhcp.log").write_text("\n".join(map(json.dumps, records)))
    return list(map(json.loads, run("hunt", "zeek", logs, "--state", folder / "state", "--json").splitlines()))


@pytest.mark.parametrize("how", ["dismiss", "rules add"])
def test_a_device_is_found_by_name_and_its_rule_follows_it_and_leaves_its_address(tmp_path, how):
    state = "--state", tmp_path / "state"
    (document,) = hunt(
        tmp_path, merged(browsing(20, 2000, length=DAY / 2), half_day(FIRST, 0)), (1, FIRST, LAPTOP, "PC7")
    )
    assert (document["source"]["mac"], document["source"]["domain"]) == ("02-00-00-00-00-0A", "pc7")
    for text, found in (("PC7", True), (LAPTOP, True), ("pc8", False)):
        assert (document["event"]["id"] in run("incidents", "zeek", "--find", text, "--json", *state)) == found
    if how == "dismiss":
        run("dismiss", "zeek", document["event"]["id"], *state)
    else:
        run("rules", "add", "zeek", "--source", FIRST, *state)
    swapped = (DAY / 2, SECOND, LAPTOP, "PC7"), (DAY / 2 + 1, FIRST, OTHER, "guest")
    (document,) = hunt(tmp_path, merged(half_day(FIRST, 1), half_day(SECOND, 1)), *swapped)
    assert (document["source"]["ip"], document["source"]["domain"]) == (FIRST, "guest")


def test_a_rule_for_a_device_covers_its_stored_incidents_from_an_earlier_address(tmp_path):
    batch = merged(browsing(20, 2000, length=DAY), half_day(FIRST, 0))
    assert hunt(tmp_path, batch, (1, FIRST, LAPTOP, "PC7"), (DAY / 2, SECOND, LAPTOP, "PC7"))
    run("rules", "add", "zeek", "--source", SECOND, "--state", tmp_path / "state")
    assert not run("incidents", "zeek", "--json", "--state", tmp_path / "state")


@pytest.mark.parametrize("pipeline", ["zeek", "suricata"])
def test_a_sensor_s_link_layer_address_reaches_the_incident(tmp_path, pipeline):
    records = [json.loads(line) | {"orig_l2_addr": LAPTOP.upper()} for line in zeek_lines(half_day(FIRST, 0))]
    if pipeline == "suricata":
        counts = {"pkts_toserver": 5, "pkts_toclient": 5, "bytes_toserver": 900, "bytes_toclient": 1500}
        ends = {
            "src_ip": FIRST,
            "dest_ip": CONTROLLER,
            "dest_port": 443,
            "proto": "TCP",
            "ether": {"src_macs": [LAPTOP]},
        }
        records = [
            {"event_type": "flow", "flow_id": n + 1, "flow": counts | {"start": each["ts"], "end": each["ts"]}} | ends
            for n, each in enumerate(records)
        ]
    (log := tmp_path / "log.json").write_text("\n".join(map(json.dumps, records)))
    assert json.loads(run("hunt", pipeline, log, "--json"))["source"]["mac"] == "02-00-00-00-00-0A"
