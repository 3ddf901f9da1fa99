"""A hunt as one HTML page that loads nothing else."""

from collections.abc import Sequence
from datetime import UTC, datetime

from jinja2 import Environment, PackageLoader, StrictUndefined

from hullwatch.incidents.activity import Activity
from hullwatch.incidents.incident import Incident
from hullwatch.text import byte_size, duration, printable

MOST_DETAILED = 100


def hunt_report(incidents: Sequence[Incident], activities: Sequence[Activity], summary: str) -> str:
    """`activities` are those of the first incidents."""
    pages = Environment(loader=PackageLoader("hullwatch.offline"), autoescape=True, undefined=StrictUndefined)
    pages.filters |= {"bytes": byte_size, "duration": duration, "printable": printable, "count": "{:,}".format}
    pages.filters["time"] = lambda seconds: f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M}"
    detailed = list(zip(incidents, activities, strict=False))
    return pages.get_template("hunt.html").render(incidents=incidents, detailed=detailed, summary=summary)
