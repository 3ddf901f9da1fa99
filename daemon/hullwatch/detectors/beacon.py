"""Beacons: a channel that checks in again and again after about the same time.

Harmless software keeps time too, so a rhythm only makes check-ins count. The evidence is in how many there are, for
how long, and in what they are like.
"""

from collections.abc import Iterator
from math import log

import numpy as np

from hullwatch.data.domains import registered_domain
from hullwatch.detectors.channels import CHANNELS, CONTEXT, RESOLVER, channels_of, on_channel, sharing
from hullwatch.detectors.detector import Detector, Group, Placement, Reading, Technique
from hullwatch.detectors.finding import Finding
from hullwatch.detectors.signs import HARMLESS, SLOPE_BELOW, WEAK, Sign, log_ratio, shortfall
from hullwatch.detectors.story import Story
from hullwatch.profiles.traffic import Traffic
from hullwatch.text import duration

MIN_CHECK_INS, CHECK_INS_THRESHOLD = 6, 150
MIN_SECONDS = 5400
"""A video or an open web page polls too, but seldom for so long."""
JITTERED_EXACT, TIMER_EXACT = 0.25, 0.5
"""The shares of exact gaps between which a beacon's jitter turns into a timer."""
TIMER_SECONDS = (45, 240)
"""The periods between which a timer comes to look like most software's."""
SAME_SIZE_SHARES = (0.3, 0.8)
RESOLVER_SHARES = (0.4, 0.7)
"""A beacon on the DNS port is most of its channel. Check-ins below this share are a resolver's."""
PERIOD_TOLERANCE = 0.25
"""A host's beacons to like services are one incident if their periods differ by less than this share."""

CHECK_INS = Sign("check_ins", 1.2, "It keeps a rhythm: the gaps are {period:period}, give or take {jitter:.0%}.")
BRIEF = Sign(
    "brief_rhythm", -SLOPE_BELOW, doubt="The rhythm has lasted only {0:duration}, as a video's or a page's may."
)
BY_CHANCE = Sign("chance_rhythm", -SLOPE_BELOW, doubt="Only {0:.0%} of its check-ins kept the rhythm, as by chance.")
JITTER = Sign("jitter", WEAK, "The gaps vary as if jitter were added, which malware does to hide.")
TIMER = Sign("timer", HARMLESS, doubt="It runs like clockwork, as most update checks and heartbeats do.")
SAME_SIZE = Sign("same_size", 1.0, "The connections are all about one size.", "The connections differ in size.")
PEERS = Sign("peers", 1.5, "It keeps the same schedule with {0:,.0f} peers on high ports, as a peer-to-peer bot does.")


def observe(traffic: Traffic) -> Iterator[Reading]:
    for channel in traffic.shared(channels_of):
        timing = channel.timing
        beating = timing.check_ins >= MIN_CHECK_INS
        in_rhythm = timing.regularity >= 0.5
        jittered = np.interp(timing.exact, (JITTERED_EXACT, TIMER_EXACT), (1, 0))
        kept = timing.check_ins / timing.all_check_ins.clip(min=1)
        share = timing.check_ins / timing.attempts.clip(min=1)
        signs = (
            CHECK_INS(timing.check_ins, log_ratio(timing.check_ins, MIN_CHECK_INS)),
            BRIEF(timing.seconds, shortfall(timing.seconds, MIN_SECONDS)),
            BY_CHANCE(kept, shortfall(kept, 0.5)),
            JITTER(timing.jitter, jittered),
            TIMER(timing.exact, (1 - jittered) * np.interp(timing.usual_period, TIMER_SECONDS, (0, 1))),
            SAME_SIZE(timing.same_size, np.interp(timing.same_size, SAME_SIZE_SHARES, (HARMLESS, WEAK))),
            RESOLVER(traffic.dns, traffic.dns * np.interp(share, RESOLVER_SHARES, (1, 0))),
        )
        rhythm = {"period": timing.usual_period, "jitter": timing.jitter, "exact": timing.exact}
        yield channel.reading(signs, beating & in_rhythm, timing.checked_in, 1.0, **rhythm)


def place(finding: Finding) -> Placement:
    """A host's beacons that keep one schedule with like services, or with peers on high ports, are one incident."""
    if finding.direction == "inbound":
        return on_channel(finding)
    high = finding.direction == "outbound" and not finding.domain and (finding.port is None or finding.port > 1024)
    service = "high ports" if high else f"{registered_domain(finding.domain)}:{finding.port}"
    jittered = finding.measures["exact"] < (JITTERED_EXACT + TIMER_EXACT) / 2 and not high
    finding.measures["first_period"] = finding.measures["period"]
    return on_channel(finding, Group(f"like|{finding.source}|{finding.direction}|{jittered}|{service}", _in_step, high))


def _in_step(new: Finding, first: Finding, latest: Finding) -> bool:
    return abs(new.measures["period"] / first.measures["first_period"] - 1) < PERIOD_TOLERANCE


def message(story: Story) -> str:
    measures = story.top.measures
    every = f"{'about ' * (measures['jitter'] > 0.1)}every {duration(measures['period'], short=True)}"
    return f"{story.who} contacted {story.whom} {every} for {story.span} ({story.count}){sharing(story)}"


BEACON = Detector(
    kind="beacon",
    technique=Technique("T1071", "Application Layer Protocol", "Command and Control"),
    subjects=CHANNELS,
    signs=(CHECK_INS, BRIEF, BY_CHANCE, JITTER, TIMER, SAME_SIZE, PEERS, *CONTEXT),
    base_rate=-CHECK_INS.weight * log(CHECK_INS_THRESHOLD / MIN_CHECK_INS),
    caveat="Much harmless software keeps time too.",
    observe=observe,
    place=place,
    message=message,
    peers=PEERS,
    kept_at_peak=("jitter", "exact"),
)
