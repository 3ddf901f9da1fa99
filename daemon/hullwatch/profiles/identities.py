"""The certificate and domain that each channel's server last had, and the software that its client looked like."""

from typing import NamedTuple

import numpy as np

from hullwatch.data.addresses import Addresses
from hullwatch.data.arrays import Floats
from hullwatch.data.categorical import Categorical
from hullwatch.data.domains import registered_domain
from hullwatch.data.keys import mix, text_keys
from hullwatch.profiles.memory import Memory
from hullwatch.profiles.prevalence import stored_users, users_of
from hullwatch.profiles.traffic import Traffic

TABLE, CAPACITY = "identities", 1 << 17
IDENTITY = np.dtype([("certificate", "S64"), ("server", "S64"), ("client", "u8"), ("client_destinations", "f4")])
MAX_CLIENT_DESTINATIONS = 50
"""A TLS fingerprint or a user agent that goes to more is a browser's or the system's, which any program can use."""


class Identity(NamedTuple):
    certificate: str
    client: str
    """A digest, if its software is particular."""
    server: str
    """The registered domain that was asked for. A signature's alert does not tell it."""


def note_identities(traffic: Traffic) -> None:
    if not (logs := traffic.logs).has("tls", "http"):
        return
    tls, agents = logs.events.tls, logs.spread("http", logs.events.http.user_agent)
    certificates = logs.spread("tls", tls.fingerprint)
    clients = Categorical.first_known(logs.spread("tls", Categorical.first_known(tls.ja4, tls.ja3)), agents)
    direct, keys = traffic.outbound & ~traffic.proxied & logs.of("tls", "http"), text_keys(clients)
    if not (taken := direct & (certificates.known | clients.known | traffic.named)).any():
        return
    new = traffic.first("clients by destination", 1 << 17, direct & clients.known, keys, traffic.destination)
    destinations = traffic.keyed("clients", 1 << 14, direct & clients.known, keys).fading("count", new, np.inf)
    if (presented := traffic.outbound & certificates.known).any():
        digests = text_keys(certificates)
        uses = traffic.keyed("certificates by host", 1 << 17, presented, traffic.source, digests)
        users_of(uses, "certificates", 1 << 16, digests)
    profiles = traffic.keyed(TABLE, CAPACITY, taken, traffic.source, traffic.destination)
    part, rows, slots = profiles.part("identity", IDENTITY), profiles.at.rows, profiles.at.slots
    part[slots[profiles.at.fresh]] = part[0]
    for name, texts in (("certificate", certificates), ("server", traffic.flows.domain.map(registered_domain))):
        shown = texts.known[rows]
        part[name][slots[shown]] = texts[rows[shown]].apply(lambda text: text.encode("ascii", "replace"), "S64")
    spoken = clients.known[rows]
    part["client"][slots[spoken]], part["client_destinations"][slots[spoken]] = (
        keys[rows[spoken]],
        destinations[rows[spoken]],
    )


def identities_of(memory: Memory, sources: list[str], destinations: list[str]) -> list[Identity]:
    if TABLE not in memory.tables or not sources:
        return [Identity("", "", "")] * len(sources)
    table, ends = memory.tables[TABLE], (Addresses.of(each).keys for each in (sources, destinations))
    found = table.part("identity", IDENTITY)[table.find(mix(np.full(len(sources), memory.salt), *ends))].tolist()
    return [
        Identity(
            certificate.decode(),
            f"{client:016x}" if client and spread <= MAX_CLIENT_DESTINATIONS else "",
            server.decode(),
        )
        for certificate, server, client, spread in found
    ]


def outside_users(memory: Memory, what: str, values: list[str]) -> Floats:
    """How many home hosts use each outside `address`, `name` or `certificate`. A name counts at all its addresses."""
    if what == "address":
        return stored_users(memory, "destinations", mix(Addresses.of(values).keys, np.zeros(len(values), int)))
    return stored_users(memory, "destinations" if what == "name" else "certificates", text_keys(Categorical.of(values)))
