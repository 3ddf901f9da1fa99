"""The fields that a format reads, and the value of one cell in each of its spellings."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from typing import Literal

from hullwatch.formats.decoded import Reason, Reject
from hullwatch.formats.limits import MAX_TEXT

Kind = Literal["number", "time", "date", "flag", "text", "name", "hex"]
"""A `date` is a time that is unset when unreadable. A `name` is text, or a whole number that stands for it."""

NO_NUMBER = ("", "-", "?", "(empty)", "na", "null")
NO_LABEL = frozenset({*NO_NUMBER, "n/a", "#n/a", "nan"})
FLAGS = {"t": 1.0, "true": 1.0, "f": 0.0, "false": 0.0}


class Fault(Exception):
    """Why one record cannot be read."""

    def __init__(self, reason: Reason, detail: str) -> None:
        super().__init__(detail)
        self.reason, self.detail = reason, detail

    def reject(self, place: int, record: bytes) -> Reject:
        return Reject(place, self.reason, self.detail, record[:1000].decode(errors="replace"))


@dataclass(frozen=True)
class Field:
    name: str
    kind: Kind
    required: bool = False
    aliases: tuple[str, ...] = ()

    @property
    def dtype(self) -> type:
        return object if self.kind in ("text", "name", "hex") else float

    @property
    def unset(self) -> float | str:
        return math.nan if self.dtype is float else ""

    def read(self, value: object) -> float | str:
        """The value of a table's cell or of a JSON field.

        >>> Field("bytes", "number").read(" 12 "), Field("bytes", "number").read("Infinity")
        (12.0, nan)
        """
        if value is None:
            return self.unset
        read, expected = READERS[self.kind]
        try:
            return read(value)
        except _TooLong:
            raise Fault("too_large", f"{self.name} is longer than the limit of {MAX_TEXT} bytes.") from None
        except (ValueError, OverflowError):
            raise Fault("wrong_type", f"{self.name} is {_shown(value)}, not {expected}.") from None


def plain(name: str) -> str:
    """Give every way of writing a field's name one form.

    >>> plain(" Id.Orig_H"), plain("id_orig_h")
    ('idorigh', 'idorigh')
    """
    return _plain(name) if len(name) <= MAX_TEXT else ""


@lru_cache(maxsize=8192)
def _plain(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())


def locate(fields: Iterable[Field], names: Sequence[str]) -> dict[Field, list[int]]:
    """Where each field stands among the names. Its exact name outranks other spellings, and those outrank aliases."""
    places: dict[str, list[int]] = {}
    for place, name in enumerate(names):
        places.setdefault(plain(name), []).append(place)
    found = {}
    for field in fields:
        if at := next(filter(None, (places.get(plain(name)) for name in (field.name, *field.aliases))), None):
            found[field] = [place for place in at if names[place] == field.name] or at
    return found


def is_number(text: str) -> bool:
    return bool(re.fullmatch(r"[-+]?(?:\d++[.,]?\d*+|[.,]\d++)(?:[eE][-+]?\d++)?", text.strip()))


def lacking(missing: Sequence[str], whose: str) -> Fault:
    listed = ", ".join(missing[:12]) + (f" and {len(missing) - 12} more" if len(missing) > 12 else "")
    return Fault("missing_features", f"{whose} lacks {listed}. Is it for another pipeline?")


class _TooLong(Exception):
    pass


def _number(value: object) -> float:
    if isinstance(value, str) and value.strip().lower() in NO_NUMBER:
        return math.nan
    if isinstance(value, bool) or not isinstance(value, int | float | str) or (type(value) is str and "_" in value):
        raise ValueError
    number = float(value)
    return number if math.isfinite(number) else math.nan


def _time(value: object) -> float:
    if not isinstance(value, str) or ":" not in value:
        return _number(value)
    moment = datetime.fromisoformat(value.strip())
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def _date(value: object) -> float:
    try:
        return _time(value)
    except (ValueError, OverflowError):
        return math.nan


def _flag(value: object) -> float:
    if (word := str(value).strip().lower()) in NO_NUMBER:
        return math.nan
    if word not in FLAGS:
        raise ValueError
    return FLAGS[word]


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError
    if len(value.encode()) > MAX_TEXT:
        raise _TooLong
    return value


def _name(value: object) -> str:
    if type(value) is float and value.is_integer() and abs(value) < 2**53:
        value = int(value)
    return _text(str(value) if type(value) is int else value)


def _hex(value: object) -> str:
    if not re.fullmatch(r"[0-9a-fA-F]{0,4}", text := _text(value)):
        raise ValueError
    return text


def _shown(value: object) -> str:
    if isinstance(value, dict | list):
        return "an object" if isinstance(value, dict) else "a list"
    return f"{value!r:.60}"


READERS: dict[Kind, tuple[Callable[[object], float | str], str]] = {
    "number": (_number, 'a number. Write 1234.5 for a value, and nothing or "-" for an unset one'),
    "time": (_time, "a time. Write epoch seconds, epoch milliseconds or ISO 8601"),
    "date": (_date, "a time"),
    "flag": (_flag, "T or F"),
    "text": (_text, "text. Put it in quotes"),
    "name": (_name, "text or a whole number"),
    "hex": (_hex, 'hexadecimal text, such as "1b"'),
}
