"""Find a pipeline's file, lay the environment and `--set` over it, and validate the result."""

import os
import re
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.resources import files
from pathlib import Path
from typing import Any

import msgspec
from msgspec.inspect import DictType, StrType, StructType, Type, UnionType, type_info

from hullwatch.config.pipeline import Pipeline
from hullwatch.errors import HullwatchError

ENVIRONMENT_PREFIX = "HULLWATCH__"


def built_in() -> list[str]:
    names = (entry.name for entry in files("hullwatch.pipelines").iterdir())
    return sorted(name.removesuffix(".toml") for name in names if name.endswith(".toml"))


def load_pipeline(reference: str, overrides: Iterable[str] = ()) -> Pipeline:
    """Load a built-in pipeline by name, or a TOML file by path. Each override is `KEY=VALUE`."""
    settings = _read(reference)
    for override in (*_from_environment(), *overrides):
        _override(settings, override)
    try:
        return msgspec.convert(settings, Pipeline)
    except msgspec.ValidationError as error:
        cause, _, place = str(error).partition(" - at `$.")
        where = f", setting {place.rstrip('`')}" if place else ""
        raise HullwatchError(f"{reference}{where}: {cause}. docs/settings.md lists the settings.") from None


def _read(reference: str) -> dict[str, Any]:
    file = files("hullwatch.pipelines") / f"{reference}.toml" if reference in built_in() else Path(reference)
    try:
        settings = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        raise HullwatchError(f"{reference}: no such file or built-in pipeline ({', '.join(built_in())}).") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise HullwatchError(f"{reference}: not valid TOML: {error}.") from None
    if (parent := settings.pop("extends", None)) is None:
        return {"name": re.sub(r"[^\w.-]+", "-", Path(reference).stem, flags=re.ASCII)} | settings
    if parent not in built_in():
        raise HullwatchError(f"{reference}: extends must name a built-in pipeline ({', '.join(built_in())}).")
    return _merged(_read(parent), settings)


def _merged(under: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    tables = (key for key in over if isinstance(over[key], dict) and isinstance(under.get(key), dict))
    return under | over | {key: _merged(under[key], over[key]) for key in tables}


def _from_environment() -> Iterator[str]:
    """`HULLWATCH__RETRAIN__MIN_LABELS=5` is `retrain.min_labels=5`."""
    for name, value in sorted(os.environ.items()):
        if name.startswith(ENVIRONMENT_PREFIX):
            key = name.removeprefix(ENVIRONMENT_PREFIX).lower().replace("__", ".")
            yield f"{'train.C' if key == 'train.c' else key}={value}"


def _override(settings: dict[str, Any], override: str) -> None:
    key, equals, text = override.partition("=")
    if not equals:
        raise HullwatchError(f"--set {override}: expected KEY=VALUE, such as retrain.every=30.")
    *tables, name = key.strip().split(".")
    for table in tables:
        settings = settings.setdefault(table, {})
        if not isinstance(settings, dict):
            raise HullwatchError(f"--set {key}: {table} is a value, not a table of settings.")
    settings[name] = text.strip()
    with suppress(tomllib.TOMLDecodeError):
        value = tomllib.loads(f"value = {text}")["value"]
        if isinstance(value, str | list | dict) or not _takes_text(type_info(Pipeline), [*tables, name]):
            settings[name] = value


def _takes_text(kind: Type, path: list[str]) -> bool:
    """Whether a bare `2027` or `true` is text for this setting, as it is for a group's or a user's name."""
    if isinstance(kind, UnionType):
        return any(_takes_text(each, path) for each in kind.types)
    if path and isinstance(kind, StructType):
        return any(field.encode_name == path[0] and _takes_text(field.type, path[1:]) for field in kind.fields)
    if path and isinstance(kind, DictType):
        return _takes_text(kind.value_type, path[1:])
    return isinstance(kind, StrType)
