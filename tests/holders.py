"""State folders that pass a site between them through a real broker, each driven as a scorer would drive it."""

from contextlib import ExitStack, closing
from secrets import token_hex

from hullwatch.config.loading import load_pipeline
from hullwatch.engine import Engine
from hullwatch.store.engine_store import EngineStore
from hullwatch.store.history.archiver import Archiver
from hullwatch.store.positions import Offsets, TopicPositions
from hullwatch.store.state import State
from hullwatch.transport.kafka.cluster import Cluster
from hullwatch.transport.kafka.site_copy import SiteCopy
from hullwatch.transport.kafka.state_topic import StateClient
from hullwatch.transport.kafka.topics import state_topics

STREAM = "records"


class MovingSite(ExitStack):
    def __init__(self, folder, broker, topic=None):
        super().__init__()
        (folder / "history").mkdir()
        settings = f"name=moving-{token_hex(3)}", f"history.location={folder}/history"
        self.folder, self.pipeline = folder, load_pipeline("zeek", settings)
        self.cluster = Cluster(broker.address, self.pipeline.kafka)
        ((self.topic, own),) = state_topics(self.pipeline).items()
        layout = self.cluster.ensure({self.topic: topic or own})[self.topic]
        self.topic_id, self.input = layout.id, self.pipeline.streams[STREAM]

    def holder(self, name):
        return Holder(self, self.enter_context(State(self.folder / name, self.pipeline, create=True)))


class Holder:
    def __init__(self, site, state):
        self.site, self.state, self.engine = site, state, Engine(site.pipeline)
        self.client = site.enter_context(closing(StateClient(site.cluster)))
        self.stored, self.archiver = EngineStore(state), Archiver(state.history)
        self.positions = TopicPositions(state.recent_db, f"hullwatch.{site.pipeline.name}")

    def take(self):
        self.copy = SiteCopy(self.state, self.site.pipeline, self.positions.group, STREAM, self.client)
        self.is_exact = self.copy.take(self.site.topic_id, is_behind=False)
        self.stored.load(self.engine)
        return self

    def offset(self):
        return sum(offsets.resume for _, _, offsets in self.positions.of_topic(self.site.input))

    def checkpoint(self, batch):
        """One message a batch."""
        scored, self.updates = self.engine.process(batch, 0.0), self.engine.updates()
        with self.state.recent_db.transaction():
            self.state.recent.add(scored, self.site.pipeline.store.megabytes, self.state.history.spool)
            self.stored.save(self.engine, self.updates)
            self.positions.put(self.site.input, "id", 0, Offsets.at(self.offset() + 1))

    def score(self, batches, until=None):
        """From its own offset on, and each checkpoint is sent."""
        for batch in batches[self.offset() : until]:
            self.checkpoint(batch)
            self.copy.send()
        return self
