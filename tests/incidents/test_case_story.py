"""How a case is told."""

import pytest
from msgspec.structs import replace

from hullwatch.detectors.detector import Detector
from hullwatch.detectors.registry import DETECTORS
from hullwatch.incidents.case_story import MAX_STEPS, stories
from hullwatch.incidents.incident import Incident
from hullwatch.output.case_text import case_lines, ticket

DESK, SERVER = "10.1.0.7", "10.1.0.8"


def incident(kind, source, destination, minute, risk=60, **more):
    inside = [end.startswith("10.") for end in (source, destination)]
    direction = "internal" if all(inside) else "outbound" if inside[0] else "inbound"
    ends = {"source": source, "destination": destination, "direction": direction}
    more = {"case": "c", "message": f"{kind} at {minute}.", "start": 60 * minute, "end": 60 * minute + 60} | more
    return Incident(id=f"{kind}-{source}-{minute}", kind=kind, risk=risk, **ends, **more)


CHAIN = [
    incident("exfiltration", SERVER, "203.0.113.2", 29, 90),
    incident("beacon", DESK, "203.0.113.1", 0, domain="c2.example"),
    incident("lateral", DESK, SERVER, 10),
]


def test_a_chain_is_told_in_order_of_time_whatever_its_risks():
    (case,) = stories(CHAIN)
    assert case.title == (
        f"{DESK} beaconed to c2.example and moved to {SERVER}, which uploaded to 203.0.113.2, over 30 minutes."
    )
    assert (case.hosts, case.other_ends) == ([DESK, SERVER], ["203.0.113.2", "c2.example"])
    assert case.tactics == ["Command and Control", "Lateral Movement", "Exfiltration"]
    assert case.steps[0].advice.endswith(f"on {DESK} that makes these calls. If nobody knows it, block c2.example.")


def test_like_incidents_are_one_step_and_fill_no_screen():
    (case,) = stories(incident("beacon", f"10.1.0.{n % 5}", f"203.0.113.{n}", n) for n in range(73))
    assert case.title == "5 hosts beaconed to 73 destinations, over 73 minutes."
    assert len(case_lines(case)) < 20
    assert all(f"203.0.113.{n}" in ticket(case) for n in range(73))


def test_a_worm_has_a_bounded_number_of_steps():
    (case,) = stories(incident("lateral", f"10.1.0.{n}", f"10.1.0.{n + 1}", n) for n in range(3 * MAX_STEPS))
    assert (len(case.steps), len(case.hosts)) == (1, 3 * MAX_STEPS + 1)


def test_what_is_dismissed_leaves_the_story_and_what_is_confirmed_is_not_decided_again():
    upload, beacon, hop = replace(CHAIN[0], decision="normal"), replace(CHAIN[1], decision="c2"), CHAIN[2]
    (case,) = stories([upload, beacon, hop])
    assert (case.kinds, case.left_out, case.to_decide, case.lead.risk) == (["beacon", "lateral"], [upload], [hop], 60)


def test_incidents_of_an_earlier_release_are_cases_of_their_own():
    assert [case.id for case in stories(replace(each, case="") for each in CHAIN)] == [each.id for each in CHAIN]


def test_in_a_ticket_text_from_traffic_can_neither_leave_its_block_nor_be_a_link():
    text = "\n```` @everyone [a](http://evil.example/x)\x1b[2J"
    (case,) = stories([replace(CHAIN[1], message=text, domain=text, reasons=(text,))])
    first, *lines, last = ticket(case).split("\n")
    assert first == last == "`````"
    assert not any(part in line for line in lines for part in (first, "://", "evil.example", "\x1b"))
    assert "evil[.]example" in lines[0]


@pytest.mark.parametrize("kind", DETECTORS)
@pytest.mark.parametrize("ends", [(DESK, "203.0.113.1"), ("", DESK), ("", "")])
def test_every_kind_has_its_own_words_with_or_without_addresses(kind, ends):
    assert DETECTORS[kind].advice != Detector.advice
    (case,) = stories([incident(kind, *ends, 0), incident(kind, *ends, 1)])
    for sentence in (case.title, case.steps[0].advice):
        assert not any(gap in sentence for gap in ("  ", " .", "{"))


@pytest.mark.parametrize("kind", ["beacon", "persistent", "breach", "ping_tunnel", "brute_force", "flood"])
def test_against_an_outsider_nobody_is_told_to_block_their_own_server(kind):
    (case,) = stories([incident(kind, "203.0.113.1", SERVER, 0)])
    assert "203.0.113.1" in case.steps[0].advice
    assert f"block {SERVER}" not in case.steps[0].advice.lower()


def test_an_outsider_gets_in_and_a_server_calls_back():
    (case,) = stories([incident("scan", SERVER, DESK, 9), incident("breach", "203.0.113.1", SERVER, 0)])
    assert case.title.startswith(f"203.0.113.1 got into {SERVER}, which scanned {DESK}")
    (case,) = stories([incident("breach", SERVER, "203.0.113.1", minute) for minute in (0, 5)])
    assert case.title.startswith(f"{SERVER} called back 203.0.113.1")
