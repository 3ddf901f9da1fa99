"""A probe that worked: a server calls back the outside address that probed it, or lets that address log in."""

from collections.abc import Iterator

import numpy as np

from hullwatch.data.arrays import Bools
from hullwatch.detectors.channels import channels_of
from hullwatch.detectors.detector import Detector, Reading, Technique, episode
from hullwatch.detectors.signs import Sign
from hullwatch.detectors.story import Story
from hullwatch.profiles.logs import CONN
from hullwatch.profiles.traffic import Subject, Traffic

FOLLOW_UP = Subject("follow-up", 1 << 14)
PROBED, REMEMBERED_PROBED = "probed servers", 1 << 17
BURST_SECONDS, MIN_PROBES = 300, 15
"""An outside address has probed a server once so many connections came so quickly, or one severe alert."""
MEMORY_SECONDS, MIN_MEMORY = 3 * 3600, 0.2
MUTUAL_PORTS = (25, 53, 113, 123, 179, 500, 4500, 5060)
"""Where each side calls the other by design."""
MIN_SESSION_BYTES = 20_000

CALLBACK = Sign("callback", 6.0, "The server opened a connection to the address that had just probed it.")
ENTERED = Sign("login_after_probing", 4.5, "An address that had just probed the server then held a session on it.")


def observe(traffic: Traffic) -> Iterator[Reading]:
    calls = traffic.outbound & traffic.tcp & ~traffic.empty & ~traffic.on_ports(MUTUAL_PORTS) & traffic.connections
    enters = traffic.inbound & traffic.remote_login & (traffic.sent + traffic.received >= MIN_SESSION_BYTES)
    follows = _after_probes(traffic, calls | enters & traffic.connections)
    # A service that the server already used answers through webhooks, which come in bursts.
    if (by_name := calls & traffic.named & (traffic.port == 443)).any():
        _, by_address = traffic.shared(channels_of)
        follows &= ~(by_name & (by_address.profiles.marks("partner", by_name & ~follows)[0] > 0))
    if follows.any():
        profiles = traffic.profiles_by(FOLLOW_UP, follows, traffic.source, traffic.destination)
        yield Reading(FOLLOW_UP, profiles, (CALLBACK(calls), ENTERED(enters)))


def _after_probes(traffic: Traffic, asked: Bools) -> Bools:
    """Those of the `asked` records whose outside end has lately probed their home end, or set off a severe alert."""
    probing = traffic.inbound & traffic.counted & ~traffic.remote_login & ~traffic.on_ports(MUTUAL_PORTS)
    attacks = traffic.inbound & traffic.logs.spread("alerts", traffic.logs.events.alerts.severity == 1)
    if not ((hostile := probing | attacks).any() or PROBED in traffic.memory.tables):
        return np.zeros(len(asked), bool)
    # A pair is remembered only from its first probe, so that browsing fills no table.
    ends = np.where(traffic.inbound, (traffic.source, traffic.destination), (traffic.destination, traffic.source))
    asked[asked] = traffic.knows(PROBED, *ends)[asked] | np.isin(ends[0][asked], traffic.source[hostile])
    pairs = traffic.keyed(PROBED, REMEMBERED_PROBED, hostile | asked, *ends)
    probes = attacks | probing & (pairs.fading("burst", probing, BURST_SECONDS) >= MIN_PROBES)
    return np.asarray(asked & (pairs.fading("probed", probes, MEMORY_SECONDS) >= MIN_MEMORY))


def message(story: Story) -> str:
    if story.direction == "inbound":
        return f"{story.who} probed {story.destination}, and then held a session on it for {story.span}{story.aside}"
    return f"{story.who} called back {story.whom_at_end}, which had probed it{story.aside}"


BREACH = Detector(
    kind="breach",
    source="entry",
    technique=Technique("T1190", "Exploit Public-Facing Application", "Initial Access"),
    subjects=(FOLLOW_UP,),
    signs=(CALLBACK, ENTERED),
    base_rate=-4.0,
    caveat="A partner's system or an administrator at home may talk both ways.",
    deed="called back {whom}",
    inbound_deed="got into {whom}",
    advice="Read the server's log on {host} for the requests just before this. Block {other}, and patch.",
    observe=observe,
    logs=(CONN, "alerts"),
    place=lambda finding: episode(finding, "breach", finding.host, finding.addresses[1]),
    message=message,
    yields=False,
    reaches_target=True,
)
