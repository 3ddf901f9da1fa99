"""The state folder.

format        the layout's version
state.db      labels, their records, and the history of models
models/       a file for each model
recent/       recent connections, incidents and the traffic sample; traffic refills it
"""

import fcntl
import os
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Self

import msgspec

from hullwatch.config.pipeline import Pipeline
from hullwatch.errors import HullwatchError
from hullwatch.store.database import Database, write_whole
from hullwatch.store.incident_store import IncidentStore
from hullwatch.store.label_log import LabelStore
from hullwatch.store.model_store import ModelStore
from hullwatch.store.recent import RecentConnections
from hullwatch.store.review import ReviewStore

FORMAT = 1


def default_home() -> Path:
    """Holds a state folder for each pipeline."""
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state") / "hullwatch"


class State:
    def __init__(self, path: Path, pipeline: Pipeline | None = None, *, create: bool = False) -> None:
        """Open a state folder and, given a pipeline, check that the two belong together."""
        self.path = path
        self._check_format(create)
        with ExitStack() as self._open:
            self.db = self._database(path / "state.db", durable=True)
            self.labels = LabelStore(self.db)
            self.models = ModelStore(path / "models", self.db, self.labels)
            if pipeline:
                self._check_features(pipeline)
            self._open = self._open.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._open.close()

    def lock(self) -> None:
        """Become the one process that trains and stores connections here. The lock ends with the process."""
        file = self._open.enter_context((self.path / "format").open())
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise HullwatchError(
                f"{self.path}: in use by another `hullwatch run` or `train`. Stop it, or choose another --state."
            ) from None

    @cached_property
    def recent_db(self) -> Database:
        (self.path / "recent").mkdir(mode=0o700, exist_ok=True)
        return self._database(self.path / "recent" / "recent.db", durable=False)

    @cached_property
    def recent(self) -> RecentConnections:
        return RecentConnections(self.recent_db, self.path / "recent", self.incidents)

    @cached_property
    def incidents(self) -> IncidentStore:
        return IncidentStore(self.recent_db, self.db)

    @cached_property
    def review(self) -> ReviewStore:
        return ReviewStore(self.recent_db)

    def _database(self, path: Path, *, durable: bool) -> Database:
        if not path.exists():
            path.touch(mode=0o600)
        db = Database(path, durable=durable)
        self._open.callback(db.close)
        return db

    def _check_format(self, create: bool) -> None:
        stamp = self.path / "format"
        if not stamp.exists():
            if not create:
                raise HullwatchError(
                    f"{self.path}: no state here yet. `hullwatch train` or `hullwatch run` creates it."
                )
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            (self.path / "models").mkdir(mode=0o700, exist_ok=True)
            write_whole(stamp, f"{FORMAT}\n".encode())
        elif (found := stamp.read_text(errors="replace").strip()) != str(FORMAT):
            raise HullwatchError(
                f"{self.path}: its format is {found[:20]!r}, and this Hullwatch reads {FORMAT}. Upgrade Hullwatch."
            )

    def _check_features(self, pipeline: Pipeline) -> None:
        layout = [[name, sensor.numbers, sensor.categories] for name, sensor in pipeline.sensors.items()]
        if (stored := self.db.mark("features")) is None:
            self.db.set_mark("features", msgspec.json.encode(layout))
        elif stored != msgspec.json.encode(layout):
            raise HullwatchError(
                f"{self.path}: its labels and models have other sensors or features than {pipeline.name}."
                " Choose another --state; `hullwatch labels export` carries labels over."
            )
