"""How soon a real daemon serves a decision, with 10,000 stored."""

import os
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from msgspec.structs import replace

from benchmarks.papers.results import table, timed
from hullwatch.config.pipeline import NORMAL
from hullwatch.incidents.learned import snapshot_of
from hullwatch.learning.fit_ranking import fit_ranking
from hullwatch.store.incidents.decisions import Decision
from hullwatch.store.state import State
from tests import planting
from tests.campus import CONTROLLER, INFECTED, RARE_REFRESHES, ZEEK, Campus, furnish
from tests.planting import DAY, HOUR
from tests.rig import Daemon

STORED, HABITS, ATTACK_SHARE = 10_000, 1000, 0.05


def store_decisions(campus: Campus) -> None:
    """Varied copies of one snapshot, with no rules or labels. A few habits have most of them."""
    random, seen = np.random.default_rng(0), snapshot_of(campus.incident(INFECTED))
    with campus.state.db.transaction():
        for number in range(STORED):
            id_, habit = f"stored{number}", int(HABITS ** random.random())
            shares = f"certificate:{habit}", f"domain:habit{habit}.example"
            varied = {"period": (30 + habit) * random.lognormal(0, 0.1), "sent": round(random.lognormal(7, 0.3))}
            snapshot = replace(seen, incident=id_, shares=shares, indicators=(f"name:{id_}.example",), **varied)
            label = "implant" if random.random() < ATTACK_SHARE else NORMAL
            made = {"id": id_, "step": id_, "subject": id_, "summary": "", "labelled": 0, "time": time.time()}
            campus.state.decisions.add(Decision(label=label, snapshot=snapshot, **made), [])


def service() -> None:
    with TemporaryDirectory() as folder, State(furnish(Path(folder) / "state"), ZEEK) as state:
        campus, rows, log = Campus(state), [], Path(folder) / "conn.log"
        when = {"start": DAY, "length": 9 * HOUR}
        for n in (1, 2, 4, 6):
            campus.feed(
                planting.beacon(
                    f"10.1.0.{n}", f"192.0.2.{n}", 100, 0.2, domain=f"s{n}.agent.example", name=f"h{n}", seed=n, **when
                )
            )
        first, second, *others = (campus.incident(f"10.1.0.{n}") for n in (1, 2, 4, 6))
        store_decisions(campus)
        campus.decide([first], NORMAL)
        campus.retrain()
        log.touch()

        def is_lowered() -> bool:
            return any(campus.review.incident(each.id).lowered for each in others)

        def served() -> int:
            return max(int(each.labels["version"]) for each in daemon.samples() if each.name == "hullwatch_model_info")

        def serves_indicator() -> bool:
            version = served()
            return version > before and f"address:{CONTROLLER}" in state.models.load(ZEEK, version).ranking.controllers

        def busy() -> float:
            """The CPU seconds of the daemon and its workers."""
            stats = (Path(f"/proc/{pid}/stat").read_text().split() for pid in (daemon.process.pid, *daemon.children()))
            return sum(int(each[13]) + int(each[14]) for each in stats) / os.sysconf("SC_CLK_TCK")

        def measure(what: str, act, shows):
            start, used, done = time.monotonic(), busy(), act()
            daemon.until(shows)
            rows.append([what, f"{time.monotonic() - start:.1f}", f"{busy() - used:.1f}"])
            return done

        with Daemon("zeek", state.path, "--follow", log, f"--set={RARE_REFRESHES}") as daemon:
            daemon.ready()
            for _ in range(2):
                (made,) = measure(
                    "A dismissal lowers a stored incident", lambda: campus.decide([second], NORMAL), is_lowered
                )
                measure(
                    "Its undo raises it again", lambda id_=made.id: campus.review.undo([id_]), lambda: not is_lowered()
                )
            before = served()
            measure(
                "A confirmation's indicators are served",
                lambda: campus.decide([campus.incident(INFECTED)], "implant"),
                serves_indicator,
            )
        _, seconds = timed(lambda: fit_ranking(state.decisions.examples()))
        rows.append(["Reading all decisions and fitting them anew", "", f"{seconds:.1f}"])
    table(f"With {STORED:,} decisions stored", ["", "Seconds", "CPU seconds"], rows)
