"""The files that `network.threat_lists` names, read again when they change."""

import logging
from ipaddress import ip_network
from pathlib import Path
from threading import Thread

from hullwatch.config.network import NetworkSettings
from hullwatch.data.threat_lists import Indicator, ThreatLists
from hullwatch.engine import Engine
from hullwatch.errors import HullwatchError
from hullwatch.profiles.home import PRIVATE, PRIVATE_V6
from hullwatch.text import counted

MOST_SHOWN = 10
RESERVED = ("0.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16", "224.0.0.0/3", "::/127", "fe80::/10", "ff00::/8")
"""Lists that are made for a firewall's edge hold these and the private ranges, which every home host uses."""
LOCAL_NAMES = ("localhost.localdomain",)

log = logging.getLogger(__name__)


class ThreatListFiles:
    def __init__(self, network: NetworkSettings) -> None:
        self._paths = [Path(path).expanduser() for path in network.threat_lists]
        own = (*network.home, *PRIVATE, *PRIVATE_V6, *RESERVED)
        self._own = [Indicator(each, ip_network(each, strict=False)).span() for each in own]
        self._stamps: dict[Path, object] = {}
        self._ignored: dict[Path, set[str]] = {}
        try:
            self._indicators = {path: self._read(path) for path in self._paths if self._has_changed(path)}
        except HullwatchError as error:
            raise HullwatchError(f"{error} Mend it, or network.threat_lists.") from None
        self._lists, self._reader = self._joined(), Thread()

    def refresh(self, engine: Engine, wait: float | None = None) -> None:
        """Give the engine the lists as they are now. If reading takes longer than `wait`, a later call does."""
        if not self._reader.is_alive() and (changed := list(filter(self._has_changed, self._paths))):
            self._reader = Thread(target=self._read_again, args=(changed,), name="threat lists", daemon=True)
            self._reader.start()
            self._reader.join(wait)
        engine.lists = self._lists

    def _read_again(self, paths: list[Path]) -> None:
        """One that cannot be used stays as it was."""
        for path in paths:
            try:
                self._indicators[path] = self._read(path)
            except HullwatchError as error:
                log.warning("%s Its last entries stay in use.", error)
        self._lists = self._joined()

    def _joined(self) -> ThreatLists:
        return ThreatLists((path.name, indicators) for path, indicators in self._indicators.items())

    def _has_changed(self, path: Path) -> bool:
        stamp: object
        try:
            stamp = (status := path.stat()).st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
        except OSError as error:
            stamp = error.strerror
        last, self._stamps[path] = self._stamps.get(path), stamp
        return stamp != last

    def _read(self, path: Path) -> list[Indicator]:
        from hullwatch.formats.threat_feeds import read_feed  # It imports PyArrow, and most have no lists.

        try:
            indicators, faults = read_feed(path.read_text("utf-8-sig", errors="replace"))
        except OSError as error:
            raise HullwatchError(f"{path}: {str(error.strerror).lower()}.") from None
        ignored = {each.text: None for each in indicators if self._is_own(each)}
        if not (usable := [each for each in indicators if each.text not in ignored]):
            cause = f" Its {faults[0]}" if faults else ""
            cause = " All are in the home network, or private, multicast or reserved." if ignored else cause
            raise HullwatchError(f"{path}: it holds no usable address, network, name or URL.{cause}")
        for fault in faults[:MOST_SHOWN]:
            log.warning("%s, %s", path.name, fault)
        if (more := len(faults) - MOST_SHOWN) > 0:
            log.warning("%s: %s cannot be read.", path.name, counted(more, "more line"))
        if ignored.keys() - self._ignored.get(path, set()):
            shown = ", ".join(list(ignored)[:MOST_SHOWN]) + ", and more" * (len(ignored) > MOST_SHOWN)
            log.warning(
                "%s: ignoring what covers home, private, multicast or reserved addresses: %s.", path.name, shown
            )
        self._ignored[path] = set(ignored)
        return usable

    def _is_own(self, indicator: Indicator) -> bool:
        if indicator.network is None:
            return indicator.text in LOCAL_NAMES
        first, bits = indicator.span()
        return any((first ^ own) >> (bits if bits > own_bits else own_bits) == 0 for own, own_bits in self._own)
