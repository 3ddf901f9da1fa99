"""Keep one site's state topic in step with the state folder: take the site, and then send what changes."""

import logging
import time
from collections import defaultdict, deque
from itertools import count
from tempfile import TemporaryFile

from msgspec import DecodeError, msgpack

from hullwatch.config.pipeline import Pipeline
from hullwatch.errors import HullwatchError
from hullwatch.store.leases import SUPERSEDED, Chain, Lease, Leases, Piece
from hullwatch.store.site_state import POSITION, Position, SiteState
from hullwatch.store.state import FORMAT, State
from hullwatch.transport.kafka.state_topic import HEAD, Head, StateClient, StateLog
from hullwatch.transport.kafka.topics import state_topic

OFFER_SECONDS = 10
"""How long a scorer waits for more of a site's first checkpoint, which another scorer is sending."""
OTHERS = (HEAD, SUPERSEDED)
"""The series of a chain that are no part of the state."""

log = logging.getLogger(__name__)
_head_numbers = count()


class SiteCopy:
    def __init__(self, state: State, pipeline: Pipeline, group: str, stream: str, client: StateClient) -> None:
        """After an error it is of no further use. Another goes on from what the folder has noted."""
        self._state, self._db, self._client = state, state.recent_db, client
        self._pipeline, self._group = pipeline, group
        self.stream, self.topic, self._leases = stream, state_topic(pipeline, stream), Leases(self._db)
        self.lease = next((each for each in self._leases.held() if each.stream == stream), None)
        self._site = self._site_state(self.lease.site if self.lease else self._name())
        self._chain, self._tombstones = self._leases.chain(stream), 0
        """How many were sent after the lease's offset."""
        self.is_overtaken = False

    def take(self, topic_id: str, *, is_behind: bool) -> bool:
        """Claim the site. Returns whether the folder's offsets are those of the site's memory.

        `is_behind` says whether another folder has read further than this one.
        """
        client, topic = self._client, self.topic
        if (lease := self.lease) and lease.topic_id == topic_id and lease.site == self._name():
            (since := StateLog(topic_id, lease.offset + 1)).claims.append(lease.epoch)
            client.read(topic, since, client.end_offset(topic))
            if since.head() is None:
                client.read(topic, since, (epoch := client.claim(topic)) + 1)
                if since.head() is None and epoch > lease.offset:
                    self._begin(topic_id, epoch, self._chain, since.besides(self._chain))
                    return bool(self._chain[POSITION]) or not is_behind
        with TemporaryFile(dir=self._state.path) as file:
            began, whole = time.monotonic(), StateLog(topic_id, 0, file)
            self._catch_up(whole, OFFER_SECONDS * (is_behind and client.end_offset(topic) > 0))
            client.read(topic, whole, (epoch := client.claim(topic)) + 1)
            try:
                if (head := whole.head()) and head.group == self._group and self._load(whole, head, topic_id, epoch):
                    log.info("Took %s over with its memory, in %.1f s.", self.stream, time.monotonic() - began)
                    return True
            except (ValueError, DecodeError) as error:
                log.error("%s has lost a part of the site's memory: %s. It must be compacted only.", topic, error)
            if is_behind:
                log.warning("%s lacks what another scorer learned of %s. Going on without it.", topic, self.stream)
            self._site = self._site_state(self._name())
            with self._db.transaction():
                self._state.incidents.set_elsewhere(self._site.site, elsewhere=False)
                self._begin(topic_id, epoch, defaultdict(deque), whole.besides(defaultdict(deque)))
            return False

    def send(self) -> None:
        """Send the last checkpoint, unless the topic has it."""
        assert self.lease is not None
        lease, client, chain, sent_before = self.lease, self._client, self._chain, self._client.sent
        added, superseded = list[Piece](), list[Piece]()
        with self._db.snapshot():
            for change in self._site.changes(chain):
                pieces = chain[change.series]
                superseded += (pieces.popleft() for _ in range(change.superseded))
                for mark, data in change.added:
                    piece = client.send_piece(self.topic, change.series, pieces[-1].key if pieces else "", data)
                    pieces.append(piece._replace(mark=mark, offset=lease.offset + 1))
                    added.append(pieces[-1])
        if not (added or superseded or lease.offset == lease.epoch):
            return
        series = {name: (each[-1].key, len(each)) for name, each in chain.items() if each and name not in OTHERS}
        numbers = lease.epoch, next(_head_numbers)
        head = client.send_head(self.topic, Head(FORMAT, self._group, lease.topic_id, *numbers, series))
        if head.offset != lease.offset + self._tombstones + client.sent - sent_before:  # Others have written too.
            since = StateLog(lease.topic_id, lease.offset + 1)
            client.read(self.topic, since, client.end_offset(self.topic))
            if since.latest_epoch() > lease.epoch or head.offset <= lease.offset:
                self.is_overtaken = True
                return
            superseded += (each for each in since.besides(chain) if each.key != head.key)
        superseded += (*chain.pop(HEAD, ()), *chain.pop(SUPERSEDED, ()))
        self.lease, chain[HEAD] = lease._replace(offset=head.offset), deque([head])
        with self._db.transaction():
            self._leases.put(self.lease)
            self._leases.note(self.stream, [*added, head, *(each._replace(series=SUPERSEDED) for each in superseded)])
            self._site.confirm(chain)
        self._tombstones = sum(each.chunks for each in superseded)
        client.delete(self.topic, superseded)
        with self._db.transaction():
            self._leases.forget(self.stream, superseded)

    def check(self) -> None:
        """Send everything again if retention, or an operator, has deleted a piece."""
        firsts = [each[0].offset for name, each in self._chain.items() if each and name not in OTHERS]
        if firsts and min(firsts) < self._client.first_offset(self.topic):
            log.warning("%s has lost messages, so all is sent again. It must be compacted only.", self.topic)
            every = [piece._replace(series=SUPERSEDED) for each in self._chain.values() for piece in each]
            self._chain = defaultdict(deque, {SUPERSEDED: deque(every)})

    def give_up(self) -> None:
        with self._db.transaction():
            self._leases.end(self.stream)
            self._site.drop()

    def _catch_up(self, whole: StateLog, patience: float) -> None:
        """Most is read before the claim, so that a scorer that still has the site is not shut out meanwhile."""
        deadline = time.monotonic() + patience
        while True:
            if (end := self._client.end_offset(self.topic)) > whole.position:
                self._client.read(self.topic, whole, end)
                deadline = time.monotonic() + patience
            if whole.head() or time.monotonic() >= deadline:
                return
            time.sleep(0.1)

    def _load(self, whole: StateLog, head: Head, topic_id: str, epoch: int) -> bool:
        if head.format > FORMAT:
            raise HullwatchError(f"{self.topic}: a newer Hullwatch has written to it. Upgrade this scorer.")
        chain, names = whole.chain(head), self._state.sites
        (data,) = whole.data(chain[POSITION])
        position = msgpack.decode(data, type=Position)
        if position.site != self._name():  # As when `hunt` began the other folder.
            names.adopt(self._pipeline.streams[self.stream], position.site)
            if position.site != self._name():
                return False
        if position.renamed_default:
            names.renamed_default.set(position.renamed_default)
        with self._db.transaction():
            if self._site.site != position.site:
                self._site.drop()
            self._site = self._site_state(position.site)
            marks = self._site.replace(position, {name: whole.data(each) for name, each in chain.items()})
            for name, pieces in chain.items():
                chain[name] = deque(each._replace(mark=mark) for each, mark in zip(pieces, marks[name], strict=True))
            self._begin(topic_id, epoch, chain, whole.besides(chain))
            self._site.confirm(chain)
        return True

    def _begin(self, topic_id: str, epoch: int, chain: Chain, superseded: list[Piece]) -> None:
        lease = Lease(self.stream, self._site.site, topic_id, epoch, epoch)
        with self._db.transaction():
            if chain is not self._chain:
                self._leases.end(self.stream)
                self._leases.note(self.stream, (piece for pieces in chain.values() for piece in pieces))
            self._leases.note(self.stream, superseded)
            self._leases.put(lease)
            self._leases.is_latest(lease)
            self._state.history.spool.hold(lease.site)
        chain[SUPERSEDED] += superseded
        self.lease, self._chain, self._tombstones = lease, chain, 0

    def _name(self) -> str:
        return self._state.sites.of_topics(self._pipeline)[self.stream]

    def _site_state(self, site: str) -> SiteState:
        return SiteState(self._state, self._group, self._pipeline.streams[self.stream], site)
