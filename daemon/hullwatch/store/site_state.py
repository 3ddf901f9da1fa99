"""One site's share of the checkpoint, as series of pieces that another state folder can go on from.

| Series          | A piece is                                        | It is superseded                          |
|-----------------|---------------------------------------------------|-------------------------------------------|
| `position`      | Input offsets, the clock, and held connections    | By the next one                           |
| `profiles/NAME` | An entry of that table's log (`profile_store.py`) | When the log drops the entry              |
| `incidents`     | First all incidents, and then those that changed  | When the changes outweigh the first piece |
| `history`       | A block that waits in the history's spool         | When a file holds it                      |
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from hashlib import blake2b
from itertools import islice, takewhile
from math import inf
from typing import NamedTuple

import numpy as np
import zstandard
from msgspec import Struct, json, msgpack

from hullwatch.data.batch import Batch
from hullwatch.detectors.finding import Finding
from hullwatch.incidents.incident import Incident, IncidentUpdate
from hullwatch.incidents.tracker import MAX_FINDINGS
from hullwatch.store.connections.batch_list import BatchList
from hullwatch.store.connections.packing import pack_batch, unpack_batch
from hullwatch.store.engine_store import moves
from hullwatch.store.history.spool import Spooled
from hullwatch.store.leases import Chain, Leases, Piece
from hullwatch.store.positions import Offsets, TopicPositions
from hullwatch.store.profile_store import Entry, ProfileStore
from hullwatch.store.state import State

POSITION, PROFILES, INCIDENTS, HISTORY = "position", "profiles/", "incidents", "history"
HELD = ("observed", "blocked")
"""The lists of `RefreshBarrier`. The offsets and the profiles have passed those connections, and no model has."""
MIN_CHANGE_BYTES = 1 << 20
MAX_CHANGES = 2000
"""All incidents are sent again after so many pieces, or after so many bytes more than they took the last time."""

EncodedIncidents = list[tuple[bytes, list[bytes]]]
"""Each with some of its findings, in JSON as they are stored."""


class Position(Struct):
    site: str
    renamed_default: str | None
    """Where the site's keys and ids rest on another name than its own: `SiteNames.renamed_default`."""
    offsets: list[tuple[str, int, Offsets]]
    values: tuple[str, bytes] | None
    held: dict[str, bytes]


class Change(NamedTuple):
    series: str
    superseded: int
    """How many of the oldest pieces."""
    added: Iterable[tuple[int, bytes]]
    """Each with its mark."""


class SiteState:
    def __init__(self, state: State, group: str, topic: str, site: str) -> None:
        """`topic` is the site's input."""
        self._state, self._db, self._topic, self.site = state, state.recent_db, topic, site
        self._profiles, self._positions = ProfileStore(self._db), TopicPositions(self._db, group)
        self._incidents, self._spool = state.incidents, state.history.spool
        self._held = {name: BatchList(self._db, name) for name in HELD}
        self._sent_findings: dict[int, int] = {}
        """The hash of each finding's data, by that of its id. An incident may have thousands, of which few change."""

    def changes(self, sent: Chain) -> Iterator[Change]:
        """Call inside a snapshot. If they are not all sent, this object is of no further use."""
        for name in self._profiles.tables(self.site):
            pieces = sent[PROFILES + name]
            first, entries = self._profiles.entries(self.site, name, _last(pieces))
            yield Change(PROFILES + name, _before(pieces, first), _encoded(entries))
        oldest, blocks = self._spool.blocks(self.site, _last(sent[HISTORY]))
        yield Change(HISTORY, _before(sent[HISTORY], oldest or inf), _encoded(blocks))
        yield from self._incident_changes(sent[INCIDENTS])
        if (mark := _digest(position := msgpack.encode(self._position()))) != _last(sent[POSITION]):
            yield Change(POSITION, len(sent[POSITION]), [(mark, position)])

    def confirm(self, sent: Chain) -> None:
        """Whoever goes on with the site will not score these pieces' connections again."""
        self._spool.hold(self.site, _last(sent[HISTORY]))

    def drop(self) -> None:
        """Another scorer has the site. Its incidents stay listed, and no engine here goes on with them."""
        self._profiles.drop(self.site)
        self._positions.drop(self._topic)
        self._incidents.set_elsewhere(self.site, elsewhere=True)
        self._spool.drop_held(self.site)
        for held in self._held.values():
            held.save([rest for each in held.load() if (rest := self._rows(each, own=False))])
        moves(self._db).set(moves(self._db).get() + 1)

    def replace(self, position: Position, pieces: Mapping[str, Iterable[bytes]]) -> dict[str, list[int]]:
        """Call inside a transaction. Returns the mark of each piece."""
        self.drop()
        marks = {
            series: [self._profiles.put(self.site, msgpack.decode(data, type=Entry)) for data in each]
            for series, each in pieces.items()
            if series.startswith(PROFILES)
        }
        marks[HISTORY] = [self._spool.adopt(msgpack.decode(each, type=Spooled)) for each in pieces.get(HISTORY, ())]
        marks[INCIDENTS], marks[POSITION] = self._put_incidents(pieces.get(INCIDENTS, ())), [0]
        if position.values:
            self._profiles.put_values(self.site, position.values)
        for topic_id, partition, offsets in position.offsets:
            self._positions.put(self._topic, topic_id, partition, offsets)
        for name, data in position.held.items():
            self._held[name].save([*self._held[name].load(), unpack_batch(data)])
        return marks

    def _position(self) -> Position:
        renamed = self._state.sites.renamed_default.get() if self.site in self._state.sites.salts() else ""
        held = {
            name: pack_batch(Batch.concatenate(own))
            for name, stored in self._held.items()
            if (own := [rows for each in stored.load() if (rows := self._rows(each, own=True))])
        }
        offsets = self._positions.of_topic(self._topic)
        return Position(self.site, renamed or None, offsets, self._profiles.values(self.site), held)

    def _rows(self, batch: Batch, *, own: bool) -> Batch:
        return batch.take(np.flatnonzero(batch.flows.site.equals(self.site) == own))

    def _incident_changes(self, sent: Sequence[Piece]) -> Iterator[Change]:
        since_first = sum(piece.size for piece in islice(sent, 1, None))
        if is_whole := not sent or len(sent) > MAX_CHANGES or since_first > sent[0].size + MIN_CHANGE_BYTES:
            self._sent_findings = {}
        changed: EncodedIncidents = []
        for incident, findings in self._incidents.encoded(self.site, 0 if is_whole else _last(sent), MAX_FINDINGS):
            hashes = [(hash(id_), hash(data), data) for id_, data in findings]
            changed.append((incident, [data for id_, now, data in hashes if self._sent_findings.get(id_) != now]))
            self._sent_findings |= {id_: now for id_, now, _ in hashes}
        if changed:
            data = zstandard.compress(msgpack.encode(changed), 1)
            yield Change(INCIDENTS, len(sent) * is_whole, [(self._incidents.revision(), data)])

    def _put_incidents(self, pieces: Iterable[bytes]) -> list[int]:
        """In the order of their last changes, which is the order in which an engine loads them."""
        latest: dict[str, tuple[int, Incident, dict[str, Finding]]] = {}
        updates: list[list[IncidentUpdate]] = []
        for number, piece in enumerate(pieces):
            updates.append([])
            for data, encoded in msgpack.decode(zstandard.decompress(piece), type=EncodedIncidents):
                incident, changed = json.decode(data, type=Incident), (json.decode(f, type=Finding) for f in encoded)
                findings = latest.pop(incident.id)[2] if incident.id in latest else {}
                findings |= {finding.id: finding for finding in changed}
                latest[incident.id] = number, incident.whole or incident, findings
        for number, incident, findings in latest.values():
            updates[number].append(IncidentUpdate(incident, list(findings.values())))
        self._incidents.drop_findings(list(latest))
        for each in updates:
            self._incidents.save(each)
        return [self._incidents.revision()] * len(updates)


def end_leases(state: State, streams: Collection[str] | None = None) -> None:
    """Go on with these sites, or with all, as with sites that have no state topic."""
    with state.recent_db.transaction():
        for lease in (leases := Leases(state.recent_db)).held():
            if streams is None or lease.stream in streams:
                leases.end(lease.stream)
                state.history.spool.release(lease.site)


def _last(pieces: Sequence[Piece]) -> int:
    return pieces[-1].mark if pieces else 0


def _before(pieces: Iterable[Piece], mark: float) -> int:
    return sum(1 for _ in takewhile(lambda piece: piece.mark < mark, pieces))


def _encoded(rows: Iterable[tuple[int, object]]) -> Iterator[tuple[int, bytes]]:
    return ((mark, msgpack.encode(row)) for mark, row in rows)


def _digest(data: bytes) -> int:
    return int.from_bytes(blake2b(data, digest_size=7).digest())
