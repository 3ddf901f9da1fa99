"""The daemon's loop, and its checkpoint. Which parts it has depends on its role."""

import logging
import time
from contextlib import closing, suppress
from dataclasses import dataclass, field
from threading import Event
from typing import TYPE_CHECKING

from hullwatch.errors import HullwatchError, explained
from hullwatch.pace import Every
from hullwatch.service.control_consumer import ControlConsumer
from hullwatch.service.forwarding import Forwarder
from hullwatch.service.health import Health, Trouble
from hullwatch.service.labels.label_matcher import LabelMatcher
from hullwatch.service.scoring.scorer import Scorer
from hullwatch.service.scoring.serving import Serving
from hullwatch.service.tuning import Sweeper
from hullwatch.store.daemon_status import DaemonStatus, Role, StatusWriter
from hullwatch.store.damage import explaining_damage
from hullwatch.store.labels.label_log import MAX_UNMATCHED
from hullwatch.store.state import State
from hullwatch.transport.interfaces import Sink
from hullwatch.transport.kafka.group import TrainerLock
from hullwatch.transport.kafka.model_topic import ModelPublisher
from hullwatch.transport.kafka.watch import TopicWatch

if TYPE_CHECKING:
    from hullwatch.service.training.trainer import Trainer

POLL_SECONDS = 0.3
CHORE_SECONDS = 0.1
CHECKPOINT_SECONDS = (1.0, 5.0)
CHECKPOINT_PAUSES = 5
"""The pause after a checkpoint is so many times what it took, within those bounds. Many open incidents make it slow."""
MAX_JOURNAL_PAGES = 16_000
"""Until it has so many, the journal is left for the history's thread to copy into the database."""
STATUS_SECONDS = 1.0
MOST_IN_FLIGHT = 50_000
STOP_SECONDS = 5
"""How long a daemon that is told to stop waits for a sink that takes nothing."""

log = logging.getLogger(__name__)


class UndeliveredError(Exception):
    """The daemon must stop before its sink has delivered everything."""


@dataclass(frozen=True)
class KafkaParts:
    """What a daemon has on Kafka, and not on followed files."""

    watch: TopicWatch
    control: ControlConsumer
    forwarder: Forwarder | None = None
    models: ModelPublisher | None = None
    trainer_lock: TrainerLock | None = None


@dataclass
class Daemon:
    role: Role
    state: State
    serving: Serving
    matcher: LabelMatcher
    sink: Sink
    health: Health
    scorer: Scorer | None
    trainer: "Trainer | None"
    kafka: KafkaParts | None = None
    _started: float = field(default_factory=time.time, init=False)
    _status_due: Every = field(default_factory=lambda: Every(STATUS_SECONDS), init=False)
    _checkpoint_due: Every = field(default_factory=lambda: Every(CHECKPOINT_SECONDS[0]), init=False)
    _status: StatusWriter = field(init=False)

    def run(self, stopping: Event) -> None:
        with closing(StatusWriter(self.state.path)) as self._status:
            try:
                with explained(self.state.path), explaining_damage(self.state.path):
                    self._loop(stopping)
            except UndeliveredError:
                log.warning("Stopping with verdicts undelivered. Their records will be read again.")
            except HullwatchError as error:
                with suppress(OSError):  # The error may be that the disk is full.
                    self._write_status(str(error))
                raise
            self._write_status(None)

    def _loop(self, stopping: Event) -> None:
        chores, sweeper, busy, refreshing = Every(CHORE_SECONDS), Sweeper(), False, False
        self.state.recent_db.execute(f"PRAGMA wal_autocheckpoint = {MAX_JOURNAL_PAGES}")
        self._report(Trouble("starting"))
        while not stopping.is_set():
            sweeper.step()
            scorer = None if self.kafka and self.kafka.control.starting else self.scorer
            if scorer:
                scorer.step(0.01 if busy else POLL_SECONDS)
            if self.trainer and self.trainer.refreshing and not refreshing:
                self.trainer.start_job()  # It trains during the checkpoint, and can serve only after it.
                self._checkpoint(stopping)  # A restart must not give the new model what the old one has scored.
            if busy or refreshing or not scorer or chores.due():
                busy = self._chores(0 if scorer or busy else POLL_SECONDS)
                self._report(self._trouble())
            refreshing = self.trainer is not None and self.trainer.refreshing
            if self._checkpoint_due.due() or self.sink.backlog() > MOST_IN_FLIGHT:
                self._checkpoint(stopping)
        self.health.beat(Trouble("stopping"))
        self._checkpoint(stopping)

    def _chores(self, timeout: float) -> bool:
        """All but scoring. Returns whether more may be waiting."""
        busy = False
        if kafka := self.kafka:
            kafka.control.tail.pause("labels", self._labels_run_ahead(kafka.control))
            busy = kafka.control.step(timeout)
            if kafka.trainer_lock and kafka.models:
                kafka.trainer_lock.check()
                kafka.models.step()
        busy |= self.matcher.step()
        if self.trainer:
            self.trainer.step()
        return busy

    def _checkpoint(self, stopping: Event) -> None:
        """This order makes every record take effect exactly once, wherever a crash comes.

        1. Verdicts and incidents are delivered. After a crash they may be published again, but never not at all.
        2. One transaction stores the connections, profiles, incidents, traffic sample and input positions.
        3. The positions are committed to the consumer group, for a scorer that takes over and for lag monitors.
        """
        began = time.monotonic()
        if self.scorer:
            self.scorer.flush()
        if self.kafka and self.kafka.forwarder and not self.kafka.watch.trouble():
            self.kafka.forwarder.report(self._current_status(self.health.unready(), running=not stopping.is_set()))
        self._await_delivery(stopping)
        if self.kafka and self.kafka.forwarder:
            self.kafka.forwarder.checkpoint()
        with self.state.recent_db.transaction():
            if self.scorer:
                self.scorer.save()
            if self.trainer:
                self.trainer.save()
            self._await_delivery(stopping)  # Saving forwards alerts to a trainer elsewhere.
        if self.scorer:
            self.scorer.commit()
        least, most = CHECKPOINT_SECONDS
        self._checkpoint_due.postpone(min(max(CHECKPOINT_PAUSES * (time.monotonic() - began), least), most))

    def _await_delivery(self, stopping: Event) -> None:
        """While the sink takes nothing this waits, so that lag grows at the source and memory does not."""
        backlog, stalled_seconds, stopping_seconds = self.sink.backlog(), 0, 0
        while not self.sink.delivered(1.0):
            before, backlog = backlog, self.sink.backlog()
            stalled_seconds = stalled_seconds + 1 if backlog == before else 0
            stopping_seconds += stopping.is_set()
            if min(stalled_seconds, stopping_seconds) >= STOP_SECONDS:
                raise UndeliveredError
            self._report(Trouble(self.sink.stall, is_fault=True) if stalled_seconds > 1 else self._trouble())

    def _labels_run_ahead(self, control: ControlConsumer) -> bool:
        """In a backlog, labels must not get so far ahead of their records that they are given up."""
        return (
            self.scorer is not None
            and len(self.matcher.unmatched) > MAX_UNMATCHED // 2
            and self.scorer.inputs.state.lags
            and control.labels_until > self.scorer.read_until + 1
        )

    def _trouble(self) -> Trouble | None:
        if fault := (self.kafka and self.kafka.watch.trouble()) or (self.scorer and self.scorer.inputs.trouble()):
            return Trouble(fault, is_fault=True)
        if self.scorer is None:
            return None
        if self.serving.model is None and not self.scorer.inputs.has_only_other_logs():
            return Trouble((self.trainer and self.trainer.learning()) or "waiting for the trainer's first model")
        waiting = self.scorer.inputs.state.trouble or self.scorer.inputs.first_read()
        return Trouble(waiting) if waiting else None

    def _report(self, trouble: Trouble | None) -> None:
        self.health.beat(trouble)
        if self._status_due.due():
            if self.scorer:
                self.scorer.inputs.measure()
            self._write_status(trouble.text if trouble else None)

    def _write_status(self, trouble: str | None) -> None:
        self._status.write(self._current_status(trouble))

    def _current_status(self, trouble: str | None, *, running: bool = True) -> DaemonStatus:
        kafka, model = self.kafka, self.serving.model
        brokers, scorers = (kafka.watch.cluster.brokers, kafka.control.scorers.running()) if kafka else (None, ())
        inputs, version = self.scorer.inputs.status() if self.scorer else (), model.version if model else None
        learning = bool(trouble and self.trainer and trouble == self.trainer.learning())
        times, sites = (self._started, time.time()), self.scorer.clocks.status() if self.scorer else ()
        return DaemonStatus(self.role, brokers, *times, inputs, version, trouble, running, scorers, learning, sites)
