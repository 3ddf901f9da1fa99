"""Which findings are one incident: a scan's targets, a bot's peers, or a day of the Internet's guessing."""

from collections import defaultdict
from hashlib import blake2b

from hullwatch.detectors.channels import on_channel
from hullwatch.detectors.finding import Finding
from hullwatch.detectors.registry import DETECTORS


class Groups:
    """Remembers the first and the latest finding of each incident in each group."""

    def __init__(self, salt: str) -> None:
        self._salt = salt
        self._groups: defaultdict[str, dict[str, tuple[Finding, Finding]]] = defaultdict(dict)

    def place(self, finding: Finding) -> str:
        """Give a new finding its groups, and its incident unless it has one. Returns the one it would have alone."""
        placement = DETECTORS[finding.kind].place(finding)
        finding.groups = placement.offers
        for group in placement.joins:
            for incident, (first, latest) in self._groups.get(group.key, {}).items():
                if finding.incident in ("", incident) and group.admits(finding, first, latest):
                    finding.incident, finding.peers = incident, latest.peers + 1 if group.of_peers else 0
                    finding.device = first.host if group.of_one_device else finding.device
                    break
        alone = id_of(self._salt, placement.about)
        finding.incident = finding.incident or alone
        self.add(finding)
        return alone

    def later_on_channel(self, finding: Finding) -> set[str]:
        """The other incidents that have taken in a behaviour on its channel since it opened."""
        found = (each for group in on_channel(finding).joins for each in self._groups.get(group.key, {}).items())
        return {incident for incident, (first, _) in found if first.opened >= finding.opened} - {finding.incident}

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
