"""A case as plain text, for a terminal or a ticket."""

import re
from collections.abc import Iterator, Sequence

from hullwatch.detectors.finding import WeighedSign
from hullwatch.incidents.case_story import CaseStory, StoryStep, is_dismissed
from hullwatch.incidents.incident import Incident
from hullwatch.text import counted, listed, moment, printable

MAX_ALIKE, MAX_NAMED = 3, 8
"""A terminal shows so many incidents beside a step's worst, and so many hosts."""
MAX_IN_TICKET = 200
CASE_COLUMNS = ("Incidents", "Hosts", "Other ends", "What was seen")
NAME = re.compile(r"(?<=[\w-])\.(?=[^\W\d_]{2,}(?![\w-]|\.\w))")


def case_lines(case: CaseStory, alike: int = MAX_ALIKE, named: int = MAX_NAMED) -> list[str]:
    return list(map(printable, _lines(case, alike, named)))


def ticket(case: CaseStory) -> str:
    """A code block, in which no text from traffic can become markup or a mention, and no name a link."""
    text = _defanged("\n".join(case_lines(case, MAX_ALIKE, MAX_IN_TICKET)))
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{text}\n{fence}"


def case_cells(case: CaseStory) -> tuple[str, str, str, str]:
    """For `CASE_COLUMNS`."""
    return f"{len(case.told):,}", first_of(case.hosts) or "-", first_of(case.other_ends) or "-", case.title


def first_of(values: Sequence[str]) -> str:
    """
    >>> first_of("abc"), first_of("a"), first_of("")
    ('a +2', 'a', '')
    """
    return "".join(values[:1]) + f" +{len(values) - 1:,}" * (len(values) > 1)


def technique_words(step: StoryStep) -> str:
    return f"{each.tactic}: {each.name} ({each.id})" if (each := step.technique) else ""


def sign_words(incident: Incident) -> str:
    return ", ".join(f"{sign.name.replace('_', ' ')} {sign.weight:+.1f}" for sign in weighty(incident))


def weighty(incident: Incident) -> list[WeighedSign]:
    """Its signs, without those whose weight rounds to nothing."""
    return [sign for sign in incident.signs if round(sign.weight, 1)]


def standing_words(incident: Incident) -> str:
    if is_dismissed(incident):
        return "dismissed"
    if incident.decision:
        return f"confirmed as {incident.decision}"
    return "reopened" if incident.decided_before else "lowered" * (incident.learning == "lowered")


def case_standing(case: CaseStory) -> str:
    if len(words := set(map(standing_words, case.told))) == 1:
        return words.pop()
    if not case.undecided:
        return "confirmed"
    return "reopened" if "reopened" in words else f"{len(case.undecided):,} of {len(case.told):,} undecided"


def _lines(case: CaseStory, alike: int, named: int) -> Iterator[str]:
    lead = case.lead
    yield from (case.title, "")
    yield (
        f"Case {case.id}: {lead.severity_name} severity, risk {int(lead.risk)} of 100, "
        f"{counted(len(case.told), 'incident')} in {counted(len(case.steps), 'step')}"
    )
    facts = {
        "Hosts": listed(case.hosts, named),
        "Other ends": listed(case.other_ends, named),
        "Site": lead.site,
        "When": f"{moment(case.start)} to {moment(case.end)} UTC",
        "Tactics": ", ".join(case.tactics),
    }
    yield from (f"  {name:<12}{value}" for name, value in facts.items() if value)
    for number, step in enumerate(case.steps, 1):
        yield from ("", f"{number}. {moment(step.start)}  {technique_words(step) or step.lead.kind}")
        yield from _brief(step.incidents[:1], 1)
        yield from (f"     + {reason}" for reason in step.reasons)
        yield from (f"     - {doubt}" for doubt in step.lead.doubts)
        yield from [f"     Signs: {sign_words(step.lead)}"] * bool(step.lead.signs)
        yield from _brief(step.incidents[1:], alike)
        yield f"   Next: {step.advice}"
    if case.left_out:
        yield from ("", "Dismissed or low, and left out above", *_brief(case.left_out, alike))


def _brief(incidents: Sequence[Incident], most: int) -> Iterator[str]:
    for each in incidents[:most]:
        yield f"   {each.id}  {each.message}" + f" [{standing_words(each)}]" * bool(standing_words(each))
    if len(incidents) > most:
        yield f"   and {len(incidents) - most:,} more"


def _defanged(text: str) -> str:
    """
    >>> _defanged("See http://www.evil.example/a, or 10.0.0.7. T1071.004 took 2.5 s.")
    'See http[:]//www.evil[.]example/a, or 10.0.0.7. T1071.004 took 2.5 s.'
    """
    return NAME.sub("[.]", text).replace("://", "[:]//")
