"""Exfiltration: a home host sends much to one outside destination, and gets little back."""

from collections.abc import Iterator
from math import log

import numpy as np

from hullwatch.detectors.channels import CHANNELS, CONTEXT, channels_of, on_channel, sharing
from hullwatch.detectors.detector import Detector, Reading, Technique
from hullwatch.detectors.signs import HARMLESS, SLOPE_ABOVE, Sign, log_ratio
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

ABOVE_HABIT = Sign(
    "above_habit", 2.0, "It went to a new place, and is far more than this host has lately sent anywhere else."
)
UPLOADED = Sign("uploaded", SLOPE_ABOVE, "Far more went out than came back.")
UNANSWERED = Sign("unanswered_datagrams", HARMLESS, doubt="Nothing confirmed that the datagrams arrived.")


def observe(traffic: Traffic) -> Iterator[Reading]:
    download = (traffic.received - HEADER_BYTES * np.fmax(traffic.flows.destination_packets, 0)).clip(min=0)
    surplus, ongoing = traffic.upload - RECEIVED_WEIGHT * download, traffic.flows.ongoing == 1
    uploaders = traffic.keyed("uploaders", 1 << 16, traffic.outbound & (surplus > MIN_HABIT_BYTES), traffic.source)
    by_host = uploaders.fading("upload", surplus * traffic.counted, HABIT_SECONDS)
    for channel in traffic.shared(channels_of):
        total = channel.profiles.fading("upload", surplus * traffic.counted, HOST_MEMORY_SECONDS, least=-np.inf)
        # An upload that is still going on is judged by its totals so far, which its last record will bring again.
        total += surplus * ongoing
        times = total / np.maximum(by_host - total, MIN_BYTES)
        unusual = channel.is_new * (channel.users == 1) * uploaders.taken * np.interp(times, HABIT_FACTORS, (0, 1))
        signs = (
            UPLOADED(total, log_ratio(total, MIN_BYTES)),
            ABOVE_HABIT(times, unusual),
            UNANSWERED(traffic.empty & ~traffic.tcp),
        )
        where = traffic.outbound & (total >= MIN_BYTES)
        so_far = traffic.sent * ongoing
        yield channel.reading(signs, where, surplus.clip(min=0) * traffic.counted, RARITY_SHARE, {"still_open": so_far})


def message(story: Story) -> str:
    sent, back = byte_size(story.sent + story.top.measures.get("still_open", 0)), byte_size(story.received)
    return f"{story.who} sent {sent} to {story.whom} in {story.span}, and got {back} back{sharing(story)}"


EXFILTRATION = Detector(
    kind="exfiltration",
    source="volume",
    technique=Technique("T1048", "Exfiltration Over Alternative Protocol", "Exfiltration"),
    subjects=CHANNELS,
    signs=(UPLOADED, ABOVE_HABIT, UNANSWERED, *CONTEXT),
    base_rate=-UPLOADED.weight * log(BYTES_THRESHOLD / MIN_BYTES),
    caveat="Backups and uploads to cloud storage look the same.",
    deed="uploaded to {whom}",
    advice="Ask the owner of {host} what was sent. If nobody knows, block {whom} and find out which files left.",
    observe=observe,
    place=on_channel,
    message=message,
    may_be_scheduled=True,
)
