"""The files that `network.threat_lists` names, read again when they change."""

import logging
from collections.abc import Sequence
from pathlib import Path

from hullwatch.data.threat_lists import ThreatLists
from hullwatch.engine import Engine
from hullwatch.errors import HullwatchError

MOST_FAULTS_SHOWN = 10

log = logging.getLogger(__name__)


class ThreatListFiles:
    def __init__(self, paths: Sequence[str]) -> None:
        self._paths = [Path(path).expanduser() for path in paths]
        if missing := [path for path in self._paths if not path.is_file()]:
            raise HullwatchError(f"{missing[0]}: no such file. Mend network.threat_lists.")
        self._lists = ThreatLists()
        self._stamps: dict[Path, object] = {}
        self._texts: dict[Path, str] = {}

    def refresh(self, engine: Engine) -> None:
        """Give the engine the lists as they are now. One that cannot be read stays as it was."""
        if sum(map(self._read, self._paths)):
            self._lists = self._parsed()
        engine.lists = self._lists

    def _parsed(self) -> ThreatLists:
        lists = ThreatLists((path.name, text) for path, text in self._texts.items())
        for fault in lists.faults[:MOST_FAULTS_SHOWN]:
            log.warning("%s", fault)
        if (more := len(lists.faults) - MOST_FAULTS_SHOWN) > 0:
            log.warning("%d more lines of the threat lists cannot be read.", more)
        return lists

    def _read(self, path: Path) -> bool:
        try:
            status = path.stat()
            if self._stamps.get(path) == (stamp := (status.st_ino, status.st_size, status.st_mtime_ns)):
                return False
            self._texts[path], self._stamps[path] = path.read_text("utf-8-sig", errors="replace"), stamp
        except OSError as error:
            if self._stamps.get(path) != error.strerror:
                log.warning("%s: %s. Its last entries stay in use.", path, error.strerror)
            self._stamps[path] = error.strerror
            return False
        return True
