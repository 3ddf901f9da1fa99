"""Exfiltration: a home host sends much to one outside destination, and gets little back."""

from collections.abc import Iterator
from math import log

import numpy as np

from hullwatch.data.arrays import Bools, Floats
from hullwatch.detectors.channels import CHANNELS, CONTEXT, channels_of, on_channel, sharing
from hullwatch.detectors.detector import Detector, Reading, Technique
from hullwatch.detectors.signs import BACKGROUND, HARMLESS, SLOPE_ABOVE, WEAK, Sign, log_ratio
from hullwatch.detectors.story import Story
from hullwatch.profiles.columns import HEADER_BYTES
from hullwatch.profiles.fading import HOST_MEMORY_SECONDS
from hullwatch.profiles.traffic import Traffic
from hullwatch.text import byte_size

MIN_BYTES, BYTES_THRESHOLD = 1e6, 50e6
RECEIVED_WEIGHT = 4
"""A download or a call sends much too. Each byte that comes back cancels so many that went out."""
RARITY_SHARE = 0.3
"""People upload to many rare places, so rarity counts only for this share."""
HABIT_SECONDS, MIN_HABIT_BYTES, HABIT_FACTORS = 7 * 86_400, 20_000, (2, 10)
"""An upload to a new place comes to count between so many times all that its host has lately uploaded elsewhere."""
MEDIA_PACKET_RATES, MIN_REPORT_RATE, MIN_CALL_SECONDS = (10, 1000), 1, 20
"""Packets a second: from speech to several streams of video, and the reports that a mere viewer sends back."""
FULL_PACKET_BYTES, ACK_BYTES = 1200, 150
MIN_SWARM, SWARM_SECONDS = 20, 4 * 3600

ABOVE_HABIT = Sign(
    "above_habit", 2.0, "It went to a new place, and is far more than this host has lately sent anywhere else."
)
UPLOADED = Sign("uploaded", SLOPE_ABOVE, "Far more went out than came back.")
UNANSWERED = Sign("unanswered_datagrams", HARMLESS, doubt="Nothing confirmed that the datagrams arrived.")
MEDIA = Sign("real_time_media", -SLOPE_ABOVE, doubt="{0:bytes} of it flowed at the steady pace of a call.")
SWARM = Sign(
    "swarm",
    BACKGROUND,
    doubt="It is one of about {0:,.0f} nameless peers on high ports, as in file sharing.",
    is_ceiling=True,
)
ONE_SIDED = Sign("one_sided", -WEAK, doubt="The sensor does not see what came back, which may have been more.")


def observe(traffic: Traffic) -> Iterator[Reading]:
    download = (traffic.received - HEADER_BYTES * np.fmax(traffic.flows.destination_packets, 0)).clip(min=0)
    surplus = (traffic.upload - RECEIVED_WEIGHT * download) * traffic.connections
    ongoing = traffic.flows.ongoing == 1
    uploaders = traffic.keyed("uploaders", 1 << 16, traffic.outbound & (surplus > MIN_HABIT_BYTES), traffic.source)
    media = surplus.clip(min=0) * _is_media(traffic, surplus)
    unseen = np.isnan(traffic.flows.destination_bytes)
    by_host = uploaders.fading("upload", (surplus - media) * traffic.counted, HABIT_SECONDS)
    peers, support = _peers(traffic), surplus.clip(min=0) * traffic.counted
    measures = {"still_open": traffic.sent * ongoing}
    for channel in traffic.shared(channels_of):
        total = channel.profiles.fading("upload", surplus * traffic.counted, HOST_MEMORY_SECONDS, least=-np.inf)
        # An upload that is still going on is judged by its totals so far, which its last record will bring again.
        total += surplus * ongoing
        large = channel.profiles.taken & ((media > 0) | (total >= MIN_BYTES))
        calls = traffic.keyed(f"{channel.subject.name} calls", 1 << 16, large, channel.profiles.keys)
        called = media * ongoing + calls.fading("media", media * traffic.counted, HOST_MEMORY_SECONDS)
        if not (where := traffic.outbound & (total >= MIN_BYTES)).any():
            yield channel.reading((), where, support, RARITY_SHARE, measures)
            continue
        rest = np.maximum(total - called, MIN_BYTES)
        times = rest / np.maximum(by_host - rest, MIN_BYTES)
        unusual = channel.is_new * (channel.users == 1) * uploaders.taken * np.interp(times, HABIT_FACTORS, (0, 1))
        signs = (
            UPLOADED(total, log_ratio(total, MIN_BYTES)),
            ABOVE_HABIT(times, unusual),
            UNANSWERED(traffic.empty & ~traffic.tcp),
            MEDIA(called, log_ratio(total, rest)),
            ONE_SIDED(unseen),
            SWARM(peers * (peers >= MIN_SWARM)),
        )
        yield channel.reading(signs, where, support, RARITY_SHARE, measures)


def _peers(traffic: Traffic) -> Floats:
    """For a connection to a nameless peer on a high port: how many new ones its host has lately had."""
    taken = traffic.outbound & ~traffic.named & (traffic.port > 1024) & traffic.connections
    swarms = traffic.keyed("swarms", 1 << 16, taken, traffic.source)
    _, by_address = traffic.shared(channels_of)
    return swarms.fading("peers", by_address.profiles.fresh, SWARM_SECONDS)


def _is_media(traffic: Traffic, surplus: Floats) -> Bools:
    """A steady stream of datagrams with some the other way. A transfer fills its packets, and gets bare receipts."""
    if not (streams := (surplus > 0) & (traffic.seconds >= MIN_CALL_SECONDS) & ~traffic.tcp).any():
        return np.asarray(streams)
    rate, back = traffic.packets / traffic.seconds, traffic.flows.destination_packets
    steady = (MEDIA_PACKET_RATES[0] <= rate) & (rate <= MEDIA_PACKET_RATES[1])
    full = traffic.sent >= FULL_PACKET_BYTES * traffic.packets
    receipts = np.isnan(back) | (traffic.received < ACK_BYTES * back)
    heard = ~(back < MIN_REPORT_RATE * traffic.seconds)
    return np.asarray(streams & steady & heard & ~(full & receipts) & ~traffic.icmp & ~traffic.dns)


def message(story: Story) -> str:
    sent = byte_size(story.sent + story.top.measures.get("still_open", 0))
    unseen = any(sign.name == ONE_SIDED.name for sign in story.top.signs)
    back = "and the sensor does not see what came" if unseen else f"and got {byte_size(story.received)}"
    return f"{story.who} sent {sent} to {story.whom} in {story.span}, {back} back{sharing(story)}"


EXFILTRATION = Detector(
    kind="exfiltration",
    source="volume",
    technique=Technique("T1048", "Exfiltration Over Alternative Protocol", "Exfiltration"),
    subjects=CHANNELS,
    signs=(UPLOADED, ABOVE_HABIT, UNANSWERED, MEDIA, ONE_SIDED, SWARM, *CONTEXT),
    base_rate=-UPLOADED.weight * log(BYTES_THRESHOLD / MIN_BYTES),
    caveat="Backups and uploads to cloud storage look the same.",
    deed="uploaded to {whom}",
    advice="Ask the owner of {host} what was sent. If nobody knows, block {whom} and find out which files left.",
    observe=observe,
    place=on_channel,
    message=message,
    may_be_scheduled=True,
)
