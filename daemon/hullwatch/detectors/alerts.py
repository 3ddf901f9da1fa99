"""The sensor's own alerts: Suricata's signatures, and Zeek's notices and intel hits. Each is a sign, no verdict."""

import re
from collections.abc import Iterator

import numpy as np

from hullwatch.data.events import Alerts
from hullwatch.data.keys import text_keys
from hullwatch.detectors.channels import on_channel, shared_strength
from hullwatch.detectors.detector import Detector, Placement, Reading, episode
from hullwatch.detectors.finding import Finding
from hullwatch.detectors.signs import Sign
from hullwatch.detectors.story import Story
from hullwatch.profiles.prevalence import users_of
from hullwatch.profiles.traffic import Subject, Traffic
from hullwatch.text import counted

SIGNATURE = Subject("signature", 1 << 17)
"""A signature on a source and a destination."""
COMPROMISE = re.compile(r"trojan|command and control|malware|exploit kit|mining|successful|^ATTACK$", re.IGNORECASE)
"""Suricata's classes and Zeek's modules that say that a host is infected or entered, and not only attacked."""
MALWARE_RULES = re.compile(r"\S+ (MALWARE|TROJAN|CNC)\b|MALWARE-")
"""Rule sets begin a signature's text with its group, and do not always give it the class that fits."""
INFORMATION = re.compile(
    r"policy|privacy|not suspicious|misc activity|decode|device retrieving|^(SSL|DNS|Weird|Software)$", re.I
)
NOTICE_SEVERITY = 2
MIN_SPREADING_HOSTS = 5
"""A signature of a compromise is common only beyond so many hosts."""

SEVERITY = Sign("alert_severity", 2.0, "The sensor raised “{note}”.")
INFECTED = Sign("alert_of_compromise", 2.0, "That kind of alert says that the host is compromised.")
INFORMATIVE = Sign("informative_alert", -1.8, doubt="That kind of alert is for information.", is_ceiling=True)
INTEL = Sign("intel_hit", 4.0, "The sensor's threat intelligence lists it.")
COMMON = Sign("alert_hosts", 1.0, doubt="The same alert fires on {0:,.0f} home hosts.")
NOISE = Sign("alert_from_outside", -2.5, doubt="The Internet sets off such alerts all day.", is_ceiling=True)


def observe(traffic: Traffic) -> Iterator[Reading]:
    alerts = traffic.logs.table("alerts", Alerts)
    taken, signature = traffic.flows.direction.known & traffic.logs.of("alerts"), text_keys(alerts.id)
    host = np.where(traffic.from_home, traffic.source, traffic.destination)
    uses = traffic.keyed("signatures by host", 1 << 17, taken, host, signature)
    hosts, _ = users_of(uses, "signatures", 1 << 16, signature, hosts=host)
    severity = np.nan_to_num(alerts.severity, nan=NOTICE_SEVERITY).clip(1, 4)
    compromise = alerts.category.apply(lambda name: bool(COMPROMISE.search(name)), bool)
    compromise |= alerts.signature.apply(lambda text: bool(MALWARE_RULES.match(text)), bool)
    informs = alerts.category.apply(lambda name: bool(INFORMATION.search(name)), bool) & ~compromise
    # What a home server sends back to an outsider is no longer the Internet's noise.
    noise = ~traffic.from_home & ~((alerts.from_server == 1) & (compromise | (severity == 1)))
    signs = (
        SEVERITY(severity, 4 - severity),
        INFECTED(compromise),
        INTEL(alerts.origin.equals("intel")),
        COMMON(hosts, shared_strength(np.where(compromise, hosts / MIN_SPREADING_HOSTS, hosts).clip(min=1))),
        INFORMATIVE(informs),
        NOISE(noise),
    )
    profiles = traffic.profiles_by(SIGNATURE, taken, traffic.source, traffic.destination, signature)
    measures = {"notice": alerts.origin.equals("notice")}
    yield Reading(SIGNATURE, profiles, signs, measures=measures, notes=alerts.signature)


def place(finding: Finding) -> Placement:
    if finding.direction == "outbound":
        return on_channel(finding)
    return episode(finding, "alert", finding.host, finding.addresses[1])


def message(story: Story) -> str:
    others = len({finding.note for finding in story.findings}) - 1
    more = f" and {counted(others, 'other alert')}" * (others > 0)
    return f"{story.who} set off “{story.top.note}”{more} with {story.whom_at_end}"


ALERT = Detector(
    kind="alert",
    source="signatures",
    technique=None,
    subjects=(SIGNATURE,),
    signs=(SEVERITY, INFECTED, INTEL, COMMON, INFORMATIVE, NOISE),
    base_rate=-5.3,
    caveat="Signatures also match harmless traffic.",
    deed="set off alerts with {whom}",
    advice="Read the signature, and look up the matching records in the sensor's log. If it holds, isolate {host}.",
    observe=observe,
    logs=("alerts",),
    place=place,
    message=message,
    yields=False,
)
