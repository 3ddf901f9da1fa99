"""The lists that analysts work through. A list holds still while it is read, however fast the traffic changes."""

from collections.abc import Sequence
from secrets import token_hex
from threading import Lock

from hullwatch.console.cases import Case

REMEMBERED = 200


class Worklists:
    def __init__(self) -> None:
        self._lists: dict[str, Sequence[Case]] = {}
        self._lock = Lock()

    def hold(self, cases: Sequence[Case]) -> str:
        """Returns a name for the list. The one that has gone unread the longest makes room."""
        with self._lock:
            self._lists[name := token_hex(6)] = cases
            if len(self._lists) > REMEMBERED:
                del self._lists[next(iter(self._lists))]
        return name

    def held(self, name: str) -> Sequence[Case]:
        """Empty if the list is forgotten, as after a restart."""
        with self._lock:
            if cases := self._lists.pop(name, ()):
                self._lists[name] = cases
        return cases
