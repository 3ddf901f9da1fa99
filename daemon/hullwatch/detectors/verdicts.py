"""The connection SVMs' verdicts as signs: connections of a class that labels taught, and those unlike any."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from msgspec import structs

from hullwatch.config.pipeline import UNKNOWN
from hullwatch.data.arrays import Bools, Floats
from hullwatch.data.categorical import Categorical
from hullwatch.data.keys import mix, text_keys
from hullwatch.detectors import brute_force
from hullwatch.detectors.channels import on_channel
from hullwatch.detectors.detector import Detector, Placement, Reading, episode
from hullwatch.detectors.finding import Finding
from hullwatch.detectors.scan import SCAN
from hullwatch.detectors.signs import COUNT_BASE_RATE, OPENS, Sign, count_strength, log_ratio
from hullwatch.detectors.story import Story
from hullwatch.profiles.fading import HOST_MEMORY_SECONDS
from hullwatch.profiles.home import at_home
from hullwatch.profiles.traffic import Subject, Traffic
from hullwatch.text import counted

VERDICTS = Subject("verdicts", 1 << 17)
ANOMALIES_THRESHOLD, BURST_SECONDS = 200, 600
MAX_FOR_ANOMALY, MAX_FOR_LEARNED = 2.0, 6.0
MIN_CONFIDENCE = 0.9
"""A verdict with this confidence raises an incident alone."""
MIN_DOUBTFUL_VERDICTS = 2.5
"""Of less confident ones it takes three, which add up to this after some fading."""

NAMED = Sign("learned_class", 1.0, "The model finds it like connections that were labelled {note}.")
STRAY = Sign(
    "stray_verdict", OPENS, doubt="Among so many connections, a few verdicts may be stray ones.", is_ceiling=True
)
UNUSUAL = Sign("unusual_connections", 1.0, "The model has seen no normal traffic like it.")
EXPOSED = Sign("exposed", -0.5, doubt="A public address gets new kinds of traffic all day.", is_ceiling=True)


def observe(
    traffic: Traffic, classes: Categorical, confidence: Floats, rhythmic: Bools
) -> Iterator[tuple[Detector, Reading]]:
    """`traffic` holds only flagged connections. A `rhythmic` channel's are kept apart, since it may be a beacon."""
    flows, unknown, inbound, addressed = (
        traffic.flows,
        classes.equals(UNKNOWN),
        traffic.inbound,
        traffic.flows.source_ip.known,
    )
    keys = mix(
        inbound,
        text_keys(classes),
        text_keys(flows.finding.map(lambda id_: id_.partition("-")[0])),
        np.where(inbound & (unknown | traffic.empty), traffic.destination, traffic.source),
        np.where(traffic.named, traffic.names, traffic.destination) * rhythmic,
        traffic.port * (unknown & ~rhythmic),
        np.where(addressed, 0, traffic.starts // 3600),
    )
    profiles = traffic.profiles_by(VERDICTS, np.ones(len(keys), bool), keys)
    measures = {"confidence": confidence, "probe": traffic.probe, "login": traffic.login, "rhythmic": rhythmic}
    # With no address there is nothing to gather by, and each record has to count alone.
    least = np.where(addressed, OPENS, 0) - COUNT_BASE_RATE

    terms = np.where(addressed & (confidence < MIN_CONFIDENCE), 1 / MIN_DOUBTFUL_VERDICTS, 1) * traffic.counted
    count = profiles.fading("all", terms, HOST_MEMORY_SECONDS)
    named = NAMED(count, count_strength(count, 1).clip(least, MAX_FOR_LEARNED - COUNT_BASE_RATE))
    stray = STRAY(flows.finding.known & (count < MIN_DOUBTFUL_VERDICTS))
    yield LEARNED, Reading(VERDICTS, profiles, [named, stray], ~unknown, measures, classes)

    burst = profiles.fading("burst", traffic.counted, BURST_SECONDS)
    strength = (log_ratio(burst, ANOMALIES_THRESHOLD) - COUNT_BASE_RATE).clip(least, MAX_FOR_ANOMALY - COUNT_BASE_RATE)
    exposed = EXPOSED(inbound & ~at_home(flows.destination_ip, ()))
    yield ANOMALY, Reading(VERDICTS, profiles, [UNUSUAL(burst, strength), exposed], unknown, measures, classes)


def place(finding: Finding) -> Placement:
    """The model may know a scan, a guess or a channel before its behaviour shows. Both then make one incident."""
    is_learned = finding.kind == LEARNED.kind
    if is_learned and finding.direction and (finding.measures["probe"] or finding.measures["login"]):
        return (SCAN.place if finding.measures["probe"] else brute_force.place)(finding)
    # By its start, so that one that was dropped from memory opens the same incident again on a later day.
    alone = episode(structs.replace(finding, opened=finding.start), finding.kind, finding.profile)
    if finding.destination and (is_learned or finding.measures.get("rhythmic")):
        return replace(alone, about=on_channel(finding).about)
    return alone


def message(story: Story) -> str:
    top = story.top
    like = f"like {top.note}" if top.note and top.kind == LEARNED.kind else "unlike normal traffic"
    if not any(top.addresses):
        return f"{counted(story.connections, 'record')} in {story.span} looked {like}"
    return f"{story.who} made {story.count} to {story.whom} that looked {like}"


LEARNED = Detector(
    kind="learned",
    source="model",
    technique=None,
    subjects=(VERDICTS,),
    signs=(NAMED, STRAY),
    base_rate=COUNT_BASE_RATE,
    caveat="It is only as right as those labels.",
    deed="repeated a known attack on {whom}",
    advice="Compare it with the incidents that gave the class its name, and treat {host} as you did those.",
    observe=None,
    place=place,
    message=message,
)
ANOMALY = replace(
    LEARNED,
    kind="anomaly",
    signs=(UNUSUAL, EXPOSED),
    caveat="New software and rare tasks are unusual too.",
    deed="made unusual connections to {whom}",
    advice="Ask what changed on {host}, and look up these connections in the sensor's log.",
)
