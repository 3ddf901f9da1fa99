"""The confirmed indicators, as a threat list or for Zeek's intelligence framework."""

import re
from collections.abc import Iterator, Mapping

from hullwatch.data.snapshot import Controller
from hullwatch.detectors.controllers import FADING_DAYS
from hullwatch.detectors.detector import DAY
from hullwatch.formats.threat_feeds import NAME
from hullwatch.learning.fit_ranking import fit_ranking
from hullwatch.store.state import State

ZEEK_TYPES = {"address": "ADDR", "name": "DOMAIN", "domain": "DOMAIN", "certificate": "CERT_HASH"}
PATTERNS = {
    "address": re.compile(r"[0-9a-f:.]+"),
    "name": NAME,
    "domain": NAME,
    "certificate": re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}"),
}


def indicators(state: State) -> dict[str, Controller]:
    """Those that have not faded, by the records' clock."""
    found = fit_ranking(state.decisions.examples()).controllers
    now = state.incidents.last_end()
    return {name: each for name, each in found.items() if now - each.end < FADING_DAYS[1] * DAY}


def threat_list(found: Mapping[str, Controller]) -> Iterator[str]:
    """A list has no place for certificates."""
    yield "# The other ends of confirmed incidents\n"
    yield from dict.fromkeys(f"{value}\n" for what, value, _ in _plain(found) if what != "certificate")


def zeek_intel(found: Mapping[str, Controller]) -> Iterator[str]:
    yield "#fields\tindicator\tindicator_type\tmeta.source\tmeta.desc\n"
    for what, value, controller in _plain(found):
        yield f"{value}\tIntel::{ZEEK_TYPES[what]}\tHullwatch\tConfirmed incident {controller.incident}\n"


def left_out(found: Mapping[str, Controller]) -> int:
    return len(found) - len(list(_plain(found)))


def _plain(found: Mapping[str, Controller]) -> Iterator[tuple[str, str, Controller]]:
    """Neither format can quote, so a name from traffic that is no valid name could add a line or a column."""
    for indicator, controller in found.items():
        what, _, value = indicator.partition(":")
        if what in PATTERNS and PATTERNS[what].fullmatch(value):
            yield what, value, controller
