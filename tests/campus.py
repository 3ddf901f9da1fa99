"""A simulated campus with a few incidents in its state folder, to review in tests and benchmarks."""

import subprocess
import time
from contextlib import closing, contextmanager

import numpy as np

from hullwatch.config.loading import load_pipeline
from hullwatch.data.label import Label
from hullwatch.formats.decoders import decoder_for
from hullwatch.offline.simulated_daemon import SimulatedDaemon
from hullwatch.service.labels.label_intake import match, send_to_state
from hullwatch.store.daemon_status import DaemonStatus, InputStatus, Role, StatusWriter
from hullwatch.store.engine_store import EngineStore
from hullwatch.store.incidents.incident_store import IncidentFilter
from hullwatch.store.state import State
from hullwatch.triage.review_service import Choice, ReviewService
from tests import planting
from tests.planting import DAY, HOUR
from tests.rig import COMMAND

RARE_REFRESHES = "baseline.every=1e9"
ZEEK = load_pipeline("zeek", [RARE_REFRESHES])
INFECTED, CONTROLLER, SCANNER, BACKUP = "10.1.0.7", "203.0.113.9", "10.1.0.3", "198.51.100.20"
AGENTS = ("10.1.0.11", "10.1.0.12")
LONG_HOST, LONG_SERVER = "fd12:3456:789a:bcde:f012:3456:789a:bcde", "2001:db8:85a3:8d3a:1319:8a2e:3707:7348"
LONG_NAME = "telemetry-collector-7f3a9c01d2e4.eu-central-1.ingest.a-provider-with-a-long-name.example"


def channels(day=0):
    """A beacon, two agents of one backup service, and a beacon with long names."""
    when = {"start": day * DAY, "length": DAY - HOUR}
    return [
        planting.beacon(INFECTED, CONTROLLER, 150, 0.2, name=f"beacon{day}", port=80, sent=420, received=350, **when),
        *(
            planting.beacon(host, BACKUP, 240, 0.2, name=f"agent{day}.{n}", seed=n, received=2600, **when)
            for n, host in enumerate(AGENTS)
        ),
        planting.beacon(LONG_HOST, LONG_SERVER, 300, 0.3, name=f"long{day}", domain=LONG_NAME, sent=3000, **when),
    ]


def oddities(start, name):
    times = start + np.sort(np.random.default_rng(0).uniform(0, 200, 300))
    return planting.connections(name, times, "10.1.0.16", "10.9.0.200", 5432, 90_000, 40, 9.0)


def first_day():
    return planting.merged(
        planting.browsing(20, 2000, length=3 * HOUR, name="early"),
        planting.browsing(20, 1000, seed=1),
        planting.scan(SCANNER, [f"10.9.0.{n}" for n in range(1, 151)], [445], 2, start=9 * HOUR),
        planting.upload("10.1.0.5", "203.0.113.77", 400, 40, start=13 * HOUR),
        *channels(),
    )


class Campus:
    """An open state folder, with a daemon that works only when it is told to."""

    def __init__(self, state, author="ada"):
        self.state, self.folder, self.review = state, state.path, ReviewService(ZEEK, state, author)
        self._daemon = None

    @property
    def daemon(self):
        if self._daemon is None:
            self._daemon = SimulatedDaemon(ZEEK, self.state, time.time())
            EngineStore(self.state).load(self._daemon.engine)
        return self._daemon

    def restart(self):
        self._daemon = None

    def feed(self, planted, checkpoint_rows=100_000):
        """Through Zeek's reader, which gives the features."""
        lines = planting.zeek_lines(planted)
        batch = decoder_for(ZEEK, "records").decode(lines, [None] * len(lines)).batch
        engine = self.daemon.engine
        engine.follow(self.state.incidents.rules())
        scored = self.daemon.score(batch.with_flows(domain=planted.flows.domain, site=planted.flows.site))
        EngineStore(self.state).save(engine, engine.updates())
        for first in range(0, len(scored), checkpoint_rows):
            part = scored.take(slice(first, first + checkpoint_rows))
            self.state.recent.add(part, ZEEK.store.megabytes, self.state.history.spool)
        return scored

    def retrain(self):
        self.daemon.now = max(self.daemon.now, time.time())
        return self.daemon.settle()

    def incident(self, source, kind="beacon"):
        (found,) = self.state.incidents.find(IncidentFilter(address=source, kinds=[kind]))
        return found

    def anomaly(self):
        """An incident that the SVMs raise, and no behaviour."""
        self.feed(oddities(DAY, "odd"))
        return self.state.incidents.find(IncidentFilter(address="10.9.0.200", kinds=["anomaly"]))[0]

    def undecided(self):
        return self.state.incidents.find(IncidentFilter(severity=47, decision="undecided"))

    def decide(self, incidents, label="", **choices):
        seen = [self.review.snapshot(self.review.incident(incident.id)) for incident in incidents]
        return self.review.decide(self.review.propose(seen, Choice(label, **choices)))

    def label(self, ids, name, batch):
        send_to_state(ZEEK, self.state, [Label(id_, name, batch=batch) for id_ in ids])
        match(ZEEK, self.state, ids)

    def mixed_batch(self, name):
        """15 labels that are learned, and then 60 that the gate refuses, of which 5 are on the same connections."""
        self.label([f"beacon0-{n}" for n in range(100, 115)], "implant", name)
        self.retrain()
        self.label([*(f"beacon0-{n}" for n in range(100, 105)), *(f"early-{n}" for n in range(55))], "worm", name)
        self.retrain()
        assert self.state.labels.quarantined() == 60

    def labels(self):
        found = {}
        for label in self.state.labels.listed():
            found[label.class_] = found.get(label.class_, 0) + 1
        return found

    @contextmanager
    def running(self, lag=0):
        """Write the status of a daemon. The function that this yields has it serve the current model."""

        def beat():
            now, model = time.time(), self.state.models.current_number()
            inputs = (InputStatus("records", "conn.log", 5000, lag, now),)
            writer.write(DaemonStatus(Role.ALL, None, now - 100, now, inputs, model))

        with closing(StatusWriter(self.folder)) as writer:
            beat()
            yield beat


def furnish(folder):
    with State(folder, ZEEK, create=True) as state:
        (campus := Campus(state)).feed(first_day())
        campus.daemon.stored.save()
    return folder


@contextmanager
def console_process(pipeline, folder, *arguments, **options):
    """Yields the address that it prints."""
    command = [*COMMAND, "console", pipeline, "--state", folder, "--listen", "127.0.0.1:0", *arguments]
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.terminate()
        assert process.wait(20) == 0
