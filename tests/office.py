"""The simulated office, watched by the daemon's own engine and learner on a simulated clock."""

import json

import numpy as np

from hullwatch.config.loading import load_pipeline
from hullwatch.data.label import Label
from hullwatch.demo.simulator import Simulator
from hullwatch.engine import Engine
from hullwatch.formats.decoders import decoder_for
from hullwatch.offline.simulated_daemon import SimulatedDaemon
from hullwatch.store.state import State


class Office:
    def __init__(self, folder, *settings, seed=0):
        self.pipeline, self.folder = load_pipeline("zeek", settings), folder
        self.simulator, self._decoder = Simulator(seed), decoder_for(self.pipeline, "office")
        self._profiles = Engine(self.pipeline)
        self.state = State(folder, self.pipeline, create=True)
        self.daemon = SimulatedDaemon(self.pipeline, self.state)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.state.__exit__()

    def restart(self):
        self.daemon.stored.save()
        self.state.__exit__()
        self.state = State(self.folder, self.pipeline)
        self.daemon = SimulatedDaemon(self.pipeline, self.state, self.daemon.now)

    def decode(self, records):
        lines = [record if isinstance(record, bytes) else json.dumps(record).encode() for record in records]
        return self._profiles.observe(self._decoder.decode(lines, [None] * len(lines)).batch)

    def traffic(self, count, **attacks):
        """The next connections and their true labels, which the daemon has not seen."""
        lines, _, truth = self.simulator.take(count, attacks)
        return self.decode(lines), np.array(truth)

    def run(self, count, **attacks):
        """The next connections, scored, and their true labels."""
        batch, truth = self.traffic(count, **attacks)
        return self.daemon.score(batch).batch, truth

    def label(self, connections, name, batch):
        self.daemon.label([Label(id_, name, batch=batch) for id_ in connections.ids.tolist()], connections)

    def teach(self, connections, name, batch):
        """Returns how the batch fares."""
        self.label(connections, name, batch)
        self.daemon.settle()
        return self.status(batch)

    def undo(self, batch):
        self.daemon.label([Label(id_, None, batch=batch) for id_ in self.state.labels.ids_in(batch)])

    def status(self, batch):
        return {label.status.partition(":")[0] for label in self.state.labels.listed(batch=batch)}

    def verdicts(self, batch):
        """What the model in service and its overrides say, without showing the connections to the learner."""
        engine = self.daemon.engine
        return engine.overrides.apply(engine.model, batch, engine.model.classify(batch))

    def share(self, batch, class_):
        return np.mean(self.verdicts(batch).classes == class_)
