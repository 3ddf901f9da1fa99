"""A site moves between real daemons."""

import os
import signal
from contextlib import ExitStack, closing
from secrets import token_hex

import numpy as np

from hullwatch.config.loading import load_pipeline
from hullwatch.store.incidents.incident_store import IncidentFilter
from hullwatch.store.leases import Leases
from hullwatch.store.state import State
from hullwatch.transport.kafka.cluster import Cluster, Topic
from hullwatch.transport.kafka.topics import COMPACTED
from tests import planting
from tests.histories import ids_in_files
from tests.rig import Daemon, hullwatch

SITES = {"north": "203.0.113.1", "south": "203.0.113.2"}


def test_sites_keep_their_memory_from_a_lone_daemon_to_a_scorer_and_back_past_a_zombie(tmp_path, broker):
    name, history = f"move-{token_hex(3)}", tmp_path / "history"
    history.mkdir()
    settings = [f"name={name}", "baseline.connections=100", f"history.location={history}"]
    cluster = Cluster(broker.address, load_pipeline("zeek").kafka)
    cluster.ensure({f"{name}-{site}": Topic() for site in SITES})
    arguments = ["--brokers", broker.address, "--set=kafka.client.session_timeout_ms=6000"]
    arguments += [*(f"--set={each}" for each in settings), *(f"--topic={site}={name}-{site}" for site in SITES)]
    beacons = {site: planting.beacon("10.1.0.7", to, 60, name=site).take(slice(1200)) for site, to in SITES.items()}

    def send(quarter):
        for site, beacon in beacons.items():
            lines = planting.zeek_lines(beacon.take(np.arange(300) + 300 * quarter))
            broker.send(f"{name}-{site}", [(None, line) for line in lines])

    def counts():
        found = state.incidents.find(IncidentFilter(kinds=["beacon"]))
        return [each.connections for each in found]

    def state_topics():
        with closing(cluster.admin()) as admin:
            return [topic for topic in admin.list_topics() if topic.startswith(f"hullwatch.{name}.state")]

    with ExitStack() as stack:
        send(0)
        lone = stack.enter_context(Daemon("zeek", tmp_path / "lone", *arguments)).ready()
        state = stack.enter_context(State(lone.state))
        lone.until(lambda: counts() == [300, 300])
        assert not state_topics()

        scorer = stack.enter_context(Daemon("zeek", tmp_path / "scorer", *arguments, "--role", "scorer"))
        scorer.until(lambda: "over with its memory" in scorer.log())
        send(1)
        lone.until(lambda: counts() == [600, 600])
        assert scorer.metric("verdicts_total") == 300

        ids = [each.id for each in state.incidents.find(IncidentFilter(kinds=["beacon"]))]
        for id_ in ids:
            hullwatch("confirm", "zeek", id_, "--state", lone.state, "--brokers", broker.address, f"--set=name={name}")
        with State(scorer.state) as other:
            scorer.until(lambda: other.incidents.count(IncidentFilter(decision="confirmed")) == 1)

        send(2)
        scorer.process.send_signal(signal.SIGSTOP)
        for pid in (children := scorer.children()):
            os.kill(pid, signal.SIGSTOP)
        try:
            lone.until(lambda: len(Leases(state.recent_db).held()) == 2 and counts() == [900, 900])
        finally:
            for pid in (*children, scorer.process.pid):
                os.kill(pid, signal.SIGCONT)
        scorer.until(lambda: scorer.log().count("over with its memory") == 2)
        lone.until(lambda: len(Leases(state.recent_db).held()) == 1)

        with closing(cluster.admin()) as admin:
            logged = {each: len(each.log()) for each in (lone, scorer)}
            admin.delete_topics(names := state_topics())
        send(3)
        lone.until(lambda: not state_topics())
        ids = {each.id for each in cluster.ensure(dict.fromkeys(names, Topic(configs=COMPACTED))).values()}
        with State(scorer.state) as other:
            scorer.until(lambda: any(each.topic_id in ids for each in Leases(other.recent_db).held()))
        lone.until(lambda: counts() == [1200, 1200])
        since = "".join(each.log()[length:] for each, length in logged.items())
        assert "was deleted. The site's memory is on this disk" in since
        assert "Another scorer has claimed" not in since
    assert ids_in_files(history) == sorted(id_ for beacon in beacons.values() for id_ in beacon.ids.tolist())


def test_the_scorer_that_starts_first_waits_for_the_memory_on_another_disk(tmp_path, broker):
    """As after an upgrade, when no state topic has anything yet."""
    name = f"first-{token_hex(3)}"
    Cluster(broker.address, load_pipeline("zeek").kafka).ensure({name: Topic()})
    arguments = ["--brokers", broker.address, f"--topic={name}", f"--set=name={name}", "--set=baseline.connections=100"]
    lines = [(None, line) for line in planting.zeek_lines(planting.beacon("10.1.0.7", SITES["north"], 60))]
    broker.send(name, lines[:300])
    with Daemon("zeek", tmp_path / "old", *arguments) as old:
        old.reaches("verdicts_total", 300)
    broker.send(name, lines[300:600])
    with Daemon("zeek", tmp_path / "empty", *arguments, "--role", "scorer") as empty:
        empty.until(lambda: "Waiting up to" in empty.log())
        with old, State(old.state) as state:
            beacons = IncidentFilter(kinds=["beacon"])
            old.until(lambda: [each.connections for each in state.incidents.find(beacons)] == [600])
    assert "Going on without it" not in empty.log()
