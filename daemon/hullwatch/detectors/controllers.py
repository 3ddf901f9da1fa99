"""Contacts with the other end of a confirmed incident, from any other host."""

from collections.abc import Iterator

import numpy as np

from hullwatch.data.addresses import Addresses
from hullwatch.data.categorical import Categorical
from hullwatch.data.domains import registered_domain
from hullwatch.data.keys import text_keys
from hullwatch.data.snapshot import IMPORTED
from hullwatch.detectors.channels import on_channel
from hullwatch.detectors.detector import DAY, Detector, Reading, Technique
from hullwatch.detectors.listed import LISTED
from hullwatch.detectors.signs import OPENS, Sign
from hullwatch.detectors.story import Story
from hullwatch.profiles.identities import outside_users
from hullwatch.profiles.traffic import Subject, Traffic

CONTACT = Subject("controller", 1 << 14)
MAX_INDICATOR_USERS = 3
"""A destination that more hosts use is shared or popular, unless it was seen to spread."""
FADING_DAYS = (7, 45)
"""After the confirmed incident's last connection, an indicator loses its weight between these ages."""

CONFIRMED = Sign("confirmed_indicator", 7.0, "A confirmed incident had the same {note}.")


def observe(traffic: Traffic) -> Iterator[Reading]:
    if not (known := traffic.controllers):
        return
    flows = traffic.flows

    def among(kind: str, values: Categorical) -> Categorical:
        return values.map(lambda value: f"{kind}:{value}" if counts(kind, value) else "")

    def counts(kind: str, value: str) -> bool:
        """What is rare at another site may be popular at this one."""
        if (controller := known.get(f"{kind}:{value}")) is None or not controller.incident.startswith(IMPORTED):
            return controller is not None
        what, values = ("name", [value, f"www.{value}"]) if kind == "domain" else (kind, [value])
        return bool(outside_users(traffic.memory, what, values).max() <= MAX_INDICATOR_USERS)

    addresses = Addresses.of([each.removeprefix("address:") for each in known if each.startswith("address:")])
    at_address = Categorical.full(len(flows))
    hits = np.isin(traffic.destination, addresses.keys)
    at_address[hits] = among("address", Categorical.of(flows.destination_ip[hits].text()))
    certificates = traffic.logs.spread("tls", traffic.logs.events.tls.fingerprint)
    by_name = among("name", flows.domain), among("domain", flows.query.map(registered_domain))
    matches = Categorical.first_known(*by_name, at_address, among("certificate", certificates))
    taken = matches.known & (traffic.outbound | flows.query.known) & traffic.logs.of(*CONTROLLER.logs)
    hosts = Addresses.of(matches[taken].apply(lambda each: known[each].host if each else ""))
    taken[taken] = traffic.source[taken] != hosts.keys
    if taken.any():
        days = (traffic.starts - matches.apply(lambda each: known[each].end if each else 0, float)) / DAY
        notes = matches.map(lambda each: each and note_of(each, known[each].incident))
        profiles = traffic.profiles_by(CONTACT, taken, traffic.source, text_keys(matches))
        sign = CONFIRMED(days, np.interp(days, FADING_DAYS, (1, 0)))
        yield Reading(CONTACT, profiles, [sign], days < FADING_DAYS[1], notes=notes)


def note_of(indicator: str, incident: str) -> str:
    return f"{indicator.replace(':', ', ', 1)} (incident {incident})"


def message(story: Story) -> str:
    note = story.top.note
    known = f"a confirmed incident had the same {note}" if note else "the confirmation that raised this was taken back"
    return f"{story.who} contacted {story.whom_at_end}{story.aside}; {known}"


CONTROLLER = Detector(
    kind="controller",
    source=LISTED.source,
    technique=Technique("T1071", "Application Layer Protocol", "Command and Control"),
    subjects=(CONTACT,),
    signs=(CONFIRMED,),
    base_rate=OPENS,
    caveat="Addresses and names change hands.",
    deed="contacted the confirmed controller {whom}",
    advice="Treat {host} as you did the first host, and check that the controller is blocked.",
    observe=observe,
    logs=LISTED.logs,
    place=on_channel,
    message=message,
    yields=False,
)
