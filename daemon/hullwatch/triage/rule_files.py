"""Rules as TOML, in the `[[suppress]]` tables that a pipeline takes too."""

import json
import re
import tomllib
from collections.abc import Collection, Iterator, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec

from hullwatch.config.sections import Suppression
from hullwatch.detectors.registry import DETECTORS
from hullwatch.errors import HullwatchError
from hullwatch.incidents.rule import Pattern, Rule, written_rule
from hullwatch.text import LAST_TIME

TABLE = "suppress"


def rule_of(fields: Mapping[str, Any]) -> Rule:
    """From a table's keys. It has no id yet."""
    try:
        return written_rule("", msgspec.convert(fields, Suppression))
    except msgspec.ValidationError as error:
        raise HullwatchError(f"{str(error).replace('`$.', '`')}.") from None


def read_rules(path: Path) -> list[Rule]:
    try:
        text = path.read_text(encoding="utf-8-sig")
        tables = (document := tomllib.loads(text)).pop(TABLE, [])
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise HullwatchError(f"{path}: not valid TOML in UTF-8: {error}. Nothing was imported.") from None
    lines = text.split("\n")
    if document or not isinstance(tables, list):
        line = _line_of(lines, 1, document or [TABLE])
        raise HullwatchError(f"{path}, line {line}: each rule is a [[{TABLE}]] table. Nothing was imported.")
    starts = [n for n, line in enumerate(lines, 1) if re.match(rf"\s*\[\[\s*['\"]?{TABLE}\b", line)]
    rules = []
    for place, table in enumerate(tables):
        try:
            rules.append(rule_of(table))
        except HullwatchError as error:
            start = starts[place] if place < len(starts) else _line_of(lines, 1, [TABLE])
            keys = [key for key in table if _is_bad(key, table[key])] if isinstance(table, dict) else []
            raise HullwatchError(
                f"{path}, line {_line_of(lines, start, keys)}: {error} Nothing was imported."
            ) from None
    return rules


def as_toml(rule: Rule) -> Iterator[str]:
    """A table for each pattern that can be written: not one for a single incident, nor one with no valid name."""
    for pattern in rule.patterns:
        if not pattern.incident and "*" not in pattern.name and _is_valid(fields := _fields(rule, pattern)):
            yield f"[[{TABLE}]]\n" + "".join(f"{key} = {_toml(value)}\n" for key, value in fields.items())


def _fields(rule: Rule, pattern: Pattern) -> dict[str, Any]:
    kinds = [kind for kind in pattern.kinds if kind in DETECTORS]
    fields = {
        "source": pattern.source,
        "device": pattern.device,
        "destination": pattern.destination,
        "name": f"*.{pattern.zone}" if pattern.zone else pattern.name,
        "port": pattern.port,
        "kind": kinds[0] if len(kinds) == 1 else kinds,
        "class": next((name for name in pattern.kinds if name not in DETECTORS), ""),
        "direction": pattern.direction,
        "no_single": list(pattern.no_single),
        "site": rule.site,
        "until": None if rule.until is None else datetime.fromtimestamp(min(rule.until, LAST_TIME), UTC),
        "note": rule.note,
    }
    return {key: value for key, value in fields.items() if value not in (None, "", [])}


def _toml(value: object) -> str:
    if isinstance(value, datetime):
        return value.isoformat()
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _is_valid(fields: Mapping[str, Any]) -> bool:
    try:
        rule_of(fields)
    except HullwatchError:
        return False
    return True


def _is_bad(key: str, value: object) -> bool:
    return not _is_valid({"port": 1, key: value})


def _line_of(lines: list[str], start: int, keys: Collection[str]) -> int:
    """The first from `start` on that sets one of these keys, or else `start`."""
    for number, line in enumerate(lines[start - 1 :], start):
        if re.split(r"[=\].]", line, maxsplit=1)[0].strip(" \t\"'[") in keys:
            return number
    return start
