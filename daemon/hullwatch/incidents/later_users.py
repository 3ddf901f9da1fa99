"""A finding counts its destination's users at its own last record. This adds the hosts that call afterwards."""

from collections.abc import Iterable, Iterator

import numpy as np

from hullwatch.data.addresses import Addresses
from hullwatch.data.categorical import Categorical
from hullwatch.detectors.channels import BY_ADDRESS
from hullwatch.detectors.detector import Reading
from hullwatch.detectors.finding import LATER_USERS, Finding
from hullwatch.profiles.fading import DISORDER_SECONDS

MAX_FOLLOWED_USERS = 5
"""A finding that counted more keeps its count, or each new user of a popular service would rewrite many incidents."""


class LaterUsers:
    def __init__(self) -> None:
        self._findings: dict[str, dict[str | int, dict[str, Finding]]] = {}
        """By subject, by the destination's name or key, and by id."""
        self._destinations: dict[str, str | int] = {}

    def add(self, finding: Finding) -> None:
        if finding.direction != "inbound" and finding.measures.get("users", np.inf) <= MAX_FOLLOWED_USERS:
            by_address = finding.subject == BY_ADDRESS.name
            key = int(Addresses.of([finding.addresses[1]]).keys[0]) if by_address else finding.domain
            self._findings.setdefault(finding.subject, {}).setdefault(key, {})[finding.id] = finding
            self._destinations[finding.id] = key

    def remove(self, finding: Finding) -> None:
        if (key := self._destinations.pop(finding.id, None)) is not None:
            del (followed := self._findings[finding.subject])[key][finding.id]
            if not followed[key]:
                del followed[key]

    def update(self, readings: Iterable[Reading]) -> Iterator[Finding]:
        """Yields the findings whose count has risen. The readings of one subject count alike, so one is enough."""
        subjects = {subject for subject, followed in self._findings.items() if followed}
        for reading in readings:
            if reading.subject.name in subjects and "users" in reading.measures:
                subjects.remove(reading.subject.name)
                yield from self._update(reading)

    def _update(self, reading: Reading) -> Iterator[Finding]:
        traffic, users, followed = (
            reading.profiles.traffic,
            reading.measures["users"],
            self._findings[reading.subject.name],
        )
        flows, by_address = traffic.flows, reading.subject is BY_ADDRESS
        rows = np.flatnonzero((reading.profiles.fresh | reading.profiles.taken & traffic.temporary) & (users > 1))
        names: Categorical = flows.domain if reading.domains is None else reading.domains
        keys = (flows.destination_ip[rows].keys if by_address else names[rows]).tolist()
        calls = [(row, followed[key]) for row, key in zip(rows.tolist(), keys, strict=True) if key in followed]
        addresses = flows.destination_ip[[row for row, _ in calls]].tolist() if calls else []
        for (row, findings), address in zip(calls, addresses, strict=True):
            for finding in findings.values():
                count = _count_for(finding, reading, row, address)
                if finding.measures["users"] <= MAX_FOLLOWED_USERS and count > (finding.users or 0):
                    finding.measures[LATER_USERS] = count
                    yield finding


def _count_for(finding: Finding, reading: Reading, row: int, address: str) -> float:
    """The users as of a record with the finding's name or address, or zero if it says nothing of the finding's."""
    traffic, users = reading.profiles.traffic, float(reading.measures["users"][row])
    if np.fmax(traffic.flows.end[row], traffic.starts[row]) < finding.end - DISORDER_SECONDS:
        return 0  # The finding's own count has it, as far as it has not faded.
    if reading.subject is BY_ADDRESS:
        return users * (finding.direction != "internal" or finding.port in (None, traffic.port[row]))
    if "address_users" not in reading.measures:
        return users
    # An intruder can claim a popular name, whose other users go to other addresses.
    if address == finding.addresses[1]:
        return min(users, float(reading.measures["address_users"][row]))
    is_next = users == (finding.users or 0) + 1 and traffic.starts[row] >= finding.end
    return users * bool(is_next and not finding.destination)
