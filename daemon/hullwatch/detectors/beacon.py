"""Beacons: a channel that checks in again and again after about the same time.

Harmless software keeps time too, so a rhythm only makes check-ins count. The evidence is in how many there are, for
how long, and in what they are like.
"""

from collections.abc import Iterator
from math import log

import numpy as np

from hullwatch.data.arrays import Bools, Floats
from hullwatch.data.domains import registered_domain
from hullwatch.detectors.channels import (
    CHANNELS,
    CONTEXT,
    MIN_HOSTS,
    RESOLVER,
    STUN_PORTS,
    channels_of,
    on_channel,
    sharing,
)
from hullwatch.detectors.detector import Detector, Group, Placement, Reading, Technique, episode
from hullwatch.detectors.finding import Finding
from hullwatch.detectors.signs import HARMLESS, SLOPE_BELOW, WEAK, Observed, Sign, log_ratio, shortfall
from hullwatch.detectors.story import Story
from hullwatch.profiles.logs import CONN
from hullwatch.profiles.timing import MEMORY_SECONDS, Timing, timing_of
from hullwatch.profiles.traffic import Subject, Traffic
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
MIN_ADDED_JITTER = 0.035
"""A timer that fires late now and then has less."""
MIN_SUDDEN_SECONDS, SUDDEN_CHECK_INS, MAX_SPREAD_HOSTS = 1500, (12, 20), 8
"""A jittered rhythm with a new destination counts sooner: after so long, and between so many check-ins."""
MAX_OWN_SHARE, MIN_DESTINATIONS = 0.5, 2.5
"""A channel with more of its connections in a rhythm has its own. A rotation is spread over so many channels."""
ROTATION = Subject("rotation", 1 << 16, distinct=lambda c: np.where(c.named, c.names, c.destination))

SUDDEN = Sign("sudden_rhythm", 1.5, "The rhythm began with a destination that was new to the site.")
SPREADING = Sign("spreading", 0.5, "The new destination has spread to {0:,.0f} home hosts.")
ROTATING = Sign("rotating", 1.0, "One rhythm runs across destinations that no other host uses.")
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
    """Each further HTTP request on a connection is a check-in too."""
    yield from _on_channels(traffic)
    if traffic.logs.has(CONN):
        yield from _across_channels(traffic)


def _on_channels(traffic: Traffic) -> Iterator[Reading]:
    relayed = _is_relayed(traffic)
    for channel in traffic.shared(channels_of):
        timing = channel.timing
        if not (beating := _is_beating(timing) & (traffic.connections | traffic.timed)).any():
            yield channel.reading((), beating, timing.checked_in, 1.0, _measures(timing))
            continue
        jittered = _jittered(timing) * (timing.jitter >= MIN_ADDED_JITTER)
        sudden = jittered * channel.is_new * (channel.hosts >= MIN_HOSTS)
        share = timing.check_ins / timing.attempts.clip(min=1)
        signs = (
            *_rhythm_signs(timing, MIN_SECONDS + sudden * (MIN_SUDDEN_SECONDS - MIN_SECONDS)),
            SUDDEN(sudden, sudden * np.interp(timing.check_ins, SUDDEN_CHECK_INS, (0, 1))),
            SPREADING(channel.users, sudden * np.log(channel.users.clip(max=MAX_SPREAD_HOSTS))),
            RESOLVER(traffic.dns, np.maximum(relayed, traffic.dns * np.interp(share, RESOLVER_SHARES, (1, 0)))),
            channel.habit,
        )
        yield channel.reading(signs, beating, timing.checked_in, 1.0, _measures(timing), jittered)


def _is_relayed(traffic: Traffic) -> Bools:
    """The lookups of a host that answers others' lookups keep its clients' rhythms."""
    hosts = np.where(traffic.internal, traffic.destination, traffic.flows.source_ip.keys)
    answered = traffic.dns & traffic.from_home & traffic.answered & traffic.connections
    resolvers = traffic.keyed("resolvers", 1 << 16, answered, hosts)
    return np.asarray(traffic.outbound & (resolvers.marks("answers", traffic.internal)[0] > 0))


def _across_channels(traffic: Traffic) -> Iterator[Reading]:
    """One rhythm across rotating names or addresses, of which none has its own."""
    by_name, by_address = traffic.shared(channels_of)
    users, check_ins, attempts = (
        np.where(traffic.named, of_name, of_address)
        for of_name, of_address in (
            (by_name.users, by_address.users),
            (by_name.timing.check_ins, by_address.timing.check_ins),
            (by_name.timing.attempts, by_address.timing.attempts),
        )
    )
    rare = traffic.outbound & traffic.tcp & (users == 1) & (by_address.hosts >= MIN_HOSTS) & ~traffic.empty
    taken = (
        rare
        & traffic.connections
        & (check_ins < MAX_OWN_SHARE * attempts)
        & (by_address.timing.check_ins < MAX_OWN_SHARE * by_address.timing.attempts)
    )
    timing = timing_of(profiles := traffic.profiles_by(ROTATION, taken, traffic.source, traffic.port))
    where = _is_beating(timing) & (timing.attempts >= MIN_DESTINATIONS * attempts)
    # A channel of n connections adds n * n / 2, so this fails where most are one channel's, whose rhythm showed late.
    where &= timing.attempts**2 >= MIN_DESTINATIONS * 2 * profiles.fading("channel attempts", attempts, MEMORY_SECONDS)
    signs = (*_rhythm_signs(timing, MIN_SECONDS), ROTATING(where)) if where.any() else ()
    yield Reading(ROTATION, profiles, signs, where, _measures(timing), support=timing.checked_in)


def _is_beating(timing: Timing) -> Bools:
    return np.asarray((timing.check_ins >= MIN_CHECK_INS) & (timing.regularity >= 0.5))


def _jittered(timing: Timing) -> Floats:
    return np.asarray(np.interp(timing.exact, (JITTERED_EXACT, TIMER_EXACT), (1, 0)))


def _rhythm_signs(timing: Timing, min_seconds: Floats | float) -> tuple[Observed, ...]:
    jittered, kept = _jittered(timing), timing.check_ins / timing.all_check_ins.clip(min=1)
    return (
        CHECK_INS(timing.check_ins, log_ratio(timing.check_ins, MIN_CHECK_INS)),
        BRIEF(timing.seconds, shortfall(timing.seconds, min_seconds)),
        BY_CHANCE(kept, shortfall(kept, 0.5)),
        JITTER(timing.jitter, jittered),
        TIMER(timing.exact, (1 - jittered) * np.interp(timing.usual_period, TIMER_SECONDS, (0, 1))),
        SAME_SIZE(timing.same_size, np.interp(timing.same_size, SAME_SIZE_SHARES, (HARMLESS, WEAK))),
    )


def _measures(timing: Timing) -> dict[str, Floats]:
    return {"period": timing.usual_period, "jitter": timing.jitter, "exact": timing.exact}


def place(finding: Finding) -> Placement:
    """A host's beacons that keep one schedule with like services, or with peers on high ports, are one incident."""
    if finding.subject == ROTATION.name:
        return episode(finding, "rotation", finding.host, finding.port)
    if finding.direction == "inbound":
        return on_channel(finding)
    high = finding.direction == "outbound" and not finding.domain and (finding.port is None or finding.port > 1024)
    high = high and finding.port not in STUN_PORTS
    service = "high ports" if high else f"{registered_domain(finding.domain)}:{finding.port}"
    jittered = finding.measures["exact"] < (JITTERED_EXACT + TIMER_EXACT) / 2 and not high
    finding.measures["first_period"] = finding.measures["period"]
    return on_channel(finding, Group(f"like|{finding.host}|{finding.direction}|{jittered}|{service}", _in_step, high))


def _in_step(new: Finding, first: Finding, latest: Finding) -> bool:
    return abs(new.measures["period"] / first.measures["first_period"] - 1) < PERIOD_TOLERANCE


def message(story: Story) -> str:
    measures = story.top.measures
    every = f"{'about ' * (measures['jitter'] > 0.1)}every {duration(measures['period'], short=True)}"
    whom = f"one of {story.top.distinct:,} rare destinations" if story.top.subject == ROTATION.name else story.whom
    return f"{story.who} contacted {whom} {every} for {story.span}{story.aside}{sharing(story)}"


BEACON = Detector(
    kind="beacon",
    source="timing",
    technique=Technique("T1071", "Application Layer Protocol", "Command and Control"),
    subjects=(*CHANNELS, ROTATION),
    signs=(CHECK_INS, BRIEF, BY_CHANCE, JITTER, TIMER, SAME_SIZE, SUDDEN, SPREADING, ROTATING, PEERS, *CONTEXT),
    base_rate=-CHECK_INS.weight * log(CHECK_INS_THRESHOLD / MIN_CHECK_INS),
    caveat="Much harmless software keeps time too.",
    deed="beaconed to {whom}",
    advice="Find the program on {host} that makes these calls. If nobody knows it, block {other}.",
    observe=observe,
    logs=(CONN, "http"),
    place=place,
    message=message,
    peers=PEERS,
    kept_at_peak=("jitter", "exact"),
)
