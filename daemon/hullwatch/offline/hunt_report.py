"""A hunt as one HTML page that loads nothing else."""

from collections.abc import Callable, Sequence

from jinja2 import Environment, PackageLoader, StrictUndefined

from hullwatch.incidents.activity import Activity
from hullwatch.incidents.case_story import CaseStory
from hullwatch.incidents.incident import Incident
from hullwatch.output.case_text import sign_words, standing_words, technique_words, ticket
from hullwatch.text import byte_size, counted, duration, listed, moment, printable

MAX_TOLD, MAX_DRAWN = 100, 100
"""The first so many cases are told, and the first so many of their steps have charts."""


def hunt_report(
    cases: Sequence[CaseStory], activities: Callable[[Sequence[Incident]], Sequence[Activity]], summary: str
) -> str:
    pages = Environment(loader=PackageLoader("hullwatch.offline"), autoescape=True, undefined=StrictUndefined)
    pages.filters |= {"bytes": byte_size, "count": "{:,}".format, "time": moment}
    for each in (counted, duration, listed, printable, sign_words, standing_words, technique_words, ticket):
        pages.filters[each.__name__] = each
    leads = [step.lead for case in cases[:MAX_TOLD] for step in case.steps][:MAX_DRAWN]
    drawn = dict(zip((lead.id for lead in leads), activities(leads), strict=True))
    return pages.get_template("hunt.html").render(cases=cases, told=cases[:MAX_TOLD], drawn=drawn, summary=summary)
