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

UPLOADED = Sign("uploaded", SLOPE_ABOVE, "Far more went out than came back.")
UNANSWERED = Sign("unanswered_datagrams", HARMLESS, doubt="Nothing confirmed that the datagrams arrived.")


def observe(traffic: Traffic) -> Iterator[Reading]:
    download = (traffic.received - HEADER_BYTES * np.fmax(traffic.flows.destination_packets, 0)).clip(min=0)
    surplus, ongoing = traffic.upload - RECEIVED_WEIGHT * download, traffic.flows.ongoing == 1
    for channel in traffic.shared(channels_of):
        total = channel.profiles.fading("upload", surplus * traffic.counted, HOST_MEMORY_SECONDS, least=-np.inf)
        # An upload that is still going on is judged by its totals so far, which its last record will bring again.
        total += surplus * ongoing
        signs = UPLOADED(total, log_ratio(total, MIN_BYTES)), UNANSWERED(traffic.empty & ~traffic.tcp)
        where = traffic.outbound & (total >= MIN_BYTES)
        so_far = traffic.sent * ongoing
        yield channel.reading(signs, where, surplus.clip(min=0) * traffic.counted, RARITY_SHARE, still_open=so_far)


def message(story: Story) -> str:
    sent, back = byte_size(story.sent + story.top.measures.get("still_open", 0)), byte_size(story.received)
    return f"{story.who} sent {sent} to {story.whom} in {story.span}, and got {back} back{sharing(story)}"


EXFILTRATION = Detector(
    kind="exfiltration",
    technique=Technique("T1048", "Exfiltration Over Alternative Protocol", "Exfiltration"),
    subjects=CHANNELS,
    signs=(UPLOADED, UNANSWERED, *CONTEXT),
    base_rate=-UPLOADED.weight * log(BYTES_THRESHOLD / MIN_BYTES),
    caveat="Backups and uploads to cloud storage look the same.",
    observe=observe,
    place=on_channel,
    message=message,
)
