import numpy as np
import pytest

from hullwatch.data.events import Handshakes, Lookups
from hullwatch.engine import Engine
from hullwatch.store.engine_store import EngineStore
from hullwatch.store.state import State
from tests.logs import hunted, raised, records, signs
from tests.planting import DAY, HOUR, ZEEK, beacon, connections, scan, upload

FIRST, SECOND, SERVER, CONTROLLER = "10.1.0.7", "10.1.0.8", "10.9.0.1", "203.0.113.9"
BEGAN = 1.3 * DAY


def session(source, destination, start, name):
    return connections(name, [start], source, destination, 3389, 90_000, 900_000, 600)


IMPLANT = beacon(FIRST, CONTROLLER, 70, 0.4, start=BEGAN, length=HOUR, domain="c2.example.net")
CHAIN = (
    IMPLANT,
    session(FIRST, SECOND, BEGAN + HOUR / 2, "hop"),
    session(SECOND, SERVER, BEGAN + HOUR, "onward"),
    upload(SECOND, "203.0.113.20", 30, 1, start=BEGAN + 1.5 * HOUR, length=60),
)
VISITS = session("10.1.0.3", SECOND, BEGAN, "help"), session("10.1.0.4", "10.1.0.5", BEGAN, "other")


def outline(incidents):
    return sorted((each.kind, each.source, each.destination) for each in incidents)


def test_a_chain_of_weak_steps_is_one_case_without_the_days_other_sessions():
    found = raised(*CHAIN, *VISITS, days=2)
    assert outline(found) == [
        ("beacon", FIRST, CONTROLLER),
        ("exfiltration", SECOND, "203.0.113.20"),
        ("lateral", FIRST, SECOND),
        ("lateral", SECOND, SERVER),
    ]
    assert len({each.case for each in found}) == 1
    assert all("corroboration" in signs(each) for each in found)
    assert found[0].risk > raised(IMPLANT, days=2)[0].risk


def test_a_case_keeps_its_id_as_it_grows_and_whatever_the_batches():
    (alone,) = raised(IMPLANT, days=2)
    whole, piecemeal = (raised(*CHAIN, days=2, step=step) for step in (DAY, 600))
    assert whole == piecemeal
    assert {each.case for each in whole} == {alone.case}


def test_of_two_cases_that_merge_the_older_keeps_its_id():
    later = beacon(SECOND, "203.0.113.77", 50, 0.4, start=BEGAN + HOUR, length=HOUR, name="later")
    apart = {each.source: each.case for each in raised(IMPLANT, later, days=2, step=600)}
    bridge = connections("bridge", [BEGAN + HOUR / 2], FIRST, SECOND, 3389, 90_000, 900_000, 4 * HOUR)
    assert apart[FIRST] != apart[SECOND]
    assert {each.case for each in raised(IMPLANT, later, bridge, days=2, step=600)} == {apart[FIRST]}


def test_a_restart_changes_no_case(tmp_path):
    with State(tmp_path, ZEEK, create=True) as state:

        class Restarting(Engine):
            def updates(self):
                EngineStore(state).save(self, updates := super().updates())
                EngineStore(state).load(self)
                return updates

        assert hunted(*CHAIN, days=2, step=2 * HOUR, engine=Restarting(ZEEK)) == hunted(*CHAIN, days=2)


def test_an_old_habit_lends_nothing_to_a_new_incident():
    chat = beacon(FIRST, "203.0.113.50", 40, 0.02, length=2 * DAY, name="chat")
    assert outline(raised(chat, session(FIRST, SECOND, BEGAN, "hop"), days=2)) == [("beacon", FIRST, "203.0.113.50")]


def test_many_weak_signs_of_one_source_do_not_add_up_to_an_intruder():
    relays = [f"203.0.113.{n}" for n in range(1, 60)]
    weak = (
        records(Handshakes, 3 * HOUR + np.arange(59), FIRST, relays, 443),
        connections("c", 3 * HOUR + np.arange(59), FIRST, relays, 5222),
    )
    found = hunted(*weak, records(Lookups, [0], FIRST, SERVER, 53, query="a.example"))
    assert len(found) == 59
    assert max(each.risk for each in found) < 50


@pytest.mark.parametrize(
    ("last_hour", "last_megabytes", "sign"),
    [(2, 800, "routine"), (14, 800, "changed_routine"), (2, 5000, "changed_routine")],
)
def test_a_nightly_job_is_routine_until_it_changes_and_is_never_acquitted(last_hour, last_megabytes, sign):
    nights = [(day * DAY + 2 * HOUR, 800) for day in range(3)] + [(3 * DAY + last_hour * HOUR, last_megabytes)]
    uploads = (upload(FIRST, CONTROLLER, size, 4, start=start, length=1800, name=f"u{start}") for start, size in nights)
    (incident,) = raised(*uploads, days=4)
    assert signs(incident) & {"routine", "changed_routine"} == {sign}


def test_the_internets_noise_joins_no_case():
    noise = scan("198.51.100.1", [FIRST], range(1, 200), 1, start=BEGAN)
    assert len({each.case for each in raised(IMPLANT, noise, days=2)}) == 2


def test_a_faint_habit_does_not_raise_another_that_began_with_it():
    push = connections("push", [0], FIRST, CONTROLLER, seconds=20 * HOUR)
    found = hunted(push, session(FIRST, SERVER, 60, "daily"), hosts=2)
    assert sorted((each.kind, each.risk < 50) for each in found) == [("lateral", True), ("persistent", True)]
    assert not any("corroboration" in signs(each) for each in found if each.kind == "persistent")


def test_what_follows_a_hop_raises_what_led_up_to_it():
    risks = [raised(*steps, days=2)[0].risk for steps in (CHAIN[:2], CHAIN)]
    assert risks[0] < risks[1]


def test_a_host_that_calls_one_of_a_bots_peers_joins_its_case():
    peers = [beacon(FIRST, f"192.0.2.{n}", 300, 0.03, seed=n, name=f"peer{n}", port=2000 + n) for n in range(6)]
    found = raised(*peers, beacon(SECOND, "192.0.2.3", 60, 0.3, start=8 * HOUR, length=9 * HOUR, port=2003))
    assert ({each.source for each in found}, len({each.case for each in found})) == ({FIRST, SECOND}, 1)
