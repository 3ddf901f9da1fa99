"""Channels, and the signs that every detector on them shares.

A channel is a source with a destination's name, or else with its address. Outside the home network it takes in every
port, since a controller may change its own. At home each port is another service.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from ipaddress import ip_network
from math import inf
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hullwatch.data.addresses import Addresses
from hullwatch.data.arrays import Bools, Floats
from hullwatch.data.keys import Keys, mix
from hullwatch.detectors.detector import DAY, Group, Placement, Reading
from hullwatch.detectors.finding import Finding
from hullwatch.detectors.signs import ROUTINE, WEAK, Observed, Sign
from hullwatch.detectors.story import Story
from hullwatch.profiles.columns import are_temporary
from hullwatch.profiles.logs import CONN
from hullwatch.profiles.prevalence import users_of
from hullwatch.profiles.timing import Timing, timing_of
from hullwatch.profiles.traffic import Profiles, Subject, Traffic

BY_NAME = Subject("name", 400_000, lambda c: (c.unicast & c.named, [c.source, c.names]), inf)
BY_ADDRESS = Subject("pair", 700_000, lambda c: (c.unicast, [c.source, c.destination, c.port * c.internal]), inf)
CHANNELS = (BY_NAME, BY_ADDRESS)
NTP_PORT = 123
SIZED_HOSTS = (300, 1000)
"""Between so many hosts, the share of the channels' tables that a site may fill grows to all."""
USUAL_PORTS = (0, 53, 80, 443)
SETTLED_HOURS = 24.0
"""Until a site has been watched for so long, every destination is new."""
MIN_HOSTS = 5
"""With fewer, nothing can be called rare."""
MAX_SPREAD_SHARE = 0.2
MAX_HOSTS = 30
"""Beyond so many hosts, a destination with one user is no more suspicious."""
SHARED_SLOPE, HOSTS_PER_USER = -2.5, 200
"""The evidence in each factor of e in a destination's users. A large site is allowed a user for each so many hosts."""
MIN_NAMED_SHARE = 0.25
"""The lack of a name counts only where so many of the web's connections have one."""
MIN_HABIT_HOSTS, START_HOURS = 5, 2.0
"""So many hosts' channels to a destination that was there within so long are a habit of the site."""
STUN_PORTS, MAX_QUESTION_BYTES = (3478, 3479, 5349, 19302), 200

RARE = Sign(
    "destination_users",
    1.0,
    "The destination is used by only {0:,.0f} of {hosts:,.0f} home hosts.",
    "{0:,.0f} home hosts use this destination.",
)
NEW = Sign("new_destination", WEAK, "No home host used it in the first {0:duration} of the records.")
NAMED = Sign("named", -1.0, doubt="The destination has a name.")
NAMELESS = Sign("nameless", WEAK, "No name is known for the destination.")
UNUSUAL_PORT = Sign("unusual_port", WEAK, "Port {0:.0f} is unusual.")
AT_HOME = Sign("at_home", ROUTINE, doubt="Both ends are at home, where monitors and agents poll all day.")
INBOUND = Sign("inbound", -2.0, doubt="It comes from outside, as monitors and crawlers do.")
KNOCKING = Sign("knocking", ROUTINE, doubt="It only knocks or tries to log in, as the Internet's noise does.")
TIME_SERVICE = Sign("time_service", -8.0, doubt="It is NTP, which keeps time by design.")
RESOLVER = Sign("resolver", ROUTINE, doubt="It goes to a resolver, which every timer on a host makes it ask.")
NAT_PROBE = Sign(
    "nat_probe", -1.0, doubt="It is STUN, by which calls and VPNs keep finding their public address.", is_ceiling=True
)
DEAD_RESOLVER = Sign(
    "dead_resolver", -1.0, doubt="It only retries a resolver that does not answer, as devices do.", is_ceiling=True
)
FROM_THE_START = Sign(
    "from_the_start",
    1.5,
    doubt="{0:,.0f} home hosts share it, and it was there when the records began. An intruder may have come first.",
    is_ceiling=True,
)
CONTEXT = (
    *(RARE, NEW, NAMED, NAMELESS, UNUSUAL_PORT, AT_HOME, INBOUND, KNOCKING),
    *(TIME_SERVICE, RESOLVER, NAT_PROBE, DEAD_RESOLVER, FROM_THE_START),
)


@dataclass(frozen=True)
class Channel:
    """The channels of a batch's records, by name or by address."""

    subject: Subject
    profiles: Profiles
    timing: Timing
    judged: Bools
    users: Floats
    address_users: Floats
    hosts: Floats
    first_seen: Floats
    """The hours that had been watched when the destination first appeared."""
    context: Sequence[Observed]

    @cached_property
    def is_new(self) -> Bools:
        return np.asarray(self.profiles.traffic.outbound & (self.first_seen > SETTLED_HOURS))

    @cached_property
    def habit(self) -> Observed:
        """What many hosts have kept up from the start ranks last, until a channel changes its period."""
        timing = self.timing
        changed = (timing.regularity >= 1) & (np.abs(timing.period - timing.usual_period) > timing.usual_period / 2)
        return FROM_THE_START(
            self.users * ((self.users >= MIN_HABIT_HOSTS) & (self.first_seen <= START_HOURS) & ~changed)
        )

    def rarity(self, where: Bools, share: float, users: Floats, may_spread: NDArray[Any]) -> Floats:
        """What was there before counts as common. What `may_spread`, and is new or on few hosts, does not."""
        rarity, rows = np.zeros(len(where)), np.flatnonzero(where)
        hosts, users = self.hosts[rows], users[rows]
        spreads = may_spread[rows] * (self.is_new[rows] | (users <= MAX_SPREAD_SHARE * hosts) | (hosts < MIN_HOSTS))
        rarity[rows] = np.log(hosts.clip(2, MAX_HOSTS) / 2) + shared_strength(users, hosts) * (1 - spreads)
        return np.asarray(np.minimum(rarity, rarity * share * self.profiles.traffic.outbound))

    def reading(
        self,
        signs: Sequence[Observed],
        where: Bools,
        support: Floats,
        rarity_share: float,
        measures: Mapping[str, Floats],
        may_spread: Floats | None = None,
    ) -> Reading:
        """With the signs of the destination, whose rarity counts for this share."""
        where = where & self.judged
        measures = {**measures, "users": self.users, "hosts": self.hosts, "address_users": self.address_users}
        if not where.any():
            return Reading(self.subject, self.profiles, (), where, measures, support=support)
        rarity = self.rarity(
            where, rarity_share, self.users, np.zeros(len(where)) if may_spread is None else may_spread
        )
        destination = RARE(self.users, rarity), NEW(self.first_seen * 3600, self.is_new * rarity_share)
        return Reading(
            self.subject, self.profiles, (*signs, *destination, *self.context), where, measures, support=support
        )


def channels_of(traffic: Traffic) -> tuple[Channel, Channel]:
    """Call it through `Traffic.shared`. It also gives the SVMs their features of a channel."""
    among = traffic.logs.of(CONN, "tls", "http") | downloads_of(traffic)
    pairs, names = traffic.profiles(BY_ADDRESS, among), traffic.profiles(BY_NAME, among)
    hosts, context = _context(traffic, traffic.outbound & pairs.taken)
    share = np.clip(hosts.max(initial=0), *SIZED_HOSTS) / SIZED_HOSTS[1]
    for table in (pairs.table, names.table):
        table.limit = int(share * table.capacity)
    by_address, by_name = timing_of(pairs), timing_of(names)
    users, seen = _users(pairs, mix(traffic.destination, traffic.port * traffic.internal))
    name_users, name_seen = _users(names, traffic.names)
    # An intruder can claim a popular name, so a name with one address counts only that address's users.
    one_address = ~traffic.proxied & (by_address.check_ins >= 0.9 * by_name.check_ins.clip(min=1))
    name_users = np.where(one_address, np.minimum(name_users, users), name_users)

    def feature(of_name: Floats, of_address: Floats) -> Floats:
        return np.where(names.taken, of_name, np.where(pairs.taken, of_address, np.nan))

    # Each is stable within a dozen connections, so a label fits a young channel too.
    regularity = traffic.features["channel_regularity"] = feature(by_name.regularity, by_address.regularity)
    traffic.features["channel_period"] = feature(by_name.period, by_address.period) * (regularity >= 0.5)
    traffic.features["destination_rarity"] = 1 / feature(name_users, users)
    # A named connection counts towards its address only while the name is new, as names made at random always are.
    return (
        Channel(BY_NAME, names, by_name, names.taken, name_users, users, hosts, name_seen, context),
        Channel(
            BY_ADDRESS,
            pairs,
            by_address,
            pairs.taken & ~traffic.proxied & (by_name.attempts < 1.5),
            users,
            users,
            hosts,
            seen,
            context,
        ),
    )


def downloads_of(traffic: Traffic) -> Bools:
    """The records of programs that a server sent. No other file's says anything of its channel."""
    files = traffic.logs.events.files
    return np.asarray(traffic.logs.spread("files", (files.executable == 1) & (files.upload != 1)))


def shared_strength(users: Floats, hosts: Floats | float = 1.0) -> Floats:
    return np.asarray(SHARED_SLOPE * np.log1p((users - 1) / (1 + hosts / HOSTS_PER_USER)))


def on_channel(finding: Finding, *more: Group) -> Placement:
    """All that is found on a channel is one incident, by its name and by its address."""
    source, destination = finding.host, finding.addresses[1]
    port = finding.port if finding.direction == "internal" else ""
    by_name, by_address = (f"channel|{source}|{destination}|{port}|{subject.name}" for subject in CHANNELS)
    # Two names at one address are two channels.
    own, others = (by_name, [by_address]) if finding.subject == BY_NAME.name else (by_address, [by_address, by_name])
    if not finding.device and finding.measures.get("users") == 1 and _is_temporary(source):
        heirs = f"heirs|{ip_network((source, 64), strict=False)}|{finding.domain or destination}|{port}"
        more = (Group(heirs, _took_over, of_one_device=True), *more)
    return Placement(
        f"{source}|{finding.domain or destination}|{port}",
        [Group(finding.profile), *map(Group, others), *more],
        (finding.profile, own, *(group.key for group in more)),
    )


def _is_temporary(address: str) -> bool:
    return ":" in address and bool(are_temporary(Addresses.of([address]))[0])


def _took_over(new: Finding, first: Finding, latest: Finding) -> bool:
    """A channel that nobody else has, which goes on from another temporary address of the same network."""
    return new.source == latest.source or new.start > latest.opened


def sharing(story: Story) -> str:
    """The end of a sentence about one channel."""
    if story.direction == "inbound" or not (story.domain or story.destination) or not (users := story.top.users):
        return ""
    return "; no other host uses it" if users == 1 else f"; {users:,} hosts use it"


def _users(channels: Profiles, destinations: Keys) -> tuple[Floats, Floats]:
    return users_of(channels, "destinations", 1 << 20, destinations, counts=channels.traffic.from_home)


def _context(traffic: Traffic, outbound: Bools) -> tuple[Floats, list[Observed]]:
    """For each connection: how many hosts its site has, and the signs in its direction, name and port."""
    port = traffic.port
    new_host = traffic.first("home hosts", 1 << 17, outbound, traffic.source)
    site = traffic.keyed("sites", 1 << 10, outbound, np.full(len(port), traffic.memory.salt))
    hosts = site.fading("hosts", new_host & ~traffic.temporary, inf)
    hosts = (hosts + site.fading("temporary hosts", new_host & traffic.temporary, DAY).round()).clip(min=1)
    web = ((port == 80) | (port == 443)) & traffic.counted
    has_names = site.fading("named", (traffic.named - MIN_NAMED_SHARE) * web, inf, least=-100.0) > 0
    outside = ~traffic.from_home
    questions = ~traffic.tcp & (traffic.sent <= MAX_QUESTION_BYTES * traffic.packets)
    spoken = traffic.flows.protocol
    return hosts, [
        NAMED(outbound & traffic.named),
        NAMELESS(has_names & ~traffic.named & ~traffic.dns & ~traffic.icmp),
        UNUSUAL_PORT(port, outbound & ~traffic.proxied & ~traffic.on_ports(USUAL_PORTS)),
        AT_HOME(traffic.internal),
        INBOUND(outside),
        KNOCKING(outside & (traffic.empty | traffic.login)),
        TIME_SERVICE((port == NTP_PORT) & ~traffic.tcp & (traffic.sent <= 120 * traffic.packets)),
        NAT_PROBE(questions & (traffic.on_ports(STUN_PORTS) | spoken.equals("stun"))),
        DEAD_RESOLVER(questions & (port == 53) & traffic.empty & (spoken.equals("dns") | traffic.flows.query.known)),
    ]
