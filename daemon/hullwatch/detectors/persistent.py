"""Persistent channels: connected for hours, or back again and again, with or without a rhythm."""

from collections.abc import Iterator
from math import log

import numpy as np

from hullwatch.detectors.channels import CHANNELS, CONTEXT, RESOLVER, channels_of, on_channel, sharing
from hullwatch.detectors.detector import Detector, Reading, Technique
from hullwatch.detectors.signs import SLOPE_ABOVE, Sign, log_ratio
from hullwatch.detectors.story import Story
from hullwatch.profiles.traffic import Traffic
from hullwatch.text import duration

MIN_SECONDS, SECONDS_THRESHOLD = 1800, 86_400
PRESENCE_ALONE = -0.1
"""However long a channel stays connected, it needs one more sign to reach medium."""
ATTEMPTS_THRESHOLD, MAX_ATTEMPTS = 300, 6000
RARITY_SHARE = 0.3
"""People stay connected to many rare places, so rarity counts only for this share."""

PRESENT = Sign("present", SLOPE_ABOVE, "It was in touch for {0:duration}.")
RETURNING = Sign("returning", 0.8, "It keeps connecting anew, which push and chat services seldom need to.")
FAILING = Sign("failing", 1.0, "It goes on although {0:.0%} of its recent attempts carried next to no data.")


def observe(traffic: Traffic) -> Iterator[Reading]:
    for channel in traffic.shared(channels_of):
        timing = channel.timing
        signs = (
            PRESENT(timing.present, log_ratio(np.minimum(timing.present, SECONDS_THRESHOLD), MIN_SECONDS)),
            RETURNING(
                timing.attempts, np.log(timing.attempts.clip(ATTEMPTS_THRESHOLD, MAX_ATTEMPTS) / ATTEMPTS_THRESHOLD)
            ),
            FAILING(timing.failed),
            RESOLVER(traffic.dns),
            channel.habit,
        )
        yield channel.reading(
            signs, timing.present >= MIN_SECONDS, traffic.counted * 1.0, RARITY_SHARE, {"longest": timing.longest}
        )


def message(story: Story) -> str:
    if (longest := story.top.measures["longest"]) > 0.8 * story.seconds and story.connections < 50:
        return f"{story.who} stayed connected to {story.whom} for {duration(longest)}{sharing(story)}"
    failed = f", {story.unanswered:,} unanswered" * (story.unanswered > 0.2 * story.connections)
    return f"{story.who} kept calling {story.whom} for {story.span} ({story.count}{failed}){sharing(story)}"


PERSISTENT = Detector(
    kind="persistent",
    source="timing",
    technique=Technique("T1071", "Application Layer Protocol", "Command and Control"),
    subjects=CHANNELS,
    signs=(PRESENT, RETURNING, FAILING, *CONTEXT),
    base_rate=PRESENCE_ALONE - PRESENT.weight * log(SECONDS_THRESHOLD / MIN_SECONDS),
    caveat="Chat, push and sync clients stay in touch all day too.",
    deed="kept calling {whom}",
    advice="Find the program on {host} that keeps this up. If nobody knows it, block {other}.",
    observe=observe,
    place=on_channel,
    message=message,
)
