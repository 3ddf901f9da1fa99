"""The daemon's loop. Which parts it has depends on its role."""

import logging
from dataclasses import dataclass
from threading import Event

from hullwatch.service.control_consumer import ControlConsumer
from hullwatch.service.forwarding import Forwarder
from hullwatch.service.health import Health
from hullwatch.service.label_matcher import LabelMatcher
from hullwatch.service.pace import Every
from hullwatch.service.scorer import Scorer
from hullwatch.service.serving import Serving
from hullwatch.service.trainer import Trainer
from hullwatch.service.tuning import Sweeper
from hullwatch.store.label_log import MAX_UNMATCHED
from hullwatch.transport.interfaces import Sink

POLL_SECONDS = 0.3
CHORE_SECONDS = 0.1
CHECKPOINT_SECONDS = 1.0
MOST_IN_FLIGHT = 50_000
LAST_CHANCES = 5

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Daemon:
    serving: Serving
    archive: LabelMatcher
    sink: Sink
    health: Health
    scorer: Scorer | None
    trainer: Trainer | None
    link: ControlConsumer | None
    forwarder: Forwarder | None

    def run(self, stopping: Event) -> None:
        chores, checkpoints, busy = Every(CHORE_SECONDS), Every(CHECKPOINT_SECONDS), False
        sweeper = Sweeper()
        while not stopping.is_set():
            sweeper.step()
            scorer = None if self.link and self.link.starting else self.scorer
            if scorer:
                scorer.step(0.01 if busy else POLL_SECONDS)
            if busy or not scorer or chores.due():
                busy = self._chores(0 if scorer or busy else POLL_SECONDS)
                self._report(self._trouble())
            if checkpoints.due() or self.sink.backlog() > MOST_IN_FLIGHT:
                self._checkpoint(stopping)
        self.health.beat("stopping")
        if self.scorer:
            self.scorer.finish(at_once=True)
        self._checkpoint(stopping)

    def _chores(self, timeout: float) -> bool:
        """All but scoring. Returns whether more may be waiting."""
        busy = False
        if self.link:
            self.link.tail.pause("labels", self._labels_run_ahead(self.link))
            busy = self.link.step(timeout)
        busy |= self.archive.step()
        if self.trainer:
            self.trainer.step()
        return busy

    def _checkpoint(self, stopping: Event) -> None:
        """This order is what makes a crash at any point harmless.

        1. Verdicts are delivered, so a connection that is remembered has had its verdict.
        2. Connections are remembered, so a label can find every connection that will not be read again.
        3. Offsets are committed.
        """
        if not self._delivered(stopping):
            return
        if self.forwarder:
            self.forwarder.checkpoint()
        if self.scorer:
            self.scorer.remember()
            if self._delivered(stopping):  # Remembering forwards alerts to a trainer elsewhere.
                self.scorer.commit()

    def _delivered(self, stopping: Event) -> bool:
        """While the broker is away this waits, so that lag grows in Kafka and memory does not."""
        chances = LAST_CHANCES
        while not self.sink.delivered(1.0):
            self._report("Kafka does not acknowledge verdicts")
            if (chances := chances - stopping.is_set()) == 0:
                log.warning("Stopping with verdicts undelivered. Their records will be read again.")
                return False
        return True

    def _labels_run_ahead(self, link: ControlConsumer) -> bool:
        """In a backlog, labels must not get so far ahead of their records that they are given up."""
        return (
            self.scorer is not None
            and len(self.archive.unmatched) > MAX_UNMATCHED // 2
            and any(self.scorer.intake.source.lag.values())
            and link.labels_until > self.scorer.read_until + 1
        )

    def _trouble(self) -> str | None:
        if self.scorer is None:
            return self.link.tail.trouble() if self.link else None
        if self.serving.model is None:
            return (self.trainer and self.trainer.learning()) or "waiting for the trainer's first model"
        return self.scorer.intake.source.trouble()

    def _report(self, trouble: str | None) -> None:
        before = self.health.unready()
        if trouble != before and "Kafka" in (trouble or ""):
            log.warning("%s. Waiting for it.", trouble)
        elif before and not trouble:
            log.info("Ready.")
        self.health.beat(trouble)
