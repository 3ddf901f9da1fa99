"""Malware that generates domains asks for many that do not exist. A browser's new domains nearly all do."""

from collections.abc import Iterator

import numpy as np

from hullwatch.data.domains import is_registrable, registered_domain
from hullwatch.data.events import Lookups
from hullwatch.data.keys import text_keys
from hullwatch.detectors.detector import Detector, Reading, Technique, episode
from hullwatch.detectors.signs import COUNT_BASE_RATE, Sign, count_strength
from hullwatch.detectors.story import Story
from hullwatch.profiles.traffic import Subject, Traffic

CLIENT = Subject("failed lookups", 1 << 16, distinct=lambda c: text_keys(c.query_domains))
DOMAINS_THRESHOLD, MEMORY_SECONDS = 12, 6 * 3600
EXISTING_STEP = -0.1
"""What a new domain that exists takes off the count of those that do not."""

FAILED = Sign("failed_domains", 1.0, "It asked for many domains that do not exist, such as {note}.")


def observe(traffic: Traffic) -> Iterator[Reading]:
    dns = traffic.logs.table("dns", Lookups)
    domains, failed = traffic.query_domains, dns.rcode.equals("NXDOMAIN")
    # A missing name deep below a domain says nothing of the domain.
    missing = failed.copy()
    missing[failed] = dns.query[failed].apply(lambda name: name.removeprefix("www.") == registered_domain(name), bool)
    taken = traffic.from_home & domains.apply(is_registrable, bool) & (missing | dns.rcode.equals("NOERROR"))
    new = traffic.first("domains by host", 1 << 19, taken, traffic.source, text_keys(domains), missing)
    walks = traffic.keyed("domains walk", 1 << 16, new, traffic.source)
    walk = walks.fading("walk", np.where(missing, 1.0, EXISTING_STEP), MEMORY_SECONDS)
    clients = traffic.profiles_by(CLIENT, taken & missing, traffic.source)
    yield Reading(CLIENT, clients, [FAILED(walk, count_strength(walk, DOMAINS_THRESHOLD))], new, notes=domains)


def message(story: Story) -> str:
    count = sum(finding.distinct for finding in story.findings)
    return f"{story.who} asked for {count:,} domains that do not exist in {story.span}, such as {story.top.note}"


GENERATED_NAMES = Detector(
    kind="generated_names",
    source="names",
    technique=Technique("T1568.002", "Domain Generation Algorithms", "Command and Control"),
    subjects=(CLIENT,),
    signs=(FAILED,),
    base_rate=COUNT_BASE_RATE,
    caveat="A mail filter or a crawler asks for dead domains too.",
    deed="asked for generated names",
    advice="Find the program on {host} that asks. Block any of these names that did resolve.",
    observe=observe,
    logs=("dns",),
    place=lambda finding: episode(finding, "generated_names", finding.host),
    message=message,
)
