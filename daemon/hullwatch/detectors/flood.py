"""Floods: a service, a host or a network gets far more than it can be meant to, from one source or from many."""

from collections.abc import Iterator
from ipaddress import ip_network

import numpy as np

from hullwatch.data.arrays import Bools, Floats
from hullwatch.detectors.detector import Detector, Group, Placement, Reading, Technique, episode
from hullwatch.detectors.finding import Finding
from hullwatch.detectors.signs import COUNT_BASE_RATE, WEAK, Observed, Sign, count_strength
from hullwatch.detectors.story import Story
from hullwatch.profiles.bursts import burst_sums
from hullwatch.profiles.columns import AMPLIFIERS, Columns, networks
from hullwatch.profiles.traffic import Profiles, Subject, Traffic
from hullwatch.text import byte_size, duration


def _is_unasked(columns: Columns) -> Bools:
    """At home, cameras, tunnels and log streams send packets one way all day."""
    one_way = columns.empty | (columns.packets > MAX_ANSWERED_RATIO * columns.flows.destination_packets)
    return np.asarray(columns.unicast & ~columns.internal & one_way)


VICTIM = Subject("victim", 1 << 16, lambda c: (_is_unasked(c), [c.destination]))
NETWORK = Subject("victim network", 1 << 14, lambda c: (_is_unasked(c), [networks(c.flows.destination_ip)]))
TARGET = Subject("target", 1 << 18, lambda c: (c.unicast, [c.destination, c.port, c.empty]))
BURST_SECONDS, USUAL_SECONDS = 25.0, 6 * 3600.0
EMPTY_THRESHOLD, COMPLETED_THRESHOLD = 500, 3000
MIN_RECENT = 10
"""A service with fewer recent connections needs no windows, and most have so few."""
SURGE = 10
"""A busy server is no flood. Completed connections count only beyond so many times their usual rate."""
KNOWN_HOURS = 0.25
"""Until then no usual rate is known."""
FLOOD_PACKET_RATE, PACKETS_PER_CONNECTION = 500, 20
"""An unanswered flow with more packets a second counts as a connection for each so many."""
MAX_ANSWERED_RATIO, MIN_EPHEMERAL_PORT = 100, 10_000
STORM_SECONDS = 300.0
PACKET_THRESHOLDS = {VICTIM: 2000 * STORM_SECONDS, NETWORK: 4000 * STORM_SECONDS}
REFLECTED_WEIGHT = 4
"""A reply that nobody asked for counts as so many packets."""

PACKETS = Sign("unasked_packets", 1.0, "Packets that nothing answered came in far greater numbers than is usual.")
REFLECTED = Sign("reflected", WEAK, "They come from port {0:.0f}, as replies to forged requests do.")
BURST = Sign("burst", 1.0, "One service got far more traffic in seconds than is usual.")


def observe(traffic: Traffic) -> Iterator[Reading]:
    yield _on_services(traffic)
    if victims := traffic.profiles(VICTIM):
        yield from _on_victims(traffic, victims)


def _on_services(traffic: Traffic) -> Reading:
    targets, empty = traffic.profiles(TARGET), traffic.empty
    rapid = empty & (traffic.packets > FLOOD_PACKET_RATE * (traffic.ends - traffic.starts).clip(min=1))
    weight = np.where(rapid, traffic.packets / PACKETS_PER_CONNECTION, 1.0) * traffic.counted
    burst, usual = _rates(targets, weight, BURST_SECONDS)
    surplus = np.where(empty, burst, burst - SURGE * usual)
    sign = BURST(surplus, count_strength(surplus, np.where(empty, EMPTY_THRESHOLD, COMPLETED_THRESHOLD)))
    known = empty | (traffic.hours >= KNOWN_HOURS)
    calm = burst < np.minimum(3 * usual, np.where(empty, EMPTY_THRESHOLD / SURGE, np.inf)) + 1.5
    return Reading(TARGET, targets, [sign], known, support=weight, restart=calm | ~known)


def _on_victims(traffic: Traffic, victims: Profiles) -> Iterator[Reading]:
    """Packets summed over sources and ports. What one host's own sum shows is left out of its network's."""
    ports = traffic.flows.source_port
    reflected = ~traffic.tcp & ~traffic.icmp & ~traffic.from_home & np.isin(ports, AMPLIFIERS)
    weight = traffic.packets * np.minimum(STORM_SECONDS / traffic.seconds, 1) * traffic.counted
    weight = terms = weight * np.where(reflected, REFLECTED_WEIGHT, 1)
    # A service's own port may have had its steady streams before the records began.
    known = reflected | (traffic.port >= MIN_EPHEMERAL_PORT) | (traffic.hours >= KNOWN_HOURS)
    for subject, profiles in ((VICTIM, victims), (NETWORK, traffic.profiles(NETWORK))):
        (burst, usual), threshold = _rates(profiles, terms, STORM_SECONDS), PACKET_THRESHOLDS[subject]
        surplus = burst - 3 * usual
        signs = list[Observed]()
        if (where := known & (surplus > threshold / 2)).any():
            signs += PACKETS(surplus, count_strength(surplus, threshold)), REFLECTED(np.nan_to_num(ports), reflected)
        calm = burst - terms < np.maximum(2 * usual, threshold / 100)
        yield Reading(subject, profiles, signs, where, support=weight, restart=calm)
        terms = weight * (burst < threshold / 2)


def _rates(profiles: Profiles, weight: Floats, seconds: float) -> tuple[Floats, Floats]:
    """The sum over the latest seconds, and what is usual in so long."""
    recent = profiles.fading("usual", weight, USUAL_SECONDS)
    burst = burst_sums(profiles, "burst", weight, seconds, recent > MIN_RECENT)
    earlier = (recent - burst).clip(min=0)
    return burst, earlier * seconds / np.maximum(profiles.traffic.shared(_watched) - seconds, seconds)


def _watched(traffic: Traffic) -> Floats:
    """The seconds that the usual rate rests on."""
    return np.asarray(-USUAL_SECONDS * np.expm1(-traffic.hours * 3600 / USUAL_SECONDS))


def place(finding: Finding) -> Placement:
    """Floods from outside on one network at one time are one incident."""
    own = episode(finding, "flood", finding.addresses[1])
    if finding.from_home:
        return own
    key = f"flood|{_network_of(finding.addresses[1])}"
    together = Group(key, lambda new, first, latest: abs(new.opened - latest.opened) < 2 * STORM_SECONDS)
    return Placement(own.about, [*own.joins, together], (*own.offers, key))


def _network_of(address: str) -> str:
    """A table may have a name in place of the address."""
    try:
        return str(ip_network((address, 64 if ":" in address else 24), strict=False))
    except ValueError:
        return address


def message(story: Story) -> str:
    bursts, seconds, until = 0, 0.0, -np.inf
    for start, end in sorted((finding.start, finding.end) for finding in story.findings):
        bursts, seconds, until = bursts + (start > until), seconds + max(end - max(start, until), 0), max(end, until)
    span = story.span if bursts == 1 else f"{bursts:,} bursts that lasted {duration(seconds)} together"
    spread = not story.destination and any(finding.subject == NETWORK.name for finding in story.findings)
    whom = f"the network {_network_of(story.top.addresses[1])}" if spread else story.whom
    return f"{story.who} flooded {whom} with {story.count} ({byte_size(story.sent)}) in {span}"


FLOOD = Detector(
    kind="flood",
    source="volume",
    technique=Technique("T1498", "Network Denial of Service", "Impact"),
    subjects=(TARGET, VICTIM, NETWORK),
    signs=(BURST, PACKETS, REFLECTED),
    base_rate=COUNT_BASE_RATE,
    caveat="A load test or a retry storm looks the same.",
    deed="flooded {whom}",
    advice="Check that {whom} still answers. Limit the rate from {who}, upstream if need be.",
    observe=observe,
    place=place,
    message=message,
    may_be_scheduled=True,
)
