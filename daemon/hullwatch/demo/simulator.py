"""A seeded office network that writes Zeek conn records, with attacks on request. Its traffic is made up."""

import heapq
import math
from dataclasses import dataclass
from random import Random
from typing import Any

import msgspec

from hullwatch.config.pipeline import NORMAL
from hullwatch.demo.scenes import (
    ATTACK_SCENES,
    IMPLANT,
    IMPLANT_JITTER,
    IMPLANT_SECONDS,
    INTRUDER_STEPS,
    NORMAL_SCENES,
    Scene,
)

ATTACKS = tuple(ATTACK_SCENES)
COMPROMISED = "implant"
FIRST_SECOND = 1_767_603_600.0
"""A Monday morning."""
RATE = 40.0
"""Connections for each simulated second."""
SEGMENT = 1400
TCP_OVERHEAD, UDP_OVERHEAD = 52, 28
SILENT = {"S0": 0, "REJ": 1}
"""The states of a connection that carried nothing, with the packets that came back."""


@dataclass(frozen=True, order=True)
class Timer:
    due: float
    source: str
    destination: str


class Simulator:
    def __init__(
        self,
        seed: int = 0,
        *,
        start: float = FIRST_SECOND,
        rate: float = RATE,
        implant: bool = False,
        intruder: bool = False,
    ) -> None:
        """With `implant`, one desk is compromised from the start, and calls its controller. An `intruder` uses it."""
        self._random, self._now, self._rate = Random(seed), start, rate
        self._call_due = start if implant else math.inf
        self._steps = [(start + delay, scene) for delay, scene in INTRUDER_STEPS if intruder]
        self._timers: dict[Scene, list[Timer]] = {}

    def take(self, count: int, attacks: dict[str, float] | None = None) -> tuple[list[bytes], list[str], list[str]]:
        """The next records as JSON, their uids and their true labels. Each attack makes up its share of them."""
        attacks = attacks or {}
        calm = max(0.0, 1 - sum(attacks.values())) / sum(NORMAL_SCENES.values())
        choices = [(NORMAL, scene) for scene in NORMAL_SCENES] + [(name, ATTACK_SCENES[name]) for name in attacks]
        weights = [calm * weight for weight in NORMAL_SCENES.values()] + list(attacks.values())
        records, labels = [], []
        for label, scene in self._random.choices(choices, weights, k=count):
            if self._steps and self._now >= self._steps[0][0]:
                records.append(self._record(self._steps.pop(0)[1]))
                labels.append(COMPROMISED)
                continue
            calls = self._now >= self._call_due
            records.append(self._call() if calls else self._record(scene))
            labels.append(COMPROMISED if calls else label)
        return list(map(msgspec.json.encode, records)), [record["uid"] for record in records], labels

    def _call(self) -> dict[str, Any]:
        record = self._record(IMPLANT) | {"ts": round(self._call_due, 6)}
        self._call_due += IMPLANT_SECONDS * self._random.uniform(1 - IMPLANT_JITTER, 1 + IMPLANT_JITTER)
        return record

    def _record(self, scene: Scene) -> dict[str, Any]:
        random = self._random
        self._now += random.expovariate(self._rate)
        state, history = random.choice(scene.endings)
        duration = self._around(*scene.seconds)
        sent, received = (
            (0, 0) if state in SILENT else (int(self._around(*scene.sent)), int(self._around(*scene.received)))
        )
        start, source, destination = self._now - duration, self._pick(scene.sources), self._pick(scene.destinations)
        if scene.period:
            timer = self._next_timer(scene, Timer(self._now, source, destination))
            start, source, destination = timer.due, timer.source, timer.destination
        is_tcp = scene.proto == "tcp"
        up, down = math.ceil(sent / SEGMENT), math.ceil(received / SEGMENT)
        if state in SILENT:
            up, down = 1, SILENT[state]
        elif is_tcp:
            up, down = up + down // 2 + random.randint(4, 7), down + up // 2 + random.randint(3, 6)
        overhead = TCP_OVERHEAD if is_tcp else UDP_OVERHEAD
        record = {
            "ts": round(start, 6),
            "uid": f"C{random.getrandbits(68):017x}",
            "id.orig_h": source,
            "id.orig_p": 8 if scene.proto == "icmp" else 32768 + random.getrandbits(14),
            "id.resp_h": destination,
            "id.resp_p": random.choice(scene.ports),
            "proto": scene.proto,
            "conn_state": state,
            "local_orig": source.startswith("10."),
            "local_resp": destination.startswith("10."),
            "missed_bytes": 0,
            "history": history,
            "orig_pkts": up,
            "orig_ip_bytes": sent + up * overhead,
            "resp_pkts": down,
            "resp_ip_bytes": received + down * overhead,
        }
        if state not in SILENT:
            record |= {"duration": round(duration, 6), "orig_bytes": sent, "resp_bytes": received}
            record |= {"service": scene.service} if scene.service else {}
        return record

    def _next_timer(self, scene: Scene, fresh: Timer) -> Timer:
        """The host that is next due to call, or a fresh one if none is. A host that is long overdue has gone."""
        timers = self._timers.setdefault(scene, [])
        while timers and timers[0].due < self._now - scene.period:
            heapq.heappop(timers)
        timer = heapq.heappop(timers) if timers and timers[0].due < self._now + scene.period / 2 else fresh
        due = timer.due + scene.period * self._random.uniform(0.97, 1.03)
        heapq.heappush(timers, Timer(due, timer.source, timer.destination))
        return timer

    def _around(self, median: float, spread: float) -> float:
        return median * math.exp(spread * self._random.gauss())

    def _pick(self, hosts: tuple[str, ...]) -> str:
        """The first hosts are the busiest."""
        return hosts[int(len(hosts) * self._random.random() ** 2)]
