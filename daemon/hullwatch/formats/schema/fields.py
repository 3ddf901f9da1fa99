"""The fields that a format reads, and the value of one cell in each of its spellings."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property, lru_cache
from typing import Literal

from hullwatch.formats.decoded import Reason, Reject
from hullwatch.formats.limits import MAX_TEXT

Kind = Literal[
    "number", "count", "seconds", "time", "date", "flag", "tcp_flags", "text", "name", "id", "label", "list", "hex"
]
"""A `count` is a whole number, so a comma in it can only group thousands. A `date` is a time that is unset when
unreadable. A `name`, an `id` and a `label` are text, or a whole number that stands for it. A `list` is comma-joined."""
NUMERIC = frozenset({"number", "count", "seconds", "time", "date", "flag", "tcp_flags"})

NO_NUMBER = ("", "-", "?", "(empty)", "na", "null", "<na>", "nat")
ZEEK_UNSET = ("-", "(empty)")
FLAGS = dict.fromkeys(("t", "true", "yes", "1", "1.0"), 1.0) | dict.fromkeys(("f", "false", "no", "0", "0.0"), 0.0)
THOUSANDS = re.compile(r"[1-9]\d{0,2}(?:,\d{3})+")
HEXADECIMAL = re.compile(r"0x[0-9a-f]{1,13}")
DURATIONS = (
    re.compile(r"(?:(-?\d+) days?,? \+?)?(\d+):(\d\d):(\d\d(?:\.\d+)?)"),
    re.compile(r"P(?:(-?\d+)D)?T(?:(\d+)H)?(?:(\d+)M)?(?:(\d+(?:\.\d+)?)S)?"),
)
"""Days, hours, minutes and seconds, as Python and pandas print them, and in ISO 8601."""
TCP_FLAGS = ("FIN", "SYN", "RST", "PSH", "ACK", "URG", "ECE", "CWR")
"""From the lowest bit up."""
KIBANA_TIME = "%b %d, %Y @ %H:%M:%S.%f"


class Fault(Exception):
    """Why one record cannot be read."""

    def __init__(self, reason: Reason, detail: str) -> None:
        super().__init__(detail)
        self.reason, self.detail = reason, detail

    def reject(self, place: int, record: bytes, label: str = "") -> Reject:
        return Reject(place, self.reason, self.detail, record[:1000].decode(errors="replace"), label)


@dataclass(frozen=True, eq=False)
class Field:
    name: str
    kind: Kind
    required: bool = False
    aliases: tuple[str, ...] = ()
    longest: int = MAX_TEXT
    is_traffic: bool = False
    """Whether it is text that the sensor copied from the wire. Any bytes may be in it."""

    @property
    def is_numeric(self) -> bool:
        return self.kind in NUMERIC

    @cached_property
    def spellings(self) -> set[str]:
        return {plain(name) for name in (self.name, *self.aliases)}

    @property
    def unset(self) -> float | str:
        return math.nan if self.is_numeric else ""

    def read(self, value: object) -> float | str:
        """The value of a table's cell or of a JSON field.

        >>> Field("bytes", "number").read(" 12 "), Field("bytes", "number").read("Infinity")
        (12.0, nan)
        >>> Field("port", "count").read("0x0303"), Field("duration", "seconds").read("0 days 00:01:01.5")
        (771.0, 61.5)
        """
        if value is None:
            return self.unset
        read, expected = READERS[self.kind]
        try:
            result = read(value)
        except (ValueError, OverflowError):
            raise Fault("wrong_type", f"{self.name} is {_shown(value)}, not {expected}.") from None
        if isinstance(result, str) and not (result.isascii() and len(result) <= self.longest):
            if len(result.encode(errors="replace")) > self.longest:
                raise Fault("too_large", f"{self.name} is longer than the limit of {self.longest:,} bytes.")
            # A label keeps only its letters and digits, so a stray byte in it does no harm.
            if "\N{REPLACEMENT CHARACTER}" in result and self.kind != "label" and not self.is_traffic:
                raise Fault("malformed", f"{self.name} is not UTF-8 text. Save the input as UTF-8.")
        return result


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
    return bool(re.fullmatch(r"[-+]?(?:\d++[.,]?\d*+|[.,]\d++)(?:[eE][-+]?\d++)?|0x[\da-fA-F]{1,13}", text.strip()))


def attack_name(label: str, detail: str) -> str:
    """Join the two label columns of IoT-23 and its like, which copies of it split in different places.

    >>> attack_name("Malicious", "DDoS"), attack_name("Malicious   C&C", "FileDownload"), attack_name("Benign", "-")
    ('DDoS', 'C&C-FileDownload', 'Benign')
    """
    words = [word for word in (*label.split(), *detail.split()) if word not in ZEEK_UNSET]
    if len(words) > 1 and words[0].lower() == "malicious":
        return "-".join(words[1:])
    return " ".join(word for word in label.split() if word not in ZEEK_UNSET)


def lacking(missing: Sequence[str], whose: str) -> Fault:
    listed = ", ".join(missing[:12]) + (f" and {len(missing) - 12} more" if len(missing) > 12 else "")
    return Fault("missing_features", f"{whose} lacks {listed}. Is it for another pipeline?")


def _number(value: object) -> float:
    if isinstance(value, str):
        if (text := value.strip().lower()) in NO_NUMBER:
            return math.nan
        if HEXADECIMAL.fullmatch(text):
            return float(int(text, 16))
    if isinstance(value, bool) or not isinstance(value, int | float | str) or (type(value) is str and "_" in value):
        raise ValueError
    number = float(value)
    return number if math.isfinite(number) else math.nan


def _count(value: object) -> float:
    return _number(value.replace(",", "") if isinstance(value, str) and THOUSANDS.fullmatch(value) else value)


def _seconds(value: object) -> float:
    for pattern in DURATIONS if isinstance(value, str) else ():
        if parts := pattern.fullmatch(str(value).strip()):
            days, hours, minutes, seconds = map(float, parts.groups("0"))
            return _number(round(((days * 24 + hours) * 60 + minutes) * 60 + seconds, 9))
    return _number(value)


def _time(value: object) -> float:
    if not isinstance(value, str) or not (":" in value or value.count("-") == 2):
        return _number(value)
    if "@" in (text := value.strip().removesuffix(" UTC")):
        moment = datetime.strptime(text, KIBANA_TIME)
    else:
        moment = datetime.fromisoformat(text.replace("/", "-"))
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def _date(value: object) -> float:
    try:
        return _time(value)
    except (ValueError, OverflowError):
        return math.nan


def _flag(value: object) -> float:
    if (word := str(value).strip().lower()) in (*NO_NUMBER, "nan"):
        return math.nan
    if word not in FLAGS:
        raise ValueError
    return FLAGS[word]


def _tcp_flags(value: object) -> float:
    """
    >>> [_tcp_flags(value) for value in (18, "18", "...A..S.", ["SYN", "ACK"], "0x12")]
    [18.0, 18.0, 18.0, 18.0, 18.0]
    """
    words = _list(value).upper().split(",") if isinstance(value, str | list) else [""]
    if value != [] and not (set(words) <= set(TCP_FLAGS) or re.fullmatch(r"[.FSRPAUEC]{1,9}", ",".join(words))):
        return _number(value)
    letters = [word[0] for word in words] if words[0] in TCP_FLAGS else list(words[0])
    return float(sum(1 << bit for bit, name in enumerate(TCP_FLAGS) if name[0] in letters))


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError
    return value


def _name(value: object) -> str:
    if type(value) is float and value.is_integer() and abs(value) < 2**53:
        value = int(value)
    return str(value) if type(value) is int else _text(value)


def _list(value: object) -> str:
    """
    >>> _list(["quic", "ssl"]), _list("['quic', 'ssl']"), _list("quic, ssl")
    ('quic,ssl', 'quic,ssl', 'quic,ssl')
    """
    text = ",".join(map(_text, value)) if isinstance(value, list) else _name(value)
    if text.startswith("[") and text.endswith("]"):
        return ",".join(re.findall(r"""[^\s,'"]+""", text[1:-1]))
    return text.replace(", ", ",")


def _hex(value: object) -> str:
    if not re.fullmatch(r"-|[0-9a-fA-F]{0,4}", text := _text(value)):
        raise ValueError
    return text.strip("-")


def _shown(value: object) -> str:
    if isinstance(value, dict | list):
        return "an object" if isinstance(value, dict) else "a list"
    return f"{value!r:.60}"


A_NUMBER = 'a number. Write 1234.5 for a value, and nothing or "-" for an unset one'
READERS: dict[Kind, tuple[Callable[[object], float | str], str]] = {
    "number": (_number, A_NUMBER),
    "count": (_count, A_NUMBER),
    "seconds": (_seconds, A_NUMBER),
    "time": (_time, "a time. Write epoch time or ISO 8601"),
    "date": (_date, "a time"),
    "flag": (_flag, "T or F"),
    "tcp_flags": (_tcp_flags, 'TCP flags, such as 18 or "...A..S."'),
    "text": (_text, "text. Put it in quotes"),
    "name": (_name, "text or a whole number"),
    "id": (_name, "text or a whole number"),
    "label": (_name, "text or a whole number"),
    "list": (_list, "text or a list of texts"),
    "hex": (_hex, 'hexadecimal text, such as "1b"'),
}
