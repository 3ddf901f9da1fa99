"""Password guessing and spraying: many short sessions of one size with a service that asks for a login."""

from collections.abc import Iterator
from math import inf

import numpy as np

from hullwatch.compiled import compiled
from hullwatch.data.arrays import Bools, Floats, Ints
from hullwatch.data.events import Logins
from hullwatch.data.keys import text_keys
from hullwatch.detectors.detector import Detector, Placement, Reading, Technique, episode, home_source
from hullwatch.detectors.finding import Finding
from hullwatch.detectors.scan import NOISE
from hullwatch.detectors.signs import BACKGROUND, COUNT_BASE_RATE, Observed, Sign, count_strength
from hullwatch.detectors.story import Story
from hullwatch.profiles.bursts import burst_sums
from hullwatch.profiles.fading import HOST_MEMORY_SECONDS
from hullwatch.profiles.logs import CONN
from hullwatch.profiles.prevalence import users_of
from hullwatch.profiles.table import Records
from hullwatch.profiles.traffic import Subject, Traffic
from hullwatch.text import counted

LOGINS = Subject(
    "logins", 1 << 16, lambda c: (c.unicast & c.login, [c.source, c.port]), distinct=lambda c: c.destination
)
SERVICE = Subject(
    "login service",
    1 << 14,
    lambda c: (c.inbound & c.login & c.remote_login, [c.destination, c.port]),
    distinct=lambda c: c.source,
)
ACCOUNTS = Subject("accounts", 1 << 14)
SOURCES_THRESHOLD = 60
ACCOUNTS_THRESHOLD, ACCOUNT_SECONDS = 6, 3600
WORKED_STEP = -0.25
"""What an account that logs in takes off the count of those that fail, as on a gateway whose users mistype."""
WRONG_CREDENTIALS = ("KDC_ERR_PREAUTH_FAILED", "KDC_ERR_C_PRINCIPAL_UNKNOWN", "KDC_ERR_CLIENT_REVOKED")
GUESSES_THRESHOLD, GUESS_SECONDS = 25, 1800
"""A check every two minutes, as by a monitor, stays below this."""
HOSTS_THRESHOLD = 12
OTHER_SERVICE_GUESS, OTHER_SERVICE_HOST = 0.1, 0.6
"""What each counts for on file, mail, directory and database services, whose clients make short sessions too."""
SIZE_TOLERANCE, OTHER_SIZE = 0.25, 0.25
"""A session that differs from the last by more than this share of its size counts for this much."""
LAST_SIZE = np.dtype([("size", "f8")])

SOURCES = Sign("guessing_sources", 1.0, "Many addresses each made a short login attempt, within half an hour.")
SPRAYED = Sign("failed_accounts", 1.0, "Its logins failed for many accounts within an hour.")
GUESSES = Sign("short_sessions", 1.0, "The sessions were short and of one size, as failed logins are.")
CLIENT = Sign(
    "service_client", BACKGROUND, doubt="This service's own clients make short sessions too.", is_ceiling=True
)


def observe(traffic: Traffic) -> Iterator[Reading]:
    yield from _on_connections(traffic)
    if traffic.logs.has("logins"):
        yield from _on_logins(traffic, traffic.logs.table("logins", Logins))


def _on_connections(traffic: Traffic) -> Iterator[Reading]:
    if not (logins := traffic.profiles(LOGINS)):
        return
    service, remote, home = (traffic.destination, traffic.port), traffic.remote_login, traffic.from_home
    contacts = traffic.keyed("login contacts", 1 << 18, logins.taken, traffic.source, *service)
    first, (users, _) = contacts.fresh, users_of(contacts, "login services", 1 << 16, *service, counts=home)
    alike = logins.run(_like_the_last, "size", LAST_SIZE, traffic.sent + traffic.received) * traffic.counted
    # Where many home hosts make such sessions, they are how the service is used.
    guess = alike * np.where(remote, 1, OTHER_SERVICE_GUESS / np.sqrt(users))
    guesses = burst_sums(logins, "guesses", guess, GUESS_SECONDS)
    hosts = logins.fading("spray", alike * first * np.where(remote, 1, OTHER_SERVICE_HOST / users), HOST_MEMORY_SECONDS)
    strength = count_strength(np.maximum(guesses / GUESSES_THRESHOLD, hosts / HOSTS_THRESHOLD), 1)
    signs: tuple[Observed, ...] = (
        GUESSES(np.maximum(guesses, hosts), strength),
        NOISE(~home),
        CLIENT(~remote & (hosts <= HOSTS_THRESHOLD)),
    )
    yield Reading(LOGINS, logins, signs)

    if services := traffic.profiles(SERVICE):
        sources = services.fading("sources", first, GUESS_SECONDS)
        signs = SOURCES(sources, count_strength(sources, SOURCES_THRESHOLD)), NOISE(~home)
        yield Reading(SERVICE, services, signs, restart=sources < 1.5)


def _on_logins(traffic: Traffic, logins: Logins) -> Iterator[Reading]:
    """Spraying as Kerberos and NTLM records show it: failures for many accounts."""
    wrong = logins.error.apply(WRONG_CREDENTIALS.__contains__, bool) | (
        logins.protocol.equals("ntlm") & (logins.success == 0)
    )
    failed, tried = wrong & logins.client.known, (wrong | (logins.success == 1)) & logins.client.known
    pairs = traffic.keyed("accounts by host", 1 << 17, tried, traffic.source, text_keys(logins.client), failed)
    new = pairs.returned(6 * ACCOUNT_SECONDS)
    walks = traffic.keyed("accounts walk", 1 << 16, tried, traffic.source)
    accounts = walks.fading("walk", new * np.where(failed, 1.0, WORKED_STEP), ACCOUNT_SECONDS)
    if failed.any():
        profiles = traffic.profiles_by(ACCOUNTS, failed, traffic.source)
        signs = SPRAYED(accounts, count_strength(accounts, ACCOUNTS_THRESHOLD)), NOISE(~traffic.from_home)
        yield Reading(ACCOUNTS, profiles, signs, measures={"accounts": profiles.fading("all", pairs.fresh, inf)})


@compiled
def _like_the_last(profiles: Records, slots: Ints, fresh: Bools, sizes: Floats) -> Floats:
    """Failed logins to one kind of server are all about as large."""
    alike = np.empty(len(slots))
    for i, slot in enumerate(slots):
        same = fresh[i] or abs(sizes[i] - profiles[slot]["size"]) <= SIZE_TOLERANCE * sizes[i]
        alike[i] = 1.0 if same else OTHER_SIZE
        profiles[slot]["size"] = sizes[i]
    return alike


def place(finding: Finding) -> Placement:
    source = home_source(finding)
    return episode(finding, "brute_force", *((source,) if source else ("", finding.port)))


def message(story: Story) -> str:
    who, whom, top = story.who, story.whom, story.top
    if top.subject == ACCOUNTS.name:
        return f"{story.who} failed to log in to {top.measures['accounts']:,.0f} accounts in {story.span}"
    if top.subject == SERVICE.name and len(story.findings) == 1:
        who = f"{top.distinct:,} outside addresses"
    elif len(story.findings) == 1 and top.distinct > 1:
        whom = f"port {top.port} of {top.distinct:,} hosts"
    return f"{who} made {counted(story.connections, 'short login attempt')} on {whom} in {story.span}"


BRUTE_FORCE = Detector(
    kind="brute_force",
    source="probing",
    technique=Technique("T1110", "Brute Force", "Credential Access"),
    subjects=(LOGINS, SERVICE, ACCOUNTS),
    signs=(GUESSES, SOURCES, SPRAYED, NOISE, CLIENT),
    base_rate=COUNT_BASE_RATE,
    caveat="Connection records do not say whether a login failed. A script with a stale password looks the same.",
    deed="guessed passwords on {whom}",
    advice="Check the logs of {whom} for a login that succeeded, and reset that account. Block {who}.",
    observe=observe,
    logs=(CONN, "logins"),
    place=place,
    message=message,
    may_be_scheduled=True,
)
