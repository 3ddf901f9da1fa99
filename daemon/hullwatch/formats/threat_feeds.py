"""Threat lists as they are published: one indicator a line, hosts files, CSV, JSON and JSON Lines."""

import csv
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from ipaddress import ip_address, ip_network, summarize_address_range
from typing import Any, NamedTuple

import msgspec

from hullwatch.data.domains import has_public_suffix
from hullwatch.data.threat_lists import Indicator
from hullwatch.formats.schema.fields import plain
from hullwatch.text import printable

NAME = re.compile(r"(?:[a-z0-9_][a-z0-9_-]{0,62}\.)+[a-z][a-z0-9-]{1,62}")
DEFANGED = re.compile(r"[\[({](\.|dot|:|://)[\])}]")
URL_HOST = re.compile(r"(?:[a-z][a-z0-9+.-]{0,20}://(?:[^/?#@]*@)?)?(\[[^\]]*\]|[^/?#:|]*)(?:[:|]\d{1,5})?([/?#].*)?")
NOT_ON_THE_WIRE = re.compile(r"[0-9a-fA-F]{32,128}|[^@/\s]+@[^@/\s]+")
"""Feeds mix in the hashes of files, and mail addresses."""
COMMENT = re.compile(r'("[^"]*")|\s[#;].*')
ONE_WORD = re.compile(r"[\w./:-]+")
QUOTED = re.compile(r'"[^"]*"')
HOSTS_LINE = re.compile(r"(?:0\.0\.0\.0|127\.0\.0\.1|255\.255\.255\.255|::1?|f[ef]\w\w::\S+)\s+(?=\w)")
BLOCK_LINE = re.compile(r"([\d.]{7,15})\s+[\d.]{7,15}\s+(\d\d?)\s")
"""DShield's: the first address, the last one, and the prefix length."""
INDICATOR_COLUMN = re.compile(
    r"(?:dst|dest|destination|c2|remote)?"
    r"(?:ioc|indicator|value|ip(?:v[46])?|addr|address|cidr|network|subnet|domain|fqdn|host|url)(?:value|address|name)?s?"
)
COLUMN_NAME = re.compile(r"[A-Za-z_][\w ()/-]{0,60}")
SAMPLE_ROWS = 2000


class Row(NamedTuple):
    line: int
    cells: dict[str | int, list[str]]
    """By the column's name, or else its place."""


def read_feed(text: str) -> tuple[list[Indicator], list[str]]:
    """The indicators, and what is wrong with the lines that should hold one.

    >>> found, faults = read_feed('1,"hxxp://a[.]example/x",https://ref.example/1\\n2,192.0.2.7:80,\\n3,192.0.2.300,')
    >>> [each.text for each in found], faults
    (['a.example', '192.0.2.7:80'], ["line 3: '192.0.2.300' is not an address, a network, a name or a URL."])
    """
    rows = list(_rows(text))
    columns, found, faults = _indicator_columns(rows), [], []
    for line, cells in rows:
        values = [value for column in columns for value in cells.get(column, ()) if value]
        found += (indicators := [each for value in values for each in indicators_in(value)])
        if not indicators and (values := values or cells.get("", [])) and not NOT_ON_THE_WIRE.fullmatch(values[0]):
            faults.append(f"line {line}: '{printable(values[0][:80])}' is not an address, a network, a name or a URL.")
    return found, faults


def indicators_in(cell: str) -> list[Indicator]:
    """Of its first word. Only a range of addresses gives several."""
    if NAME.fullmatch(cell):
        return [Indicator(cell)]
    word = (cell.replace(" - ", "-").split(maxsplit=1) or [""])[0].strip("\"'").lower()
    word = DEFANGED.sub(lambda found: found[1].replace("dot", "."), word)
    with suppress(ValueError):
        return [Indicator(word, ip_network(word, strict=False))]
    with suppress(ValueError, TypeError):
        first, last = map(ip_address, word.split("-"))
        return [Indicator(word, network) for network in summarize_address_range(first, last)]
    if not (url := URL_HOST.fullmatch(word.removeprefix("||").partition("^")[0])):
        return []
    host, path = url[1].strip("[]"), url[2] or ""
    with suppress(ValueError):
        if "://" in word or not path[1:].isdigit():  # That would be a network with a wrong length.
            return [Indicator(host if path or "://" in word else word, ip_network(ip_address(host)))]
    with suppress(UnicodeError):
        if NAME.fullmatch(name := host.removeprefix("*").strip(".").encode("idna").decode()):
            return [Indicator(name, covers_below="://" not in word and not path.startswith("/"))]
    return []


def _rows(text: str) -> Iterator[Row]:
    with suppress(msgspec.DecodeError, RecursionError):
        if text.lstrip().startswith(("[", "{")):
            yield from list(_json_rows(msgspec.json.decode(text), 1))
            return
    header: list[str] = []
    has_rows = is_table = False
    for number, line in enumerate(map(str.strip, text.splitlines()), start=1):
        if line.startswith("{"):
            try:
                yield from list(_json_rows(msgspec.json.decode(line.rstrip(",")), number))
            except (msgspec.DecodeError, RecursionError):
                yield Row(number, {"": [line]})
        elif (is_comment := line.startswith(("#", ";", "!", "//"))) and has_rows:
            continue
        elif hosts := HOSTS_LINE.match(line):
            yield Row(number, {0: [name for name in COMMENT.sub("", line[hosts.end() :]).split() if "." in name]})
        elif any(cells := _cells(line.removeprefix("#fields\t").lstrip("#;! ") if is_comment else line)):
            if not has_rows and _is_header(cells, is_comment):
                header, is_table = list(map(plain, cells)), not is_comment
            elif not is_comment:
                is_table |= len(header) == len(cells)  # Or else the comment was no header.
                names: Sequence[str | int] = header if is_table else range(len(cells))
                yield Row(number, {name: [cell] for name, cell in zip(names, cells, strict=False)})
                has_rows = has_rows or any(map(indicators_in, cells))


def _cells(line: str) -> list[str]:
    if ONE_WORD.fullmatch(line):
        return [line]
    if block := BLOCK_LINE.match(line):
        return [f"{block[1]}/{block[2]}"]
    line = COMMENT.sub(r"\1", line)
    bare = QUOTED.sub("", line).removeprefix("||")
    delimiter = max("\t,;|", key=bare.count) if re.search("[\t,;|]", bare) else " "
    with suppress(csv.Error):
        return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]
    return [line]


def _is_header(cells: Sequence[str], is_comment: bool) -> bool:
    """Feeds often put it in their last comment."""
    names_an_indicator = any(INDICATOR_COLUMN.fullmatch(plain(cell)) for cell in cells)
    return all(map(COLUMN_NAME.fullmatch, filter(None, cells))) and (
        names_an_indicator or (not is_comment and len(cells) > 2)
    )


def _json_rows(value: Any, line: int, key: str = "") -> Iterator[Row]:
    """Each object is a row, at any depth, and so is each text in a list."""
    if isinstance(value, dict):
        yield Row(line, {plain(name): [each] for name, each in value.items() if isinstance(each, str)})
        for name, each in value.items():
            if not isinstance(each, str):
                yield from _json_rows(each, line, plain(name))
    elif isinstance(value, list):
        for each in value:
            yield from _json_rows(each, line, key)
    elif isinstance(value, str):
        yield Row(line, {key or 0: [value]})


def _indicator_columns(rows: Sequence[Row]) -> list[str | int]:
    """Other columns hold links to reports, the names of files and families such as `win.emotet`, which must not match.

    So they are those named for an indicator, or else the first that has nearly as many different ones as any.
    """
    distinct: dict[str | int, set[Indicator]] = defaultdict(set)
    for _, cells in rows[:: len(rows) // SAMPLE_ROWS + 1]:
        for column, values in cells.items():
            distinct[column].update(each for value in values for each in indicators_in(value))
    names = dict.fromkeys(column for row in rows for column in row.cells if isinstance(column, str))
    named: list[str | int] = [name for name in names if INDICATOR_COLUMN.fullmatch(name)]
    for kind in (int,) if any(distinct[name] for name in named) else (int, str):
        counts = {
            column: sum(1 if each.network or has_public_suffix(each.text) else 0.1 for each in found)
            for column, found in distinct.items()
            if isinstance(column, kind)
        }
        named += [column for column, count in counts.items() if 2 * count > max(counts.values())][:1]
    return list(dict.fromkeys(named)) or [0]
