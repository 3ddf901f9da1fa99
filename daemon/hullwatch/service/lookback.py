"""Look through the history for indicators that came after the traffic: new list entries, and confirmed controllers."""

import logging
import sqlite3
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from itertools import chain, compress, groupby
from operator import attrgetter
from threading import Thread, main_thread

import numpy as np
import pyarrow as pa

from hullwatch.config.pipeline import Pipeline
from hullwatch.data.addresses import Addresses
from hullwatch.data.arrays import Bools
from hullwatch.data.domains import registered_domain
from hullwatch.data.flows import Flows
from hullwatch.data.keys import text_key
from hullwatch.data.snapshot import Controller
from hullwatch.data.threat_lists import Indicator, ThreatLists
from hullwatch.engine import Engine
from hullwatch.errors import HullwatchError
from hullwatch.pace import Every
from hullwatch.store.database import StoredValue
from hullwatch.store.history.ecs_columns import DESTINATION, DOMAIN, QUERY, SITE, SOURCE, TIME, to_flows
from hullwatch.store.history.history import History
from hullwatch.store.history.parts import FILE_SCHEMA, Part, site_folder
from hullwatch.store.history.query import NAMES, Match, Query, text_in
from hullwatch.store.state import State
from hullwatch.text import counted

MAX_CONTACTS = 100_000
"""Beyond so many, only one connection is kept for each host and destination. Taking them holds up scoring."""
MAX_CLEARED = 200_000
RETRY_SECONDS = 10

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Found:
    flows: Flows
    lists: ThreatLists
    controllers: Mapping[str, Controller]
    """Only what is new."""
    old_lists: ThreatLists
    keys: bytes
    """Of all the indicators, to be stored with the incidents."""


class Lookback:
    """The search runs in a thread. Its incidents and the indicators that it covered are part of one checkpoint."""

    def __init__(self, pipeline: Pipeline, state: State, engine: Engine) -> None:
        self._pipeline, self._folder, self._engine = pipeline, state.path, engine
        self._covered = StoredValue(state.recent_db, "indicators looked back for", b"")
        self._job: Future[Found] | None = None
        self._begun: tuple[ThreatLists, set[str]] | None = None
        self._unsaved: bytes | None = None
        self._retry_due, self._has_failed = Every(RETRY_SECONDS), False

    def start(self) -> None:
        """Call after a checkpoint that has stored every connection that the engine has observed."""
        lists, controllers = self._engine.lists, self._engine.ranking.controllers
        if self._job or (self._begun == (lists, {*controllers}) and not (self._has_failed and self._retry_due.due())):
            return
        self._begun, self._job = (lists, {*controllers}), Future()
        arguments = self._job, lists, controllers, self._covered.get()
        Thread(target=self._search, args=arguments, name="lookback").start()

    def apply(self) -> None:
        """Call before a checkpoint, which then publishes and stores what was found."""
        if not (self._job and self._job.done()):
            return
        job, self._job = self._job, None
        try:
            found, self._has_failed = job.result(), False
        except (HullwatchError, OSError, sqlite3.Error) as error:
            if not self._has_failed:
                log.warning("Cannot look back for new indicators yet: %s", error)
            self._has_failed = True
            return
        self._engine.look_back(found.flows, found.lists, found.old_lists, found.controllers)
        self._unsaved = found.keys
        if count := sum(len(indicators) for _, indicators in found.lists.files) + len(found.controllers):
            log.info("Looked back for %s: %s.", counted(count, "new indicator"), counted(len(found.flows), "contact"))

    def save(self) -> None:
        if self._unsaved is not None:
            self._covered.set(self._unsaved)
            self._unsaved = None

    def _search(self, job: Future[Found], lists: ThreatLists, known: Mapping[str, Controller], covered: bytes) -> None:
        try:
            before = set(np.frombuffer(covered, np.uint64).tolist())
            listed = [list(map(_key, indicators)) for _, indicators in lists.files]
            new, old = _only(lists, listed, lambda key: key not in before), _only(lists, listed, before.__contains__)
            controllers = {name: each for name, each in known.items() if text_key(name) not in before}
            keys = [*map(text_key, known), *chain.from_iterable(listed)]
            with State(self._folder, self._pipeline) as state:  # A connection to SQLite serves one thread.
                flows = contacts(state.history, new, controllers) if new or controllers else Flows.of(0)
            job.set_result(Found(flows, new, controllers, old, np.array(keys, np.uint64).tobytes()))
        except Exception as error:  # noqa: BLE001 (`apply` raises it in the daemon's own thread.)
            job.set_exception(error)


def contacts(history: History, new: ThreatLists, controllers: Collection[str] = ()) -> Flows:
    """The connections that may match, in order of time. A scorer searches the sites that it holds, or what it wrote."""
    if (listing := history.listing()).fault:
        raise HullwatchError(listing.fault)
    is_here = {site_folder(site): here for site, here in history.spool.moving_sites().items()}
    parts = [
        part
        for part in listing.parts
        if is_here.get(part.partition.partition("/")[0], history.spool.is_own(part) or not history.shared)
    ]
    found, count, held = [FILE_SCHEMA.empty_table()], 0, 0
    for table in _scan(history, Query([_listed(new) + _confirmed(controllers)]), parts):
        found.append(table)
        count, held = count + len(table), held + len(table)
        if held > MAX_CONTACTS:
            found = [_one_of_each(pa.concat_tables(found))]
            held = len(found[0])
    if count > MAX_CONTACTS:
        log.warning("New indicators match %s. Their incidents count only some.", counted(count, "stored connection"))
    return to_flows(pa.concat_tables(found).sort_by(TIME))


def _scan(history: History, query: Query, parts: list[Part]) -> Iterator[pa.Table]:
    """It gives up when the daemon ends, which waits for that: a thread that is cut off in PyArrow can abort it."""
    for _, series in groupby(parts, attrgetter("series")):
        if not main_thread().is_alive():
            raise HullwatchError("The daemon has stopped.")
        yield from history.scan(query, list(series))


def _key(indicator: Indicator) -> int:
    return text_key(f"{indicator.network or indicator.text} {indicator.covers_below}")


def _only(lists: ThreatLists, keys: list[list[int]], wanted: Callable[[int], bool]) -> ThreatLists:
    files = zip(lists.files, keys, strict=True)
    return ThreatLists((file, compress(indicators, map(wanted, own))) for (file, indicators), own in files)


def _listed(lists: ThreatLists) -> list[Match]:
    if not lists:
        return []
    by_address = text_in((SOURCE, DESTINATION), _once_each(lambda texts: lists.addresses(Addresses.of(texts)) != ""))
    return by_address + text_in(NAMES, _once_each(lambda names: map(lists.name, names)))


def _confirmed(controllers: Collection[str]) -> list[Match]:
    def among(kind: str, column: str, form: Callable[[str], str] = str) -> list[Match]:
        wanted = {each.partition(":")[2] for each in controllers if each.startswith(f"{kind}:")}
        return text_in([column] * bool(wanted), _once_each(lambda texts: (form(each) in wanted for each in texts)))

    return among("address", DESTINATION) + among("name", DOMAIN) + among("domain", QUERY, registered_domain)


def _once_each(test: Callable[[list[str]], Iterable[object]]) -> Callable[[pa.Array], Bools]:
    """Most values come again in every file, and testing them holds the interpreter's lock, which scoring needs."""
    cleared = set[str]()

    def passing(values: pa.Array) -> Bools:
        if len(cleared) > MAX_CLEARED:
            cleared.clear()
        untested = list(set(texts := values.to_pylist()) - cleared)
        found = set(compress(untested, test(untested)))
        cleared.update(each for each in untested if each not in found)
        return np.array([each in found for each in texts], bool) if found else np.zeros(len(texts), bool)

    return passing


def _one_of_each(table: pa.Table) -> pa.Table:
    """The first connection of each source with each destination, from at most `MAX_CONTACTS` pairs."""
    table, keys = table.sort_by(TIME), [SITE, SOURCE, DESTINATION, *NAMES]
    numbered = table.select(keys).append_column("row", pa.array(np.arange(len(table))))
    return table.take(numbered.group_by(keys, use_threads=False).aggregate([("row", "min")])["row_min"][:MAX_CONTACTS])
