"""A trainer, and scorers that come and go, with one place for their history."""

import os
import shutil
import signal
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from pathlib import Path
from random import Random
from secrets import token_hex

from benchmarks.chaos.capture import Capture
from benchmarks.chaos.sites import FileSite, KafkaSite
from tests.rig import Broker, Daemon


def first_model(folder: Path, settings: Sequence[str], capture: Capture) -> Path:
    """A state folder with a model of the capture's first tenth, and nothing else."""
    with closing(FileSite(folder, settings, Random(0), capture)) as site:
        site.write(capture.slices(10)[0])
        site.daemon.start().reaches("verdicts_total", 1, 300)
        site.daemon.stop()
    for name in ("recent", "history"):
        shutil.rmtree(site.daemon.state / name)
    return site.daemon.state


class MovingSite(KafkaSite):
    """`daemon` is the scorer that has the site. One model serves throughout, so every incident can be compared."""

    def __init__(
        self, folder: Path, settings: Sequence[str], random: Random, capture: Capture, broker: Broker, model: Path
    ) -> None:
        super().__init__(folder, [*settings, f"history.location={folder / 'history'}"], random, capture, broker)
        self.history, self._stale = folder / "history", list[Path]()
        self.history.mkdir()
        self._trainer = self._daemon("trainer", shutil.copytree(model, self.state))
        self.stack.enter_context(self._trainer)
        self.daemon = self._daemon("scorer")

    def faults(self) -> dict[Callable[[], None], int]:
        return {
            self.killed_for_good: 8,
            self.stopped_for_good: 2,
            self.replaced_by_a_stale_disk: 3,
            self.frozen_until_replaced: 3,
            self.daemon_killed: 2,
            self.workers_killed: 1,
            self.broker_killed: 1,
        }

    def finish(self) -> None:
        super().finish()
        time.sleep(3)
        self._trainer.stop()

    def killed_for_good(self) -> None:
        self.daemon.kill()
        shutil.rmtree(self.daemon.state, ignore_errors=True)  # Its reading process may take a moment longer.
        self._succeed(self._daemon("scorer"))

    def stopped_for_good(self) -> None:
        self.daemon.stop()
        shutil.rmtree(self.daemon.state)
        self._succeed(self._daemon("scorer"))

    def replaced_by_a_stale_disk(self) -> None:
        """The first time there is none, and this one's becomes one."""
        self.daemon.kill()
        successor = self._daemon("scorer", self._stale.pop() if self._stale else None)
        self._stale.append(self.daemon.state)
        self._succeed(successor)

    def frozen_until_replaced(self) -> None:
        """It wakes up a zombie, once another scorer has gone on, and is stopped when it has noticed."""
        zombie = self.daemon
        pids = zombie.process.pid, *zombie.children()
        _signal(pids, signal.SIGSTOP)
        try:
            self._succeed(self._daemon("scorer"))
            time.sleep(2)
            joins = _joins(zombie)
        finally:
            _signal(pids, signal.SIGCONT)
        zombie.until(lambda: _joins(zombie) > joins, 180)
        time.sleep(3)
        zombie.stop()
        self._stale.append(zombie.state)

    def _succeed(self, scorer: Daemon) -> None:
        if "Traceback" in self.daemon.log():
            raise RuntimeError(self.daemon.log())
        self.daemon = scorer
        self.start()

    def start(self) -> None:
        """Returns once the scorer has the site."""
        self.daemon.log_file.touch()
        before = self.daemon.log().count("Reading ")
        super().start()
        self.daemon.until(lambda: self.daemon.log().count("Reading ") > before, 180)

    def _daemon(self, role: str, state: Path | None = None) -> Daemon:
        state = state or self.folder / f"scorer-{token_hex(3)}"
        return Daemon("zeek", state, "--brokers", self._broker.address, "--role", role, *self.options)


def _joins(scorer: Daemon) -> int:
    return int(scorer.log().count("Reading ") + scorer.log().count("Standing by"))


def _signal(pids: Sequence[int], number: signal.Signals) -> None:
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)
