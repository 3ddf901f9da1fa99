"""How values are written on a page."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from markupsafe import Markup

from hullwatch import text
from hullwatch.output.verdict_documents import LAST_TIME

LONGEST_VALUE = 80


def visible(value: object) -> object:
    """Every value passes through here on its way to a page. Jinja then escapes the markup in it."""
    return text.printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def moment(seconds: float, form: str = "%Y-%m-%d %H:%M:%S") -> str:
    return datetime.fromtimestamp(min(max(seconds, 0), LAST_TIME), UTC).strftime(form)


def amount(count: int, noun: str = "") -> str:
    return f"{count:,} {noun}{'s' if noun and count != 1 else ''}".rstrip()


def percent(share: float | None, digits: int = 0) -> str:
    return "–" if share is None else f"{share:.{digits}%}"


def feature(value: float | str) -> str:
    return text.feature(value, LONGEST_VALUE, "–")


def host(end: Mapping[str, Any]) -> str:
    return feature(end.get("ip") or end.get("address", ""))


def endpoint(end: Mapping[str, Any]) -> str:
    """
    >>> endpoint({"ip": "10.0.0.7", "port": 22}), endpoint({"ip": "2001:db8::1", "port": 53}), endpoint({})
    ('10.0.0.7:22', '[2001:db8::1]:53', '–')
    """
    name = host(end)
    if "port" not in end:
        return name
    return f"[{name}]:{end['port']}" if ":" in name else f"{name}:{end['port']}"


FILTERS = {function.__name__: function for function in (moment, amount, percent, feature, host, endpoint)}
