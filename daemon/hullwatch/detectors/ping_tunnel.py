"""Shells and tunnels in pings. An echo repeats its request, so the two directions differ only if they carry data."""

from collections.abc import Iterator

import numpy as np

from hullwatch.detectors.channels import on_channel
from hullwatch.detectors.detector import Detector, Reading, Technique
from hullwatch.detectors.signs import COUNT_BASE_RATE, Sign, count_strength
from hullwatch.detectors.story import Story
from hullwatch.profiles.fading import HOST_MEMORY_SECONDS
from hullwatch.profiles.traffic import Subject, Traffic
from hullwatch.text import byte_size

PINGS = Subject(
    "pings",
    1 << 16,
    lambda c: (c.unicast & c.icmp & np.isin(c.flows.source_port, (0, 8, 128)), [c.source, c.destination]),
)
BYTES_THRESHOLD, MAX_BYTES = 500, 20_000
MIN_PACKETS = 4
MAX_LOSS = 0.1
"""Where more is lost, the lost requests may just have been the large ones, as when a path's MTU is probed."""
LARGE_PING_BYTES, LARGE_WEIGHT = 200, 0.001
"""Pings of changing size that are echoed faithfully count for this share of what they carry beyond that size."""

CARRIED = Sign("ping_bytes", 1.0, "Its pings and their echoes differ by {0:bytes}, where an echo should be a copy.")


def observe(traffic: Traffic) -> Iterator[Reading]:
    if not (pings := traffic.profiles(PINGS)):
        return
    requests, echoes = traffic.packets.clip(min=1), np.fmax(traffic.flows.destination_packets, 1)
    out, back = traffic.sent / requests, traffic.received / echoes
    echoed = (np.minimum(requests, echoes) >= MIN_PACKETS) & (echoes >= (1 - MAX_LOSS) * requests)
    uneven = np.fmod(traffic.sent, requests, out=np.zeros(len(requests)), where=pings.taken) != 0
    changing = uneven * (out - LARGE_PING_BYTES).clip(min=0) * LARGE_WEIGHT
    carried = (np.abs(out - back) + changing) * np.minimum(requests, echoes) * echoed
    total = pings.fading("carried", carried * traffic.counted, HOST_MEMORY_SECONDS) + carried * (
        traffic.flows.ongoing == 1
    )
    strength = count_strength(np.minimum(total, MAX_BYTES), BYTES_THRESHOLD)
    yield Reading(PINGS, pings, [CARRIED(total, strength)], support=carried)


def message(story: Story) -> str:
    sizes = f"{byte_size(story.sent)} out, {byte_size(story.received)} back"
    return f"{story.who} exchanged data in pings with {story.whom} for {story.span} ({sizes})"


PING_TUNNEL = Detector(
    kind="ping_tunnel",
    source="volume",
    technique=Technique("T1095", "Non-Application Layer Protocol", "Command and Control"),
    subjects=(PINGS,),
    signs=(CARRIED,),
    base_rate=COUNT_BASE_RATE,
    caveat="Some servers cut their echoes short.",
    deed="tunnelled through pings to {whom}",
    advice="Find the program on {host} that sends these pings, and block ICMP to {other}.",
    observe=observe,
    place=on_channel,
    message=message,
)
