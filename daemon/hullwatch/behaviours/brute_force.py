"""Password guessing and spraying: many short sessions of one size with a service that asks for a login."""

from collections.abc import Iterator

import numpy as np

from hullwatch.behaviours.fading import FADING, HOST_MEMORY_SECONDS
from hullwatch.behaviours.prevalence import DESTINATION, count_users
from hullwatch.behaviours.profiles import ProfileTable, Records
from hullwatch.behaviours.totals import TOTALS
from hullwatch.behaviours.traffic import Evidence, Traffic
from hullwatch.behaviours.weights import BACKGROUND, count_evidence
from hullwatch.compiled import compiled
from hullwatch.data.arrays import Bools, Floats, Ints

GUESSES_THRESHOLD, GUESS_SECONDS = 25, 1800
"""A check every two minutes, as by a monitor, stays below this."""
HOSTS_THRESHOLD = 12
OTHER_SERVICE_GUESS, OTHER_SERVICE_HOST = 0.1, 0.6
"""What each counts for on file, mail, directory and database services, whose clients make short sessions too."""
SIZE_TOLERANCE, OTHER_SIZE = 0.25, 0.25
"""A session that differs from the last by more than this share of its size counts for this much."""
LAST_SIZE = np.dtype([("size", "f8")])


class Logins:
    def __init__(self) -> None:
        self.tables = {
            "logins": ProfileTable(1 << 16, {"totals": TOTALS, "guesses": FADING, "spray": FADING, "size": LAST_SIZE}),
            "login contacts": ProfileTable(1 << 18, {}),
            "login services": ProfileTable(1 << 16, {"users": DESTINATION}),
        }

    def observe(self, traffic: Traffic) -> Iterator[Evidence]:
        logins = traffic.profile(self.tables["logins"], "logins")
        rows, taken = logins.at.rows, logins.taken
        service = traffic.destination, traffic.port
        first = traffic.locate(self.tables["login contacts"], taken, traffic.source, *service).fresh
        at = traffic.locate(services := self.tables["login services"], taken, *service)
        home = traffic.from_home[rows]
        users = count_users(
            services["users"], at.slots, at.fresh, traffic.source[rows], first & home, traffic.hours[rows]
        )
        alike = logins.run(_like_the_last, "size", traffic.sent + traffic.received) * traffic.counted[rows]
        remote = traffic.remote_login[rows]
        # Where many home hosts make such sessions, they are how the service is used.
        usual = np.where(remote, 1, OTHER_SERVICE_GUESS / np.sqrt(users[0]))
        guesses = logins.fading("guesses", traffic.starts, alike * usual, GUESS_SECONDS)
        new_hosts = alike * first * np.where(remote, 1, OTHER_SERVICE_HOST / users[0])
        hosts = logins.fading("spray", traffic.starts, new_hosts, HOST_MEMORY_SECONDS)
        evidence = count_evidence(np.maximum(guesses / GUESSES_THRESHOLD, hosts / HOSTS_THRESHOLD), 1)
        evidence = np.where(home & (remote | (hosts > HOSTS_THRESHOLD)), evidence, np.minimum(evidence, BACKGROUND))
        yield Evidence(logins, {"brute_force": evidence}, {"hosts": hosts})


@compiled
def _like_the_last(profiles: Records, slots: Ints, fresh: Bools, sizes: Floats) -> Floats:
    """Failed logins to one kind of server are all about as large."""
    alike = np.empty(len(slots))
    for i, slot in enumerate(slots):
        same = fresh[i] or abs(sizes[i] - profiles[slot]["size"]) <= SIZE_TOLERANCE * sizes[i]
        alike[i] = 1.0 if same else OTHER_SIZE
        profiles[slot]["size"] = sizes[i]
    return alike
