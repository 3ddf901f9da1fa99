"""The rule that a dismissal makes. It is no wider than what the analyst saw, unless they choose a wider scope."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from hullwatch.data.domains import registered_domain
from hullwatch.detectors.channels import CHANNELS
from hullwatch.detectors.finding import Finding
from hullwatch.detectors.verdicts import VERDICTS
from hullwatch.errors import HullwatchError
from hullwatch.incidents.incident import Incident
from hullwatch.incidents.rule import Pattern, Rule, Scope, alike, name_of, network_of, port_of
from hullwatch.incidents.rulebook import Rulebook, is_raised

MAX_PATTERNS = 200
"""An incident with more channels, such as a day of the Internet's noise, is dismissed as that incident alone."""
LACKS = {"host": "single source", "destination": "single destination", "domain": "name below a domain of one owner"}


def dismissal(id_: str, scope: Scope, incident: Incident, findings: Sequence[Finding]) -> Rule:
    if scope not in scopes_of(incident, findings):
        raise HullwatchError(f"Incident {incident.id} has no {LACKS[scope]}. Dismiss its channel instead.")
    shown = seen(incident, findings)
    patterns = dict.fromkeys(pattern for finding in shown for pattern in _patterns(scope, finding))
    # What the model says of a behaviour's connections goes with it. It may also have flagged others.
    left = Rulebook([Rule(id=id_, scope=scope, patterns=tuple(patterns))]).ruling(findings).left
    flagged = [each for each in left if each.subject == VERDICTS.name]
    patterns |= dict.fromkeys(pattern for finding in flagged for pattern in _patterns("channel", finding))
    if len(patterns) > MAX_PATTERNS:
        patterns = dict.fromkeys(Pattern(kinds=alike(each.kind), incident=incident.id) for each in shown + flagged)
    return Rule(id=id_, scope=scope, patterns=tuple(patterns), site=incident.site)


def scopes_of(incident: Incident, findings: Sequence[Finding]) -> list[Scope]:
    """The ways in which an incident can be dismissed, the narrowest first."""
    shown = seen(incident, findings)
    names = [name for each in shown if (name := name_of(each))]
    offered: dict[Scope, object] = {
        "channel": True,
        "domain": names and all(registered_domain(name) != name and not network_of(name) for name in names),
        "destination": shown and all(each.domain or each.destination for each in shown),
        "host": shown and all(each.source for each in shown) and incident.source,
    }
    return [scope for scope, is_offered in offered.items() if is_offered]


def seen(incident: Incident, findings: Sequence[Finding]) -> list[Finding]:
    """Those that an incident tells of. The model's findings in a behaviour's incident hold its connections again."""
    main = [each for each in findings if each.subject != VERDICTS.name or each.kind == incident.kind]
    behaviours = [each for each in main if each.subject != VERDICTS.name]
    return [each for each in (main if behaviours else findings) if each.kind == incident.kind or is_raised(each)]


def _patterns(scope: Scope, finding: Finding) -> Iterator[Pattern]:
    name, port, pattern = name_of(finding), port_of(finding), Pattern(kinds=alike(finding.kind))
    if scope == "host":
        yield replace(pattern, source=finding.source, device=finding.mac or finding.device)
        return
    if not (name or finding.destination) and (finding.subject == VERDICTS.name or not finding.source):
        yield replace(pattern, source=finding.source, port=port, incident=finding.incident)
        return
    if scope == "destination":
        pattern = replace(pattern, direction=finding.direction)
    elif finding.source:
        pattern = replace(pattern, source=finding.source, device=finding.mac or finding.device)
    else:
        pattern = replace(pattern, source=finding.source_network, direction=finding.direction, no_single=("source",))
    # A channel to the outside takes in every port.
    on_channel = any(finding.subject == subject.name for subject in CHANNELS)
    if not (on_channel and finding.direction == "outbound"):
        pattern = replace(pattern, port=port, no_single=pattern.no_single + ("port",) * (port is None))
    if name and scope == "domain":
        yield replace(pattern, zone=registered_domain(name))
    elif name:
        yield replace(pattern, name=name)
    if finding.destination and (not name or on_channel or finding.subject == VERDICTS.name):
        # The sensor may miss a name. But one address may serve many names, and the others were not seen.
        yield replace(pattern, destination=finding.destination, no_single=(*pattern.no_single, "name"))
    elif not name:
        yield replace(pattern, no_single=(*pattern.no_single, "destination"))
