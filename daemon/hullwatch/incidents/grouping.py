"""Which findings are one thing: a scan's targets, a bot's peers, or a day of the Internet's guessing."""

from collections import defaultdict
from hashlib import blake2b
from math import log

from hullwatch.behaviours.beacon import EXACT_TIMER, JITTERED
from hullwatch.behaviours.subjects import zone_of
from hullwatch.incidents.incident import CHANNELS, Finding

DAY = 86_400
PAUSE_SECONDS, LONGEST_SECONDS = 2 * DAY, 7 * DAY
"""A scan or the like is another incident after so long a pause, and at the latest after so long."""
PERIOD_TOLERANCE = 0.12
PEER_SLOPE = 1.5
"""The evidence in each factor of e in the number of a bot's peers."""


class Groups:
    """Remembers the first and the latest finding of each incident in each group."""

    def __init__(self) -> None:
        self._groups: defaultdict[str, dict[str, tuple[Finding, Finding]]] = defaultdict(dict)

    def place(self, finding: Finding) -> None:
        """Give a new finding its groups and its incident."""
        joins, finding.groups = _groups_of(finding)
        if "period" in finding.measures:
            finding.measures["first_period"] = finding.measures["period"]
        for group in joins if not finding.incident else ():
            for incident, (first, latest) in self._groups.get(group, {}).items():
                if _belongs(finding, group, first, latest):
                    finding.incident = incident
                    finding.peers = latest.peers + 1 if group.endswith("|high ports") else 0
                    self.add(finding)
                    return
        finding.incident = finding.incident or _new_id(finding)
        self.add(finding)

    def add(self, finding: Finding) -> None:
        for group in finding.groups:
            first, _ = self._groups[group].get(finding.incident, (finding, finding))
            self._groups[group][finding.incident] = first, finding

    def remove(self, finding: Finding) -> None:
        for group in finding.groups:
            self._groups[group].pop(finding.incident, None)
            if not self._groups[group]:
                del self._groups[group]


def peer_evidence(finding: Finding) -> float:
    """Harmless software calls a few servers on known ports. A bot calls many peers on high ports with one period."""
    return PEER_SLOPE * log(1 + finding.peers)


def is_jittered(finding: Finding) -> bool:
    return finding.measures["exact"] < (JITTERED + EXACT_TIMER) / 2


def _groups_of(finding: Finding) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The groups that a finding would join, and those in which later ones can find it."""
    if finding.subject in CHANNELS:
        other = "name" if finding.subject == "pair" else "pair"
        like = (_like(finding),) if finding.kind == "beacon" and finding.direction != "inbound" else ()
        return (_channel(finding, other), *like), (_channel(finding, finding.subject), *like)
    kind, home = finding.kind, finding.direction in ("outbound", "internal")
    # The model may know a scan or a guess before the behaviour shows. Both then make one incident.
    if kind == "learned" and finding.direction:
        kind = "scan" if finding.measures["probe"] else "brute_force" if finding.measures["login"] else kind
    source, destination = finding.addresses
    shared: tuple[object, ...] = {
        "scan": (source if home else "",),
        "brute_force": (source,) if home else ("", finding.port),
        "flood": (destination,),
        "listed": (source, finding.note) if home else ("",),
        "tunnel": (source, finding.domain),
    }.get(kind, (finding.id,))
    group = "|".join(map(str, (finding.site, kind, *shared)))
    return (group,), (group,)


def _channel(finding: Finding, subject: str) -> str:
    port = finding.port if finding.direction == "internal" else ""
    return "|".join(map(str, (finding.site, "channel", *finding.addresses, port, subject)))


def _like(finding: Finding) -> str:
    high = finding.direction == "outbound" and not finding.domain and (finding.port is None or finding.port > 1024)
    service = "high ports" if high else f"{zone_of(finding.domain)}:{finding.port}"
    jittered = is_jittered(finding) and not high
    return "|".join(map(str, (finding.site, "like", finding.source, finding.direction, jittered, service)))


def _belongs(finding: Finding, group: str, first: Finding, latest: Finding) -> bool:
    if finding.subject not in CHANNELS:
        return abs(finding.opened - latest.opened) < PAUSE_SECONDS and finding.opened - first.opened < LONGEST_SECONDS
    if group.split("|")[1] == "channel":
        return True
    return abs(finding.measures["period"] / first.measures["first_period"] - 1) < PERIOD_TOLERANCE


def _new_id(finding: Finding) -> str:
    """From what the incident is about, so that every scorer and every replay gives the same."""
    # What the model flags on a channel takes the channel's id, so that it is one incident with the behaviour to come.
    alone = finding.subject == "verdicts" and finding.destination and finding.groups[0].endswith(finding.id)
    on_channel = alone and (finding.kind == "learned" or finding.measures["rhythmic"])
    if finding.subject in CHANNELS or on_channel:
        port = finding.port if finding.direction == "internal" else ""
        about = f"{finding.site}|{finding.addresses[0]}|{finding.domain or finding.addresses[1]}|{port}"
    else:
        about = f"{finding.groups[0]}|{finding.opened // DAY:.0f}"
    return blake2b(about.encode(errors="replace"), digest_size=6).hexdigest()
