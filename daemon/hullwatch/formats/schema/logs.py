"""The kinds of record that a format reads, and the rule that finds one among a record's or a table's names."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache
from typing import Any

from hullwatch.formats.schema.fields import Field, locate, plain

CACHED_NAMES = 8192
"""The most characters in a record's names for which their meaning is remembered."""
MAX_PATHS = 16
"""The most places in one record where a log is looked for."""


@dataclass(frozen=True, eq=False)
class Log:
    """One kind of record, such as Zeek's conn log or Suricata's dns events."""

    name: str
    """What a user calls several of them, such as "dns records"."""
    fields: tuple[Field, ...]
    marks: tuple[str, ...] = ()
    """Fields that tell this log from others with the same required ones. A record has at least one."""
    tag: tuple[str, str] | None = None
    """A field that says what kind a record is, if it is set, and this log's value of it."""
    cells: Mapping[str, str] = field(default_factory=dict)
    """Patterns that tell this log's delimited rows from others that are as wide."""
    source_field: str = ""
    """A field for the log's own name. Where it is unset, the header or the envelope's path gives it."""
    ahead: float = 0
    """Seconds by which its records are read before their time, since those of another log refer to them."""

    @cached_property
    def required(self) -> list[Field]:
        return [field for field in self.fields if field.required]

    @cached_property
    def by_name(self) -> dict[str, Field]:
        return {field.name: field for field in self.fields}

    def is_tagged(self, columns: Mapping[str, Any]) -> Any:
        """The rows that do not say that they are of another kind."""
        return self.tag is None or ~(tags := columns[self.tag[0]]).known | tags.equals(self.tag[1])

    def missing(self, names: Sequence[str]) -> list[str]:
        found = {field.name for field in locate(self.fields, names)}
        missing = [field.name for field in self.required if field.name not in found]
        return missing + list(self.marks[:1] if found.isdisjoint(self.marks) else ())


@dataclass(frozen=True, eq=False)
class Match:
    log: Log
    path: str
    """The start that the names of all its fields share, such as "_source"."""
    places: dict[Field, list[int]]


def find_logs(logs: Sequence[Log], names: Sequence[str]) -> Sequence[Match]:
    """Every log whose fields are among the dotted names, at the top or under some path.

    >>> log = Log("pairs", (Field("a.b", "text", required=True), Field("c", "text", required=True)))
    >>> [match.path for match in find_logs([log], ["host", "hit._source.a.b", "hit._source.c", "x.a_b"])]
    ['hit._source']
    """
    return (_remembered if sum(map(len, names)) <= CACHED_NAMES else _find)(tuple(logs), tuple(names))


def _find(logs: tuple[Log, ...], names: tuple[str, ...]) -> Sequence[Match]:
    ends = [(name[:dot], plain(name[dot:])) for name in names for dot in range(len(name)) if name[dot] == "."]
    spelled = cache(lambda path: set(map(plain, under(path, names))))
    matches = []
    for log in logs:
        paths = [path for path, end in ends if end in log.required[0].spellings]
        for path in dict.fromkeys(["", *paths[:MAX_PATHS]]):
            is_possible = all(field.spellings & spelled(path) for field in log.required)
            if is_possible and not log.missing(inner := under(path, names)):
                matches.append(Match(log, path, locate(log.fields, inner)))
    return matches


_remembered = lru_cache(maxsize=512)(_find)


def under(path: str, names: Sequence[str]) -> Sequence[str]:
    """The names without the path. One that lies elsewhere becomes empty."""
    return [name[len(path) + 1 :] if name.startswith(f"{path}.") else "" for name in names] if path else names
