"""What happens in the demo. Every figure is counted from the daemon's verdicts."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from hullwatch.config.pipeline import NORMAL
from hullwatch.data.label import Label
from hullwatch.demo.simulator import COMPROMISED, Simulator
from hullwatch.demo.site import Site
from hullwatch.errors import HullwatchError
from hullwatch.text import counted

ATTACK = "exfiltration"
SHARE = 0.04
LABELS = 25
JUDGED = 100
"""The last act lasts for at least so many attacks, so that its percentage means something."""
RATE = 400
"""Connections a second, which is ten times the pace of the simulated clock."""
TICK = 0.1
PATIENCE = 180


@dataclass
class Act:
    title: str
    attacks: int = 0
    caught: int = 0
    normal: int = 0
    false_alarms: int = 0
    note: str = ""


@dataclass
class Story:
    site: Site
    seconds: float
    acts: list[Act] = field(default_factory=list)
    alerts: deque[dict[str, Any]] = field(default_factory=lambda: deque(maxlen=3))
    model: int = 0
    _simulator: Simulator = field(default_factory=lambda: Simulator(implant=True))
    _awaited: dict[str, tuple[Act, str]] = field(default_factory=dict)
    _examples: list[str] = field(default_factory=list)

    def play(self) -> Iterator[None]:
        """Yields whenever there is something new to show."""
        attack, length = {ATTACK: SHARE}, self.seconds / 4
        act = self._begin("Hunt through last night's log")
        act.note = f"{counted(len(self.site.found), 'case')}, with no model"

        act = self._begin("Learn what is normal, from no labels")
        self._send(self.site.pipeline.baseline.connections, {})
        yield from self._until(lambda: not self._awaited)
        act.note = f"model {self.model}"

        self._begin("A new attack begins: slow uploads")
        yield from self._traffic(attack, length, lambda: len(self._examples) >= LABELS)
        yield from self._until(lambda: not self._awaited)

        act, began = self._begin(f"An analyst labels {LABELS} of them"), time.monotonic()
        labelled = self._examples[-LABELS:]
        self.site.label([Label(id_, ATTACK, source="simulated analyst") for id_ in labelled])
        yield from self._traffic(attack, length / 2, lambda: self._learned(labelled))
        act.note = f"model {self.site.state.models.current_number()} after {self._trained(began):.0f} s"
        yield from self._until(lambda: not self._awaited)

        last = self._begin("The retrained model watches")
        yield from self._traffic(attack, length, lambda: last.attacks >= JUDGED)
        yield from self._until(lambda: not self._awaited)

    def encore(self) -> Iterator[None]:
        """Slow traffic without end, with attacks that nobody has labelled, for the console."""
        self._begin("More attacks, for you to label")
        while True:
            for name in ("scan", "brute_force", "beacon", "flood"):
                yield from self._traffic({name: SHARE, ATTACK: SHARE / 4}, 10, lambda: True, RATE // 10)

    def _begin(self, title: str) -> Act:
        self.acts.append(Act(title))
        return self.acts[-1]

    def _learned(self, ids: list[str]) -> bool:
        """A retrain may begin before the newest connections have met their labels. The next one has them all."""
        current = self.site.state.models.current()
        if self.site.state.labels.quarantined():
            raise HullwatchError(f"The gate refused the demo's labels. {self.site.state.models.history()[0].reason}")
        if current is None or self.model != current.number:
            return False
        return [label.status for label in self.site.state.labels.listed(ids=ids)] == ["learned"] * len(ids)

    def _trained(self, since: float) -> float:
        current = self.site.state.models.current()
        return time.monotonic() - since - (time.time() - current.created if current else 0)

    def _traffic(
        self, attacks: dict[str, float], seconds: float, done: Callable[[], bool], rate: int = RATE
    ) -> Iterator[None]:
        end = time.monotonic() + seconds
        for _ in self._until(lambda: time.monotonic() >= end and done(), seconds):
            self._send(round(rate * TICK), attacks)
            yield

    def _send(self, count: int, attacks: dict[str, float]) -> None:
        lines, ids, truths = self._simulator.take(count, attacks)
        self._awaited.update((id_, (self.acts[-1], truth)) for id_, truth in zip(ids, truths, strict=True))
        self.site.send(lines)

    def _until(self, done: Callable[[], bool], seconds: float = 0) -> Iterator[None]:
        deadline = time.monotonic() + seconds + PATIENCE
        while not done():
            if time.monotonic() > deadline:
                raise HullwatchError(f"The demo waited {PATIENCE} s in vain at: {self.acts[-1].title}.")
            yield
            time.sleep(TICK)
            for verdict in self.site.verdicts():
                self._count(verdict)

    def _count(self, verdict: dict[str, Any]) -> None:
        id_, alert, self.model = (
            verdict["event"]["id"],
            verdict["event"]["kind"] == "alert",
            verdict["hullwatch"]["model"],
        )
        if id_ not in self._awaited:
            return
        act, truth = self._awaited.pop(id_)
        if truth == COMPROMISED:  # Its incident began in the first act.
            act = self.acts[0]
            act.attacks, act.caught = act.attacks + 1, act.caught + alert
            return
        if alert:
            self.alerts.append(verdict)
        if truth == NORMAL:
            act.normal += 1
            act.false_alarms += alert
        else:
            act.attacks += 1
            act.caught += alert
            self._examples = [*self._examples[-LABELS:], id_]
