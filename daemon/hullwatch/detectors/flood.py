"""Floods: one service gets far more connections or packets than it can be meant to, from one source or from many."""

from collections.abc import Iterator

import numpy as np

from hullwatch.detectors.detector import Detector, Reading, Technique, episode
from hullwatch.detectors.signs import COUNT_BASE_RATE, Sign, count_strength
from hullwatch.detectors.story import Story
from hullwatch.profiles.traffic import Subject, Traffic
from hullwatch.text import byte_size, duration

TARGET = Subject("target", 1 << 18, lambda c: (c.unicast, [c.destination, c.port, c.empty]))
BURST_SECONDS, USUAL_SECONDS = 30.0, 6 * 3600.0
EMPTY_THRESHOLD, COMPLETED_THRESHOLD = 500, 3000
SURGE = 10
"""A busy server is no flood. Completed connections count only beyond so many times their usual rate."""
KNOWN_HOURS = 0.25
"""Until then no usual rate is known."""
FLOOD_PACKET_RATE, PACKETS_PER_CONNECTION = 500, 20
"""An unanswered flow with more packets a second counts as a connection for each so many."""

BURST = Sign("burst", 1.0, "One service got far more traffic in seconds than is usual.")


def observe(traffic: Traffic) -> Iterator[Reading]:
    targets, empty = traffic.profiles(TARGET), traffic.empty
    rapid = empty & (traffic.packets > FLOOD_PACKET_RATE * (traffic.ends - traffic.starts).clip(min=1))
    weight = np.where(rapid, traffic.packets / PACKETS_PER_CONNECTION, 1.0) * traffic.counted
    burst = targets.fading("burst", weight, BURST_SECONDS)
    earlier = targets.fading("usual", weight, USUAL_SECONDS) - burst
    usual = earlier * BURST_SECONDS / (traffic.hours * 3600).clip(BURST_SECONDS, USUAL_SECONDS)
    surplus = np.where(empty, burst, burst - SURGE * usual)
    sign = BURST(surplus, count_strength(surplus, np.where(empty, EMPTY_THRESHOLD, COMPLETED_THRESHOLD)))
    known = empty | (traffic.hours >= KNOWN_HOURS)
    calm = burst < np.minimum(3 * usual, np.where(empty, EMPTY_THRESHOLD / SURGE, np.inf)) + 1.5
    yield Reading(TARGET, targets, [sign], known, support=weight, restart=calm | ~known)


def message(story: Story) -> str:
    bursts, seconds, until = 0, 0.0, -np.inf
    for start, end in sorted((finding.start, finding.end) for finding in story.findings):
        bursts, seconds, until = bursts + (start > until), seconds + max(end - max(start, until), 0), max(end, until)
    span = story.span if bursts == 1 else f"{bursts:,} bursts that lasted {duration(seconds)} together"
    return f"{story.who} flooded {story.whom} with {story.count} ({byte_size(story.sent)}) in {span}"


FLOOD = Detector(
    kind="flood",
    source="volume",
    technique=Technique("T1498", "Network Denial of Service", "Impact"),
    subjects=(TARGET,),
    signs=(BURST,),
    base_rate=COUNT_BASE_RATE,
    caveat="A load test or a retry storm looks the same.",
    deed="flooded {whom}",
    advice="Check that {whom} still answers. Limit the rate from {who}, upstream if need be.",
    observe=observe,
    place=lambda finding: episode(finding, "flood", finding.addresses[1]),
    message=message,
    may_be_scheduled=True,
)
