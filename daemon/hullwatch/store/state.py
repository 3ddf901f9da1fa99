"""The state folder.

format        the layout's version
state.db      labels, their records, decisions, rules, the baseline, and the history of models
models/       a file for each model
recent/       recent connections, and incidents; traffic refills it
history/      every connection, as Parquet by site and day
"""

import fcntl
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

import msgspec

from hullwatch.config.pipeline import Pipeline
from hullwatch.config.sections import HistorySettings
from hullwatch.errors import HullwatchError
from hullwatch.store.damage import explain_damage, explaining_damage
from hullwatch.store.database import Database, write_whole
from hullwatch.store.incidents.case_store import CaseStore
from hullwatch.store.incidents.decisions import DecisionStore
from hullwatch.store.incidents.incident_store import IncidentStore
from hullwatch.store.incidents.notifications import NotificationStore
from hullwatch.store.labels.label_log import LabelLog
from hullwatch.store.labels.outbox import Outbox
from hullwatch.store.labels.queue_store import QueueStore
from hullwatch.store.models.model_store import ModelStore
from hullwatch.store.models.sample_store import SampleStore
from hullwatch.store.site_names import SiteNames

if TYPE_CHECKING:
    from hullwatch.store.connections.recent import RecentConnections
    from hullwatch.store.history.history import History

FORMAT = 3
UPGRADED = "upgraded.from.format.1"
"""The name in the stored settings until the folder has been opened with its pipeline."""


def default_home() -> Path:
    """Holds a state folder for each pipeline."""
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state") / "hullwatch"


class State:
    def __init__(self, path: Path, pipeline: Pipeline | None = None, *, create: bool = False) -> None:
        """Open a state folder and, given a pipeline, check that the two belong together."""
        self.path, self._history = path, pipeline.history if pipeline else HistorySettings()
        found = self._format(create)
        with explaining_damage(path, upgraded=found == FORMAT), ExitStack() as self._open:
            self.db = self._database(path / "state.db", durable=True)
            if found < FORMAT:
                self._upgrade()
            self.db.execute("CREATE TABLE IF NOT EXISTS settings (pipeline BLOB NOT NULL)")
            self.labels, self.models = LabelLog(self.db), ModelStore(path / "models", self.db)
            self.sample, self.decisions, self.outbox = SampleStore(self.db), DecisionStore(self.db), Outbox(self.db)
            if pipeline:
                self._adopt(pipeline)
            self._open = self._open.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object = None, error: BaseException | None = None, traceback: object = None) -> None:
        self._open.close()
        explain_damage(self.path, error)

    def lock(self) -> None:
        """Become the one process that trains and stores connections here. The lock ends with the process."""
        file = self._open.enter_context((self.path / "format").open())
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise HullwatchError(
                f"{self.path}: in use by another `hullwatch run` or `train`. Stop it, or choose another --state."
            ) from None

    def settings(self) -> Pipeline:
        """As much of the pipeline that last trained here as training needs."""
        return msgspec.json.decode(self.db.value("SELECT pipeline FROM settings"), type=Pipeline)

    def remember_settings(self, pipeline: Pipeline) -> None:
        """The other sections may hold secrets."""
        kept = {
            name: getattr(pipeline, name) for name in ("classes", "train", "fusion", "novelty", "baseline", "store")
        }
        stored = msgspec.json.encode(Pipeline(pipeline.name, pipeline.sensors, **kept))
        self.db.execute("REPLACE INTO settings (rowid, pipeline) VALUES (1, ?)", (stored,))

    @cached_property
    def recent_db(self) -> Database:
        (self.path / "recent").mkdir(mode=0o700, exist_ok=True)
        return self._database(self.path / "recent" / "recent.db", durable=False)

    @cached_property
    def recent(self) -> "RecentConnections":
        from hullwatch.store.connections.recent import RecentConnections

        return RecentConnections(self.recent_db, self.path / "recent", self.incidents)

    @cached_property
    def history(self) -> "History":
        from hullwatch.store.history.history import History  # Most commands need no PyArrow.

        return History(self.recent_db, self.path / "history", self._history)

    @cached_property
    def incidents(self) -> IncidentStore:
        return IncidentStore(self.recent_db, self.db)

    @cached_property
    def cases(self) -> CaseStore:
        return CaseStore(self.recent_db, self.incidents)

    @cached_property
    def sites(self) -> SiteNames:
        return SiteNames(self.db)

    @cached_property
    def notifications(self) -> NotificationStore:
        return self.incidents.notifications

    @cached_property
    def queue(self) -> QueueStore:
        return QueueStore(self.recent_db)

    def _database(self, path: Path, *, durable: bool) -> Database:
        if not path.exists():
            path.touch(mode=0o600)
        db = Database(path, durable=durable)
        self._open.callback(db.close)
        return db

    def _format(self, create: bool) -> int:
        stamp = self.path / "format"
        if not stamp.exists():
            if not create:
                raise HullwatchError(
                    f"{self.path}: no state here yet. `hullwatch run`, `train` or `hunt --state` creates it."
                )
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            (self.path / "models").mkdir(mode=0o700, exist_ok=True)
            write_whole(stamp, f"{FORMAT}\n".encode())
        if (found := stamp.read_text(errors="replace").strip()) not in map(str, range(1, FORMAT + 1)):
            raise HullwatchError(
                f"{self.path}: its format is {found[:20]!r}, and this Hullwatch reads {FORMAT}. Upgrade Hullwatch."
            )
        return int(found)

    def _upgrade(self) -> None:
        """The format is read again under the lock, since another process may have been first."""
        from hullwatch.store import migrations

        with self._upgrading():
            for old in range(self._format(create=False), FORMAT):
                migrations.STEPS[old](self.db, self.recent_db, self.path / "models")
                with (self.path / "format").open("r+") as stamp:  # In place, because it carries the lock.
                    stamp.write(f"{old + 1}\n")

    def _adopt(self, pipeline: Pipeline) -> None:
        if not self.db.value("SELECT count(*) FROM settings"):
            self.remember_settings(pipeline)
        if not pipeline.extends((stored := self.settings()).sensors):
            raise HullwatchError(
                f"{self.path}: its labels and models have other sensors or features than {pipeline.name}."
                " Choose another --state; `hullwatch labels export` carries labels over."
            )
        if stored.numbers == pipeline.numbers and stored.name != UPGRADED:
            return
        from hullwatch.store import migrations

        if stored.numbers != pipeline.numbers:
            with self._upgrading():
                migrations.add_numbers(self.db, self.recent_db, stored, pipeline)
                self.remember_settings(msgspec.structs.replace(stored, sensors=pipeline.sensors))
        if stored.name == UPGRADED:
            migrations.correct_label_words(self.labels, pipeline)
            self.remember_settings(pipeline)

    @contextmanager
    def _upgrading(self) -> Iterator[None]:
        """Upgrades take turns, and none runs under a daemon that still writes the old layout."""
        with ExitStack() as stack:
            stack.callback(os.close, folder := os.open(self.path, os.O_RDONLY))
            fcntl.flock(folder, fcntl.LOCK_EX)
            try:
                fcntl.flock(stack.enter_context((self.path / "format").open()), fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise HullwatchError(
                    f"{self.path}: it needs an upgrade, and a daemon is using it. Stop that daemon first."
                ) from None
            yield
