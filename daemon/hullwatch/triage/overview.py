"""Whether the daemon runs, reads and keeps up, and what waits for it or for an analyst."""

import time
from dataclasses import dataclass
from typing import Self

from hullwatch.store.daemon_status import DaemonStatus, InputStatus, Role, SiteStatus, read_status
from hullwatch.store.labels.label_groups import withdrawn_at
from hullwatch.store.state import State
from hullwatch.text import counted, duration

BEHIND_RECORDS = 10_000
SILENT_SECONDS = 600
SENDING_SECONDS = 5
AHEAD_SECONDS, BEHIND_SECONDS = 300, 2700
"""Beyond these a site's clock is off. A sensor may hold a record back for half an hour, but never writes one early."""


@dataclass(frozen=True)
class Overview:
    daemon: DaemonStatus | None
    """The one that runs on the state folder, or that last did."""
    model: int | None
    """The current one, which the daemon may not serve yet."""
    learned_until: float
    """Its training began after this time, so it reflects every change to the labels from before."""
    outdated: bool
    """Whether the current model has learned labels that were withdrawn or renamed since."""
    waiting: int
    quarantined: int
    webhook_fault: str | None
    unsent: list[float]
    """When each change was made that has yet to be copied to Kafka."""

    @classmethod
    def of(cls, state: State) -> Self:
        current, labels = state.models.current(), state.labels
        # A scorer's folder holds no models. It gets them from its trainer.
        served = daemon.model if (daemon := read_status(state.path)) and not daemon.role.trains else None
        return cls(
            daemon,
            served or (current.number if current else None),
            state.models.version(line[1]).created if len(line := state.models.lineage(2)) > 1 else 0.0,
            current is not None and withdrawn_at(labels) > current.revision,
            labels.waiting(),
            labels.quarantined(),
            state.notifications.fault(),
            state.outbox.unsent(),
        )

    @property
    def started(self) -> float:
        return self.daemon.started if self.daemon else 0.0

    @property
    def updated(self) -> float:
        return self.daemon.updated if self.daemon else 0.0

    @property
    def scorers(self) -> list[DaemonStatus]:
        """The processes that run and read records: the daemon itself, and those that report to it."""
        found = (self.daemon, *self.daemon.scorers) if self.daemon and self.daemon.running else ()
        return [each for each in found if each.running and each.role is not Role.TRAINER]

    @property
    def inputs(self) -> list[InputStatus]:
        return [each for scorer in self.scorers for each in scorer.inputs]

    @property
    def sites(self) -> list[SiteStatus]:
        return [each for scorer in self.scorers for each in scorer.sites]

    @property
    def time_faults(self) -> list[str]:
        """While a backlog is read, old records say nothing of a clock."""
        found, is_live = list[str](), not any(each.lag for each in self.inputs)
        for site in self.sites:
            if (offset := site.clock_offset) > AHEAD_SECONDS:
                found.append(f"The clock of site {site.name} is {duration(offset)} ahead.")
            elif is_live and offset < -BEHIND_SECONDS:
                found.append(f"The clock of site {site.name} is {duration(-offset)} behind, or its records are so old.")
            found += [f"Site {site.name}: {sentence}" for sentence in site.faults.sentences()]
        return found

    @property
    def _is_learning(self) -> bool:
        """A daemon that reads records for its first baseline is not ready, but it works."""
        daemon = self.daemon
        return bool(daemon and daemon.learning and daemon.problem == daemon.trouble and self._has_read)

    @property
    def _has_read(self) -> bool:
        return any(each.records or each.events for each in self.inputs)

    @property
    def outage(self) -> str | None:
        """Why it is not working, or None if it is."""
        if self.daemon is None:
            return "No daemon is running on this state folder."
        if self._is_learning:
            return None
        if problem := self.daemon.problem:
            return f"The daemon is {'not ready: ' * (problem == self.daemon.trouble)}{problem}."
        if not self.scorers:
            return "The trainer runs, but no scorer does."
        problem = next((scorer.problem for scorer in self.scorers if scorer.problem), None)
        return problem and f"A scorer is not ready: {problem}."

    @property
    def concern(self) -> str | None:
        """What is amiss although it works."""
        if (lag := sum(each.lag for each in self.inputs)) > BEHIND_RECORDS:
            return f"The daemon runs, and is {lag:,} records behind."
        for origin in dict.fromkeys(each.origin for each in self.inputs):
            last = max(each.last_record or self.started for each in self.inputs if each.origin == origin)
            if (silence := time.time() - last) > SILENT_SECONDS:
                return f"The daemon runs, but nothing has come from {origin} for {duration(silence)}."
        if self.webhook_fault:
            return f"The daemon runs, but its webhook fails: {self.webhook_fault}."
        return f"The daemon runs. {self._unsent_words}" if self._unsent_words else None

    @property
    def other_faults(self) -> list[str]:
        """Those that the headline has no room for."""
        webhook = self.webhook_fault and f"webhook fails: {self.webhook_fault}."
        found = [f"The {webhook}"] if webhook and webhook not in self.headline else []
        return found + self.time_faults + [words for words in [self._unsent_words] if words not in self.headline]

    @property
    def _unsent_words(self) -> str:
        if not self.unsent or time.time() - self.unsent[0] < SENDING_SECONDS:
            return ""
        return f"Kept here, and not yet copied to Kafka: {counted(len(self.unsent), 'change')}."

    @property
    def headline(self) -> str:
        calm = "The daemon runs, reads and keeps up." if self._has_read else "The daemon runs, and waits for records."
        if self.daemon and self._is_learning:
            calm = f"The daemon runs, and is {self.daemon.trouble}."
        return self.outage or self.concern or calm

    @property
    def in_service(self) -> bool:
        """Whether every scorer serves the current model."""
        return bool(self.scorers) and all(scorer.model == self.model for scorer in self.scorers)

    def serves(self, model: int) -> bool:
        """Whether every scorer serves this model or a later one."""
        return bool(self.scorers) and all((scorer.model or 0) >= model for scorer in self.scorers)

    @property
    def model_words(self) -> str:
        if self.model is None:
            return "No model yet."
        words = f"Model {self.model} serves." if self.in_service else f"Model {self.model} is pending: not in service."
        work = [f"learn {counted(self.waiting, 'label')}"] * (self.waiting > 0)
        work += ["follow withdrawn labels or edited classes"] * self.outdated
        return f"{words} A retrain is pending, to {' and to '.join(work)}." if work else words
