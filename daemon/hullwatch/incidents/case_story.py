"""A case as an analyst reads it: its hosts, its steps in order, and one line that tells them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from hullwatch.config.pipeline import NORMAL
from hullwatch.detectors.controllers import CONTROLLER
from hullwatch.detectors.detector import Detector, Technique
from hullwatch.detectors.registry import DETECTORS
from hullwatch.incidents.cases import CORROBORATION
from hullwatch.incidents.incident import LOW, Incident, by_case
from hullwatch.text import duration, listed, printable

MAX_STEPS = 12
"""With more, as when a worm spreads, each kind is one step for all hosts."""
MAX_TITLE_STEPS = 4


@dataclass(frozen=True)
class StoryStep:
    """Incidents of one kind, the worst first."""

    incidents: Sequence[Incident]

    @property
    def lead(self) -> Incident:
        return self.incidents[0]

    @property
    def detector(self) -> Detector:
        return DETECTORS[self.lead.kind]

    @property
    def technique(self) -> Technique | None:
        return self.detector.technique

    @property
    def reasons(self) -> list[str]:
        """Without the one that points to the case's other steps, which stand beside it."""
        lent = {sign.text for sign in self.lead.signs if sign.name == CORROBORATION}
        return [reason for reason in self.lead.reasons if reason not in lent]

    @property
    def start(self) -> float:
        return min(each.start for each in self.incidents)

    @property
    def who(self) -> str:
        return _one_or_count([each.source for each in self.incidents], "addresses" if self._is_inbound else "hosts")

    @property
    def whom(self) -> str:
        noun = "destinations" if self.lead.direction == "outbound" else "hosts"
        return _one_or_count([each.domain or each.destination for each in self.incidents], noun)

    @property
    def deed(self) -> str:
        if self._is_withdrawn:
            return f"contacted {self.whom}"
        return ((self._is_inbound and self.detector.inbound_deed) or self.detector.deed).format(whom=self.whom)

    @property
    def advice(self) -> str:
        if self._is_withdrawn:
            return "If you blocked its destination because of that confirmation, review the block."
        host, other = (self.whom, self.who) if self._is_inbound else (self.who, self.whom)
        names = {"who": self.who, "whom": self.whom, "host": host, "other": other}
        definite = {role: "the " * (" " in name) + name.removeprefix("several ") for role, name in names.items()}
        return printable(self.detector.advice.format(**definite))

    @property
    def _is_withdrawn(self) -> bool:
        """A contact with a controller has no sign left once that is no longer confirmed."""
        return self.lead.kind == CONTROLLER.kind and not self.lead.sources

    @property
    def _is_inbound(self) -> bool:
        return self.lead.direction == "inbound"


@dataclass(frozen=True)
class CaseStory:
    incidents: Sequence[Incident]
    """All of one case, the worst first."""

    @cached_property
    def told(self) -> Sequence[Incident]:
        """The low and the dismissed ones are left out, unless there are no others."""
        kept = [each for each in self.incidents if not is_dismissed(each)] or self.incidents
        return [each for each in kept if each.severity > LOW] or kept

    @property
    def left_out(self) -> list[Incident]:
        told = {each.id for each in self.told}
        return [each for each in self.incidents if each.id not in told]

    @property
    def lowered(self) -> list[Incident]:
        return [each for each in self.incidents if each.learning == "lowered" and not is_dismissed(each)]

    @property
    def lowered_by(self) -> list[str]:
        """The ids of the decisions."""
        return sorted({id_ for each in self.lowered for id_ in each.learned_from})

    @property
    def undecided(self) -> list[Incident]:
        return [each for each in self.told if not (each.decision or each.dismissed_by)]

    @property
    def to_decide(self) -> Sequence[Incident]:
        """What deciding the case covers. Earlier decisions are replaced only once nothing is undecided."""
        return self.undecided or self.told

    @property
    def lead(self) -> Incident:
        return self.told[0]

    @property
    def id(self) -> str:
        return self.lead.case_id

    @property
    def start(self) -> float:
        return min(each.start for each in self.told)

    @property
    def end(self) -> float:
        return max(each.end for each in self.told)

    @cached_property
    def hosts(self) -> list[str]:
        """Those at home, in the order in which they came into it."""
        in_order = sorted(self.told, key=lambda each: each.start)
        return list(dict.fromkeys(host for each in in_order for host in hosts_of(each)))

    @cached_property
    def other_ends(self) -> list[str]:
        """The worst first."""
        ends, hosts = dict.fromkeys(end for each in self.told for end in _other_ends(each)), set(self.hosts)
        return [end for end in ends if end and end not in hosts]

    @cached_property
    def steps(self) -> list[StoryStep]:
        """In order of time. Hosts that take part in a hop have steps of their own, and the others share theirs."""
        hopping = {host for each in self.told if _is_hop(each) for host in hosts_of(each)}
        steps = _steps(self.told, hopping)
        return steps if len(steps) <= MAX_STEPS else _steps(self.told, set())

    @property
    def kinds(self) -> list[str]:
        return list(dict.fromkeys(step.lead.kind for step in self.steps))

    @property
    def tactics(self) -> list[str]:
        return list(dict.fromkeys(step.technique.tactic for step in self.steps if step.technique))

    @cached_property
    def title(self) -> str:
        """Of the first step of each kind and of the hops, the worst few."""
        if len(self.told) == 1:
            return self.lead.message
        firsts = {step.lead.kind: step for step in reversed(self.steps)}
        news = [step for step in self.steps if firsts[step.lead.kind] is step or _is_hop(step.lead)]
        chosen = sorted(news, key=lambda step: -step.lead.risk)[:MAX_TITLE_STEPS]
        title = _sentence(sorted(chosen, key=lambda step: step.start)) + ", and more" * (len(news) > len(chosen))
        span = duration(max(self.end - self.start, 1))
        return printable(f"{title.replace('several', 'Several', title.startswith('several '))}, over {span}.")


def stories(incidents: Iterable[Incident]) -> list[CaseStory]:
    """The worst first."""
    cases: dict[str, list[Incident]] = {}
    for incident in by_case(incidents):
        cases.setdefault(incident.case_id, []).append(incident)
    return list(map(CaseStory, cases.values()))


def is_dismissed(incident: Incident) -> bool:
    return incident.decision == NORMAL or bool(incident.dismissed_by and not incident.decision)


def hosts_of(incident: Incident) -> list[str]:
    host = incident.destination if incident.direction == "inbound" else incident.source
    return [each for each in (host, incident.destination * _is_hop(incident)) if each]


def _is_hop(incident: Incident) -> bool:
    return incident.direction == "internal" and DETECTORS[incident.kind].reaches_target


def _other_ends(incident: Incident) -> Sequence[str]:
    if incident.direction == "inbound":
        return [incident.source]
    if DETECTORS[incident.kind].source == "names":  # Its destination is only the resolver.
        return incident.names
    return [end] if (end := incident.domain or incident.destination) else incident.names


def _steps(incidents: Sequence[Incident], apart: set[str]) -> list[StoryStep]:
    groups: dict[tuple[str, str, str], list[Incident]] = {}
    for each in incidents:
        host = each.destination if each.direction == "inbound" else each.source
        groups.setdefault((each.kind, each.direction, host * (host in apart)), []).append(each)
    return sorted(map(StoryStep, groups.values()), key=lambda step: step.start)


def _one_or_count(values: Sequence[str], plural: str) -> str:
    """An empty value stands for more than one."""
    if "" in values:
        return f"several {plural}"
    return values[0] if (count := len(set(values))) == 1 else f"{count:,} {plural}"


def _sentence(steps: Sequence[StoryStep]) -> str:
    runs: list[list[StoryStep]] = []
    for step in steps:
        if runs and runs[-1][0].who == step.who:
            runs[-1].append(step)
        else:
            runs.append([step])
    text = ""
    for before, run in zip([None, *runs], runs, strict=False):
        who = run[0].who
        opening = who if before is None else ", which" if before[-1].deed.endswith(f" {who}") else f"; {who}"
        text += f"{opening} {listed([step.deed for step in run], MAX_TITLE_STEPS)}"
    return text
