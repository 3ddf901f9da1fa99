"""Write a commented pipeline for a labelled table."""

from collections.abc import Iterable, Iterator, Sequence

import msgspec

from hullwatch.config.pipeline import MAX_CLASSES, normalize_label
from hullwatch.errors import HullwatchError
from hullwatch.formats.files.sources import name_of
from hullwatch.formats.schema.fields import plain
from hullwatch.formats.tables.column_sample import SampledColumn, sample_columns

LABEL_NAMES = {"label", "labels", "class", "target", "outcome", "verdict", "y"}
LABEL_WORDS = {"label", "labels", "attack", "malicious", "anomaly", "category"}
"""Anywhere in a column's name, these say that it tells of the label."""
HARMLESS = (
    {"normal", "benign", "benigntraffic", "legitimate", "legit", "clean", "good", "ok", "none", "false", "no"},
    {"0", "0_0"},
    {"-1"},
)
"""The first of these groups that a column has."""


def draft_pipeline(path: str, label: str | None = None) -> str:
    """The pipeline as TOML. `label` names the label's column, where the guess would be wrong."""
    name = name_of(path := str(path))
    columns, has_header = sample_columns(path)
    target = _label_column(columns, label, name)
    features, left_out = _choose(columns, target)
    if not features:
        raise HullwatchError(f"{name}: no column but the label can be a feature. Give a table of measurements.")
    lines = ["# A pipeline written by `hullwatch init`. Check its guesses; docs/settings.md lists all settings.", ""]
    lines += ["[records]", f"label = {_quoted(target.name)}"]
    if not has_header:
        lines += ["# The file has no header, so these name its columns.", _array("columns", (c.name for c in columns))]
    lines += ["", *(f"# Left out: {_quoted(column.name)}, because {reason}." for column, reason in left_out)]
    lines += ["# One sensor sees every feature. Split it in several, and each gets SVMs of its own.", "[sensors.flow]"]
    lines += [_array("numbers", (column.name for column in features if column.is_numeric))]
    lines += [_array("categories", (column.name for column in features if not column.is_numeric))]
    return "\n".join([*lines, "", *_classes(target), ""])


def _label_column(columns: Sequence[SampledColumn], wanted: str | None, name: str) -> SampledColumn:
    """Of the columns named like a label, or else of the last two, the one that holds the most telling values."""
    if wanted:
        candidates = [column for column in columns if plain(column.name) == plain(wanted)]
    else:
        candidates = list(filter(_is_named_as_label, columns)) or [column for column in columns[:-3:-1] if column.words]
    if not (filled := [column for column in candidates if column.values]):
        raise HullwatchError(f"{name}: no column holds labels. Add one, and name it {wanted or 'label'!r}.")
    chosen = max(filled, key=_telling)
    if len(set(map(normalize_label, chosen.values))) > MAX_CLASSES:
        cause = f"{chosen.name!r} has more values than the limit of {MAX_CLASSES} classes"
        raise HullwatchError(f"{name}: {cause}. Merge some, or name the right column 'label'.")
    return chosen


def _is_named_as_label(column: SampledColumn) -> bool:
    return plain(column.name) in LABEL_NAMES or not LABEL_WORDS.isdisjoint(column.words)


def _telling(column: SampledColumn) -> tuple[bool, bool, bool, int]:
    """Attacks' names say more than "attack or not", and that says more than any other column."""
    count, is_named = len(column.values), _is_named_as_label(column)
    has_words = not column.is_numeric and bool(_harmless(column))
    return has_words, plain(column.name) in LABEL_NAMES, count <= MAX_CLASSES, count if is_named else 0


def _choose(
    columns: Sequence[SampledColumn], target: SampledColumn
) -> tuple[list[SampledColumn], list[tuple[SampledColumn, str]]]:
    features, left_out, seen = [], [], {plain(target.name)}
    after = [column for column in columns[columns.index(target) + 1 :] if column.words]
    afterthoughts = after if len(after) <= 2 and len(columns) > 20 else []
    beside = columns[max(columns.index(target) - 2, 0) : columns.index(target) + 3]
    for column in (column for column in columns if column is not target):
        if column.words and plain(column.name) in seen:
            reason = "another column has its name"
        elif (
            _is_named_as_label(column) or column in afterthoughts or (column in beside and _gives_away(column, target))
        ):
            reason = "it may give the label away"
        else:
            reason = column.unfit()
        seen.add(plain(column.name))
        if reason:
            left_out.append((column, reason))
        else:
            features.append(column)
    return features, left_out


def _gives_away(column: SampledColumn, target: SampledColumn) -> bool:
    """Whether it is a second label, with one value for all the harmless rows and for no other."""
    harmless = set(_harmless(target))
    pairs = {(cell, label in harmless) for cell, label in zip(column.cells, target.cells, strict=True) if label}
    normal, attacks = ({cell for cell, is_harmless in pairs if is_harmless == wanted} for wanted in (True, False))
    is_like_label = len(column.cells) >= 10 and (not column.is_numeric or len(column.values) <= 2)
    return is_like_label and len(normal) == 1 and bool(attacks) and normal.isdisjoint(attacks)


def _harmless(column: SampledColumn) -> list[str]:
    found = ([value for value in column.values if normalize_label(value) in names] for names in HARMLESS)
    return next(filter(None, found), [])


def _classes(target: SampledColumn) -> Iterator[str]:
    harmless = _harmless(target)
    yield "# Each class lists the labels that belong to it. A label that is not listed is a class of its own."
    yield "[classes]"
    if not harmless:
        yield "# No label looks harmless. Put the ones that are here, or every connection is an alert."
    yield _array("normal", harmless)
    attacks: dict[str, list[str]] = {}
    for value in sorted(target.values.keys() - harmless)[:MAX_CLASSES]:
        attacks.setdefault(normalize_label(value), []).append(value)
    yield from (_array(_key(name), labels) for name, labels in attacks.items() if name)


def _key(name: str) -> str:
    return name if name.replace("_", "").isalnum() and name.isascii() else _quoted(name)


def _quoted(text: str) -> str:
    """A JSON string is a TOML string, but for the delete character."""
    return msgspec.json.encode(text).decode().replace("\x7f", "\\u007f")


def _array(key: str, values: Iterable[str]) -> str:
    items = [_quoted(value) for value in values]
    if len(line := f"{key} = [{', '.join(items)}]") <= 120:
        return line
    return "\n".join([f"{key} = [", *(f"    {item}," for item in items), "]"])
