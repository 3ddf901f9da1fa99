"""Values from records and labels, as people read them. Their text stays text."""

from collections.abc import Sequence
from datetime import UTC, datetime

LAST_TIME = 253_402_300_799


def printable(text: str) -> str:
    r"""Spell out what a terminal would act on, and what would hide or reorder text.

    >>> printable("caf\xe9\x1b[2J\n")
    'café\\x1b[2J\\n'
    """
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def counted(count: int, noun: str) -> str:
    """
    >>> counted(1, "label"), counted(3188, "connection")
    ('1 label', '3,188 connections')
    """
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(values: Sequence[str], most: int) -> str:
    """
    >>> listed("a", 2), listed("abc", 3), listed("abcd", 2), listed("", 2)
    ('a', 'a, b and c', 'a, b and 2 more', '')
    """
    shown = [*values[:most], f"{len(values) - most:,} more"] if len(values) > most else values
    return " and ".join(filter(None, (", ".join(shown[:-1]), *shown[-1:])))


def feature(value: float | str, longest: int, unset: str) -> str:
    """
    >>> [feature(value, 4, "unset") for value in (1234567.0, 0.03125, float("nan"), "https", "")]
    ['1,234,567', '0.0312', 'unset', 'http…', 'unset']
    """
    if isinstance(value, str):
        return f"{value[:longest]}…" if len(value) > longest else value or unset
    if value != value:
        return unset
    return f"{value:,.0f}" if 100 <= abs(value) < 1e15 else f"{value + 0:.3g}"


def moment(seconds: float, form: str = "%Y-%m-%d %H:%M") -> str:
    return datetime.fromtimestamp(min(max(seconds, 0), LAST_TIME), UTC).strftime(form)


def duration(seconds: float, *, short: bool = False) -> str:
    """
    >>> duration(5.5, short=True), duration(300, short=True), duration(86_390), duration(0.2), duration(3600 * 72)
    ('5.5 s', '5 min', '24 hours', 'under a second', '3 days')
    """
    if seconds < 1:
        return "under a second"
    unit, brief, size = next(unit for unit, below in _UNITS if seconds < below)
    number = f"{seconds / size:,.{1 if seconds < 10 * size else 0}f}".removesuffix(".0")
    return f"{number} {brief}" if short else f"{number} {unit}{'' if number == '1' else 's'}"


_UNITS = (
    (("second", "s", 1), 120),
    (("minute", "min", 60), 7200),
    (("hour", "h", 3600), 2 * 86_400),
    (("day", "days", 86_400), float("inf")),
)


def byte_size(count: float) -> str:
    """
    >>> byte_size(512), byte_size(28_400_000), byte_size(1.5e9)
    ('512 bytes', '28 MB', '1.5 GB')
    """
    for unit, size in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= size:
            return f"{count / size:,.{1 if count < 10 * size else 0}f} {unit}"
    return f"{count:.0f} bytes"
