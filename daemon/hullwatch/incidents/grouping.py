"""Which findings are one incident: a scan's targets, a bot's peers, or a day of the Internet's guessing."""

from collections import defaultdict
from hashlib import blake2b

from hullwatch.detectors.finding import Finding
from hullwatch.detectors.registry import DETECTORS


class Groups:
    """Remembers the first and the latest finding of each incident in each group."""

    def __init__(self, salt: str) -> None:
        self._salt = salt
        self._groups: defaultdict[str, dict[str, tuple[Finding, Finding]]] = defaultdict(dict)

    def place(self, finding: Finding) -> None:
        """Give a new finding its groups, and its incident unless it has one."""
        placement = DETECTORS[finding.kind].place(finding)
        finding.groups = placement.offers
        for group in placement.joins:
            for incident, (first, latest) in self._groups.get(group.key, {}).items():
                if finding.incident in ("", incident) and group.admits(finding, first, latest):
                    finding.incident, finding.peers = incident, latest.peers + 1 if group.of_peers else 0
                    finding.device = first.host if group.of_one_device else finding.device
                    break
        finding.incident = finding.incident or id_of(self._salt, placement.about)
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


def id_of(site: str, about: str) -> str:
    return blake2b(f"{site}|{about}".encode(errors="replace"), digest_size=6).hexdigest()
