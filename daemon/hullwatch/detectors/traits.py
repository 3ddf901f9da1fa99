"""Traits of a channel to the outside. Each is common alone, and malware that cuts corners shows several at once."""

import re
from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np

from hullwatch.data.arrays import Bools, Ints
from hullwatch.data.categorical import Categorical
from hullwatch.data.domains import is_hosted
from hullwatch.data.keys import text_keys
from hullwatch.detectors.channels import (
    CHANNELS,
    MIN_HOSTS,
    NAMED,
    RARE,
    USUAL_PORTS,
    channels_of,
    downloads_of,
    on_channel,
    sharing,
)
from hullwatch.detectors.detector import Detector, Reading, Technique
from hullwatch.detectors.signs import Sign
from hullwatch.detectors.story import Story
from hullwatch.profiles.logs import CONN
from hullwatch.profiles.prevalence import users_of
from hullwatch.profiles.traffic import Traffic

TLS_PORTS = (443, 465, 587, 636, 853, 990, 993, 995, 5061, 5223, 5228, 8443, 8883)
HTTP_PORTS = (80, 8000, 8080)
PLACEHOLDER = re.compile(
    r"Widgits|Some-State|Default C(ompany|ity)|My ?Company|CN=(localhost|(www\.)?example\.\w+|\*?)(,|$)", re.IGNORECASE
)
"""What certificate tools fill in unless they are told otherwise."""
PROGRAM_TYPE = re.compile(r"x-(dosexec|msdos-program|msdownload|executable|elf|mach-o)|portable-executable")
CHECK_INS = (8, 20)
"""Between which a rhythm comes to count."""
RARITY_SHARE = 0.3
NAMED_DOWNLOAD_SHARE = 0.5
"""Malware is fetched from named sites as often as not, so there a name counts for this share."""
SEVERAL_SECONDS, SEVERAL_DESTINATIONS = 6 * 3600, (1, 2.8)
LOOKUPS = "hosts with lookups"

NO_SERVER_NAME = Sign("no_server_name", 1.0, "Its TLS handshake names no server.")
SELF_SIGNED = Sign("self_signed", 2.0, "The server's certificate is self-signed.")
DEFAULT_CERTIFICATE = Sign("default_certificate", 1.5, "The certificate has a tool's placeholder names.")
BARE_ADDRESS = Sign("bare_address", 1.3, "Its HTTP requests go to a bare address.")
POST = Sign("post_to_address", 1.5, "It posts data to a bare address.")
WRONG_PORT = Sign("wrong_port", 0.7, "It speaks TLS, HTTP or SSH on a port that is not meant for that.")
CLEAR_TEXT = Sign("clear_text_on_tls_port", 1.5, "It speaks plain HTTP on the port for TLS.")
EXECUTABLE = Sign("executable", 3.2, "It downloaded a program.")
RARE_AGENT = Sign("rare_user_agent", 0.7, "No other host has its user agent.")
RARE_FINGERPRINT = Sign("rare_fingerprint", 0.7, "No other host has its TLS client's fingerprint.")
ODD_PORT = Sign("odd_port", 0.7, "It uses an unusual port.")
NO_LOOKUP = Sign("no_lookup", 0.8, "The address was not looked up first.")
RETRYING = Sign("retrying", 2.0, "It keeps trying an unusual port that does not answer.")
HOSTED = Sign("hosted_name", 2.5, "Its name is one that anyone can get for free, and its port is no web server's.")
SEVERAL = Sign("several_such", 1.5, "Its host has lately contacted about {0:.0f} destinations with such traits.")
TRAITS = (
    *(NAMED, NO_LOOKUP, ODD_PORT, NO_SERVER_NAME, SELF_SIGNED, DEFAULT_CERTIFICATE, BARE_ADDRESS, POST),
    *(WRONG_PORT, CLEAR_TEXT, EXECUTABLE, RARE_AGENT, RARE_FINGERPRINT, HOSTED),
)
"""A profile keeps each as a bit, by its place here."""
REPEATED = Sign("repeated_check_ins", 1.5, "It has checked in {0:,.0f} times in a rhythm.")
PHRASES = {
    DEFAULT_CERTIFICATE: "a default certificate",
    SELF_SIGNED: "a self-signed certificate",
    NO_SERVER_NAME: "no server name",
    EXECUTABLE: "a program download",
    POST: "posts to a bare address",
    BARE_ADDRESS: "requests to a bare address",
    CLEAR_TEXT: "plain HTTP on the TLS port",
    WRONG_PORT: "a protocol on the wrong port",
    HOSTED: "a free dynamic name",
    ODD_PORT: "an unusual port",
    NO_LOOKUP: "no earlier lookup",
    RARE_AGENT: "a rare user agent",
    RARE_FINGERPRINT: "a rare TLS client",
    REPEATED: "regular check-ins",
}


def observe(traffic: Traffic) -> Iterator[Reading]:
    logs, shown = traffic.logs, {EXECUTABLE: downloads_of(traffic)}
    # The lack of a lookup says something only of a host whose lookups are seen.
    looked_up = traffic.came(LOOKUPS, 1 << 17, traffic.from_home & logs.of("dns"), traffic.source, traffic.source)
    if not (logs.has(CONN, "tls", "http") or shown[EXECUTABLE].any()):
        return iter(())
    for name, traits_of in (
        (CONN, partial(_of_connections, looked_up=looked_up)),
        ("tls", _of_handshakes),
        ("http", _of_requests),
    ):
        for sign, rows in traits_of(traffic).items() if logs.has(name) else ():
            shown[sign] = rows & logs.of(name) | shown.get(sign, False)
    return _read(traffic, shown)


def _of_connections(traffic: Traffic, looked_up: Bools) -> dict[Sign, Bools]:
    speaks_ssh = traffic.flows.protocol.equals("ssh")
    odd = traffic.outbound & traffic.tcp & ~traffic.on_ports((*USUAL_PORTS, *TLS_PORTS, 22, 25))
    hosted = odd & traffic.named
    hosted[hosted] = traffic.flows.domain[hosted].apply(is_hosted, bool)
    return {
        HOSTED: hosted,
        NO_LOOKUP: looked_up & ~traffic.named & traffic.tcp,
        ODD_PORT: odd,
        WRONG_PORT: speaks_ssh & traffic.on_ports(USUAL_PORTS),
    }


def _of_handshakes(traffic: Traffic) -> dict[Sign, Bools]:
    tls, spread = traffic.logs.events.tls, traffic.logs.spread
    return {
        NO_SERVER_NAME: ~traffic.named,
        SELF_SIGNED: spread("tls", tls.self_signed == 1),
        DEFAULT_CERTIFICATE: spread("tls", tls.subject.apply(lambda subject: bool(PLACEHOLDER.search(subject)), bool)),
        WRONG_PORT: ~traffic.on_ports(TLS_PORTS),
        RARE_FINGERPRINT: _is_rare(traffic, "fingerprints", spread("tls", Categorical.first_known(tls.ja4, tls.ja3))),
    }


def _of_requests(traffic: Traffic) -> dict[Sign, Bools]:
    http, spread = traffic.logs.events.http, traffic.logs.spread
    bare = spread("http", http.host.known) & ~traffic.named
    return {
        BARE_ADDRESS: bare,
        POST: bare & spread("http", http.method.equals("POST") | http.method.equals("PUT")),
        WRONG_PORT: ~traffic.on_ports(HTTP_PORTS),
        CLEAR_TEXT: (traffic.port == 443) & spread("http", http.proxied != 1),
        EXECUTABLE: spread("http", http.response_type.apply(lambda name: bool(PROGRAM_TYPE.search(name)), bool)),
        RARE_AGENT: _is_rare(traffic, "user agents", spread("http", http.user_agent)),
    }


def _is_rare(traffic: Traffic, name: str, values: Categorical) -> Bools:
    taken, keys = values.known & traffic.outbound, text_keys(values)
    uses = traffic.keyed(f"{name} by host", 1 << 17, taken, traffic.source, keys)
    users, _ = users_of(uses, name, 1 << 16, keys)
    return np.asarray(taken & (users == 1) & (traffic.shared(channels_of)[0].hosts >= MIN_HOSTS))


def _read(traffic: Traffic, shown: Mapping[Sign, Bools]) -> Iterator[Reading]:
    """A channel through a proxy is read by its name, and any other by its address."""
    by_name, by_address = traffic.shared(channels_of)
    if traffic.proxied.any():
        shown = {
            sign: rows & ~(traffic.proxied & (sign in (ODD_PORT, WRONG_PORT, HOSTED))) for sign, rows in shown.items()
        }
    bits = sum(
        (rows * np.uint32(1 << TRAITS.index(sign)) for sign, rows in shown.items()), traffic.named * np.uint32(1)
    )
    users = np.where(traffic.named, by_name.users, by_address.users)
    for channel, own in ((by_name, traffic.proxied), (by_address, traffic.outbound & ~traffic.proxied)):
        before, marks = channel.profiles.marks("traits", bits * own)
        measures = {"users": users, "hosts": channel.hosts, "address_users": channel.address_users}
        if not (where := own & (marks > 1)).any():
            yield Reading(channel.subject, channel.profiles, (), where, measures)  # The totals count them all the same.
            continue
        has = _unpacked(marks)
        has[NO_LOOKUP] &= ~has[NAMED]
        has[NAMED] &= ~(has[SELF_SIGNED] | has[HOSTED])
        marked = _is_marked(has) & where
        hosts = traffic.keyed(f"hosts with odd channels by {channel.subject.name}", 1 << 14, marked, traffic.source)
        several = hosts.fading("count", ~_is_marked(_unpacked(before)), SEVERAL_SECONDS)
        check_ins = channel.timing.check_ins
        rhythmic = np.interp(check_ins, CHECK_INS, (0, 1))
        signs = [sign(rows) for sign, rows in has.items() if sign is not NAMED]
        signs += [NAMED(has[NAMED], has[NAMED] * np.where(has[EXECUTABLE], NAMED_DOWNLOAD_SHARE, 1))]
        signs += [REPEATED(check_ins, rhythmic), SEVERAL(several, np.interp(several, SEVERAL_DESTINATIONS, (0, 1)))]
        signs += [RETRYING(channel.timing.failed, channel.timing.failed * rhythmic * has[ODD_PORT])]
        signs += [RARE(users, channel.rarity(where, RARITY_SHARE, users, may_spread=has[SELF_SIGNED] | has[POST]))]
        yield Reading(channel.subject, channel.profiles, signs, where, measures)


def _unpacked(marks: Ints) -> dict[Sign, Bools]:
    return {sign: marks & np.uint32(1 << place) != 0 for place, sign in enumerate(TRAITS)}


def _is_marked(has: Mapping[Sign, Bools]) -> Bools:
    """The traits that harmless software seldom shows towards several destinations."""
    return has[SELF_SIGNED] | has[POST] | (has[NO_SERVER_NAME] & has[WRONG_PORT])


def message(story: Story) -> str:
    shown = {sign.name for sign in story.top.signs}
    shown -= {SELF_SIGNED.name} if DEFAULT_CERTIFICATE.name in shown else set()
    shown -= {BARE_ADDRESS.name} if POST.name in shown else set()
    *others, last = [phrase for sign, phrase in PHRASES.items() if sign.name in shown][:3]
    traits = f"{', '.join(others)} and {last}" if others else last
    return f"{story.who} contacted {story.whom} with {traits}{story.aside}{sharing(story)}"


ODD_CHANNEL = Detector(
    kind="odd_channel",
    source="traits",
    technique=Technique("T1071", "Application Layer Protocol", "Command and Control"),
    subjects=CHANNELS,
    signs=(*TRAITS, REPEATED, RETRYING, SEVERAL, RARE),
    base_rate=-4.5,
    caveat="Appliances, VPNs and old software cut the same corners.",
    deed="opened odd channels to {whom}",
    advice="Find the program on {host} that connects. If nobody knows it, block {whom}.",
    observe=observe,
    logs=(CONN, "dns", "tls", "http", "files"),
    place=on_channel,
    message=message,
)
