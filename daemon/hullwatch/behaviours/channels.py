"""Channels: a source with a destination's name, or else its address. Beacons, persistence and uploads show there."""

from collections.abc import Iterator

import numpy as np

from hullwatch.behaviours.beacon import BEACON, Rhythm, beacon_evidence, rhythm_of
from hullwatch.behaviours.exfiltration import exfiltration_evidence
from hullwatch.behaviours.fading import FADING, fading_sums
from hullwatch.behaviours.persistent import PERSISTENT, persistent_evidence, presence_of
from hullwatch.behaviours.prevalence import DESTINATION, SETTLED_HOURS, count_users, prevalence_evidence
from hullwatch.behaviours.profiles import ProfileTable, Slots
from hullwatch.behaviours.subjects import Keys, mix
from hullwatch.behaviours.totals import TOTALS
from hullwatch.behaviours.traffic import Evidence, Profiled, Traffic
from hullwatch.behaviours.weights import NO_EVIDENCE, ROUTINE, WEAK_SIGN
from hullwatch.data.arrays import Floats, Ints

FEATURES = ("channel_period", "channel_regularity", "destination_rarity")
"""What the SVMs see of a channel. Each is stable within a dozen connections, so a label fits a young channel too."""
NAMED, INBOUND, TIME_SERVICE = -1.0, -2.0, -8.0
"""The evidence in a destination's having a name, in a source that is not at home, and in NTP."""
RARITY_SHARE = 0.3
"""People upload to, and stay connected to, many rare places. There rarity counts only for this share."""
USUAL_PORTS = (0, 53, 80, 443)
PARTS = {"totals": TOTALS, "beacon": BEACON, "persistent": PERSISTENT, "upload": FADING}


class Channels:
    def __init__(self) -> None:
        self.tables = {
            "pair": ProfileTable(700_000, PARTS),
            "name": ProfileTable(400_000, PARTS),
            "destinations": ProfileTable(1 << 20, {"users": DESTINATION}),
            "home hosts": ProfileTable(1 << 17, {}),
            "sites": ProfileTable(1 << 10, {"hosts": FADING, "named": FADING}),
        }

    def observe(self, traffic: Traffic, features: Floats) -> Iterator[Evidence]:
        """Fills `features`, which has a row for each of `FEATURES`."""
        pairs, names = (traffic.profile(self.tables[each], each) for each in ("pair", "name"))
        hosts, context = self._context(traffic)
        by_address, by_name = rhythm_of(traffic, pairs), rhythm_of(traffic, names)
        users, seen = self._users(traffic, pairs, mix(traffic.destination, traffic.port * traffic.internal))
        name_users, name_seen = self._users(traffic, names, traffic.names)

        # An intruder can claim a popular name, so a name with one address counts only that address's users.
        named = np.searchsorted(pairs.at.rows, names.at.rows)
        one_address = by_address.check_ins[named] >= 0.9 * by_name.check_ins.clip(min=1)
        name_users = np.where(one_address, np.minimum(name_users, users[named]), name_users)
        for channels, rhythm, sharing in ((pairs, by_address, users), (names, by_name, name_users)):
            period = np.where(rhythm.regularity >= 0.5, rhythm.period, 0)
            features[:, channels.at.rows] = period, rhythm.regularity, 1 / sharing

        yield _evidence(traffic, names, by_name, context, hosts, name_users, name_seen)
        # A named connection counts towards its address only while the name is new, as names made at random always are.
        context[names.at.rows[~names.at.fresh]] = NO_EVIDENCE
        yield _evidence(traffic, pairs, by_address, context, hosts, users, seen)

    def _users(self, traffic: Traffic, channels: Profiled, destinations: Keys) -> Floats:
        table, rows = self.tables["destinations"], channels.at.rows
        at = traffic.locate(table, channels.taken, destinations)
        new = channels.at.fresh & traffic.from_home[rows]
        return count_users(table["users"], at.slots, at.fresh, traffic.source[rows], new, traffic.hours[rows])

    def _context(self, traffic: Traffic) -> tuple[Floats, Floats]:
        """For each connection: how many hosts its site has, and the evidence in its direction, name and port."""
        outbound = traffic.outbound & traffic.unicast
        new_host = traffic.locate(self.tables["home hosts"], outbound, traffic.source).fresh
        sites = traffic.locate(self.tables["sites"], outbound, traffic.sites)
        hosts, has_names = np.ones(len(outbound)), np.zeros(len(outbound), bool)
        hosts[sites.rows] = self._sum(sites, "hosts", new_host * 1.0)
        # The lack of a name counts only where a quarter of the web's connections have one.
        web = np.isin(traffic.port[sites.rows], (80, 443))
        has_names[sites.rows] = self._sum(sites, "named", (traffic.named[sites.rows] - 0.25) * web) > 0

        naming = np.where(traffic.named, NAMED, WEAK_SIGN * (has_names & ~traffic.dns & ~traffic.icmp))
        outward = naming + WEAK_SIGN * ~np.isin(traffic.port, USUAL_PORTS)
        context = np.select([outbound, traffic.internal], [outward, ROUTINE], INBOUND + ROUTINE * traffic.empty)
        ntp = (traffic.port == 123) & ~traffic.tcp & (traffic.sent <= 120 * traffic.packets)
        return hosts, context + TIME_SERVICE * ntp

    def _sum(self, at: Slots, part: str, terms: Floats) -> Floats:
        times = np.zeros(len(at.rows))
        return fading_sums(self.tables["sites"][part], at.slots, at.fresh, times, terms, 1.0, -100.0)


def _evidence(
    traffic: Traffic, channels: Profiled, rhythm: Rhythm, context: Floats, hosts: Floats, users: Floats, seen: Floats
) -> Evidence:
    rows: Ints = channels.at.rows
    hosts, presence = hosts[rows], presence_of(traffic, channels)
    rarity = prevalence_evidence(users, hosts, seen)
    context = context[rows] + np.where(traffic.outbound[rows], rarity, np.minimum(rarity, 0))
    uploads, uploaded = exfiltration_evidence(traffic, channels)
    discount = (1 - RARITY_SHARE) * np.maximum(rarity, 0)
    # Every timer on a host also makes it query its resolver. A beacon on that port is most of the channel.
    resolver, check_in_share = ROUTINE * traffic.dns[rows], rhythm.check_ins / presence.attempts.clip(min=1)
    kinds = {
        "exfiltration": uploads + context - discount,
        "beacon": beacon_evidence(rhythm) + context + resolver * np.interp(check_in_share, (0.4, 0.7), (1, 0)),
        "persistent": persistent_evidence(presence) + context - discount + resolver,
    }
    measures = {
        "users": users,
        "hosts": hosts,
        "first_seen": seen * (seen > SETTLED_HOURS),
        "period": rhythm.period,
        "jitter": rhythm.jitter,
        "exact": rhythm.exact,
        "same_size": rhythm.same_size,
        "check_ins": rhythm.check_ins,
        "present": presence.seconds,
        "longest": presence.longest,
        "unanswered": presence.unanswered,
        "uploaded": uploaded,
    }
    return Evidence(channels, kinds, measures)
