"""The files that a log has been rotated into, as Zeek, zeekctl and logrotate name them, and the logs in a folder."""

import re
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from hullwatch.errors import HullwatchError
from hullwatch.formats.events import zeek_logs

COMPRESSED = (".gz", ".bz2", ".xz", ".zst")
DATED_FOLDER = re.compile(r"\d{4}-\d\d-\d\d")
STAMP = r"\.\d[\d._:T-]*|[-_]+(?=(?:\D?\d){6})\d[\d._:T-]*"
"""A number or a time. After a dash it must be a time, or `sensor-2.log` would pass for a rotation of `sensor.log`."""
FOLDER_LOGS = {"zeek": ("conn", *zeek_logs.FILES), "suricata": ("eve",)}
"""The log of connections comes first."""


@dataclass(frozen=True)
class RotatedFile:
    path: Path
    stamp: str
    """The digits that its name and its folder add to the log's name."""

    @property
    def is_dated(self) -> bool:
        """A dated name lasts. A numbered one shifts at each rotation."""
        return len(self.stamp) > 4


def is_compressed(path: Path) -> bool:
    return path.suffix in COMPRESSED


def rotated_files(live: Path) -> list[RotatedFile]:
    """Oldest first: by the times in their names, or else by their numbers, or else by when they were last written."""
    stem, suffix, compression = re.escape(live.stem), re.escape(live.suffix), "|".join(map(re.escape, COMPRESSED))
    name = re.compile(rf"{stem}({STAMP})?{suffix}({STAMP})?(?:{compression})?")
    root = live.parent.parent if live.parent.name == "current" else live.parent
    found = [
        RotatedFile(path, _digits(folder, "".join(match.groups(""))))
        for folder in (live.parent, *(each for each in _entries(root) if DATED_FOLDER.fullmatch(each.name)))
        for path in _entries(folder)
        if (match := name.fullmatch(path.name)) and path != live
    ]
    if all(each.is_dated for each in found):
        return sorted(found, key=lambda each: (each.stamp, is_compressed(each.path), each.path))
    if all(each.stamp and not each.is_dated for each in found):
        return sorted(found, key=lambda each: (-int(each.stamp), is_compressed(each.path)))
    return sorted(found, key=lambda each: modified(each.path))


def modified(path: Path) -> float:
    try:
        return path.stat().st_mtime
    except FileNotFoundError:
        return 0.0


def logs_in(folder: Path, format: str) -> list[Path]:
    """Where a sensor writes its live logs, whether or not they exist yet. The log of connections comes first.

    There are none while nothing in the folder shows how the sensor names them.
    """
    if format not in FOLDER_LOGS:
        raise HullwatchError(f"{folder}: only Zeek's and Suricata's folders can be followed. Name the files.")
    is_zeekctls = any(each.name == "current" or DATED_FOLDER.fullmatch(each.name) for each in _entries(folder))
    places = [folder / "current", folder] if is_zeekctls else [folder]
    forms = [(place, form) for place in places for form in ("{}.log", "{}.json", "json_streaming_{}.log")]
    layouts = [[place / form.format(name) for name in FOLDER_LOGS[format]] for place, form in forms]
    found = chain(
        (logs for logs in layouts if logs[0].is_file()),
        (logs for logs in layouts if rotated_files(logs[0])),
        (logs for logs in layouts if any(map(Path.is_file, logs))),
        (logs for logs in layouts if (logs[0].parent / "loaded_scripts.log").exists()),
    )
    return next(found, [])


def _entries(folder: Path) -> list[Path]:
    with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
        return list(folder.iterdir())
    return []


def _digits(folder: Path, stamp: str) -> str:
    """A time as YYYYMMDDhhmmss. zeekctl puts the date in the folder's name, and older Zeeks write two-digit years."""
    if DATED_FOLDER.fullmatch(folder.name) and not DATED_FOLDER.search(stamp):
        stamp = folder.name + stamp
    return re.sub(r"\D", "", re.sub(r"^\D(?=\d\d-\d\d-\d\d_)", "20", stamp))[:14]
