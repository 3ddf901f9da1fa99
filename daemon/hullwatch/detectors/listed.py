"""Contacts with an address or a name on the user's threat lists."""

from collections.abc import Iterator

import numpy as np

from hullwatch.data.arrays import Strings
from hullwatch.data.categorical import Categorical
from hullwatch.data.flows import Flows
from hullwatch.data.keys import mix, text_keys
from hullwatch.data.threat_lists import ThreatLists
from hullwatch.detectors.detector import Detector, Placement, Reading, episode, home_source
from hullwatch.detectors.finding import Finding
from hullwatch.detectors.scan import NOISE
from hullwatch.detectors.signs import OPENS, Sign
from hullwatch.detectors.story import Story
from hullwatch.profiles.logs import CONN
from hullwatch.profiles.traffic import Subject, Traffic

ENTRY = Subject("listed", 1 << 16)
"""A source with an entry, so the look-up of a name and the connections to it are one."""

MATCH = Sign("listed", 9.0, "It matches {note}.")
ATTEMPT = Sign("listed_attempt", -2.5, doubt="No data was exchanged with it.")
KNOCK = Sign("listed_knock", OPENS, doubt="It only knocked.", is_ceiling=True)


def entries_of(flows: Flows, lists: ThreatLists) -> Strings:
    entries = flows.query.apply(lists.name)
    for found in (*map(lists.addresses, (flows.source_ip, flows.destination_ip)), flows.domain.apply(lists.name)):
        entries = np.where(found != "", found, entries)
    return entries


def observe(traffic: Traffic) -> Iterator[Reading]:
    if not (lists := traffic.lists):
        return
    flows = traffic.flows
    entries = entries_of(flows, lists)
    notes, failed, outside = Categorical.of(entries), traffic.empty | flows.query.known, ~traffic.from_home
    profiles = traffic.profiles_by(
        ENTRY, notes.known & traffic.logs.of(*LISTED.logs), mix(traffic.source, text_keys(notes))
    )
    signs = MATCH(notes.known), ATTEMPT(failed), NOISE(outside), KNOCK(outside & failed)
    yield Reading(ENTRY, profiles, signs, notes=notes)


def place(finding: Finding) -> Placement:
    source = home_source(finding)
    return episode(finding, "listed", *((source, finding.note) if source else ("",)))


def message(story: Story) -> str:
    others = ", and others" * (len({finding.note for finding in story.findings}) > 1)
    return f"{story.who} contacted {story.whom_at_end}{story.aside}, which matches {story.top.note}{others}"


LISTED = Detector(
    kind="listed",
    source="lists",
    technique=None,
    subjects=(ENTRY,),
    signs=(MATCH, ATTEMPT, NOISE, KNOCK),
    base_rate=-2.0,
    caveat="Entries go stale, and one address may serve many customers.",
    deed="matched a threat list with {whom}",
    advice="Check that the list's entry is current. If it is, block it and examine {host}.",
    observe=observe,
    logs=(CONN, "dns", "tls", "http"),
    place=place,
    message=message,
    yields=False,
)
