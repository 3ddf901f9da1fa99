"""The daemon's incidents are those of `hunt`, whatever happens on the way."""

import json
from datetime import datetime
from secrets import token_hex

import numpy as np
import pytest

from hullwatch.config.sections import Kafka
from hullwatch.engine import Engine
from hullwatch.incidents.incident import MEDIUM
from hullwatch.incidents.scopes import dismissal
from hullwatch.service.metrics import Metrics
from hullwatch.service.scoring.publishing import Publisher
from hullwatch.store.incidents.incident_store import IncidentFilter
from hullwatch.store.state import State
from hullwatch.transport.file.sink import FileSink
from hullwatch.transport.kafka.cluster import Cluster, Topic
from tests import planting
from tests.campus import AGENTS, BACKUP, oddities
from tests.hunts import hunted
from tests.planting import DAY, HOUR, ZEEK, beacon, browsing, merged, zeek_lines
from tests.rig import Daemon

HOST, CONTROLLER = "10.1.0.7", "203.0.113.9"
RARE_REFRESHES = "--set=baseline.every=1000000"


@pytest.fixture(scope="module")
def day():
    servers = [f"10.9.0.{n}" for n in range(1, 61)]
    scan = planting.scan("10.1.0.1", servers, [445], 600, start=9 * HOUR)
    return merged(browsing(20, 3000), beacon(HOST, CONTROLLER, 60, 0.3), scan)


def expected(batch):
    return {each.id: (each.message, each.connections, each.risk) for each in hunted(batch) if each.severity >= MEDIUM}


def latest(documents):
    return {
        each["event"]["id"]: (each["message"], each["hullwatch"]["connections"], each["event"]["risk_score"])
        for each in documents
    }


def stored(folder):
    with State(folder) as state:
        found = state.incidents.find(IncidentFilter(severity=MEDIUM))
    return {each.id: (each.message, each.connections, each.risk) for each in found}


def test_a_followed_day_with_kills_ends_with_the_incidents_of_one_pass(day, tmp_path):
    (log := tmp_path / "conn.log").touch()
    (listed := tmp_path / "bad.txt").write_text("unvisited.example\n")
    daemon = Daemon(
        "zeek", tmp_path / "state", "--follow", log, RARE_REFRESHES, f"--set=network.threat_lists=['{listed}']"
    )

    def write(batch):
        with log.open("ab") as file:
            file.write(b"\n".join((*zeek_lines(batch), b"")))

    def published():
        path = daemon.state / "incidents.jsonl"
        return latest(map(json.loads, path.read_text().split("\n")[:-1])) if path.exists() else {}

    *early, last = (day.take(rows) for rows in np.array_split(np.arange(len(day)), 3))
    for part in early:
        with daemon:
            write(part.take(slice(-200)))
            daemon.until(lambda: daemon.metric("verdicts_total") >= len(part) - 200)  # noqa: B023
            write(part.take(slice(-200, None)))
            daemon.kill()
    with daemon:
        write(last)
        daemon.until(lambda: published() == stored(daemon.state) == expected(day))
        newest = json.loads((daemon.state / "incidents.jsonl").read_text().split("\n")[-2])
        assert datetime.fromisoformat(newest["@timestamp"]).timestamp() > listed.stat().st_mtime
        daemon.reaches("incidents_undecided", 1, kind="beacon", severity="high")
        listed.write_text("192.0.2.66\n")
        daemon.until(
            lambda: (
                write(planting.connections(token_hex(4), [DAY], HOST, "192.0.2.66"))
                or daemon.metric("incidents_raised_total", kind="listed")
            )
        )


def test_a_scorer_publishes_incidents_hands_them_to_its_trainer_and_follows_a_dismissal(day, tmp_path, broker):
    name = f"zeek-{token_hex(3)}"
    Cluster(broker.address, Kafka()).ensure({(records := f"hullwatch.{name}.records"): Topic()})
    trainer, scorer = (
        Daemon(
            "zeek", tmp_path / role, "--brokers", broker.address, "--role", role, f"--set=name={name}", RARE_REFRESHES
        )
        for role in ("trainer", "scorer")
    )
    with trainer, scorer:
        broker.send(records, [(None, line) for line in zeek_lines(day)])
        scorer.reaches("verdicts_total", len(day))
        scorer.until(
            lambda: latest(broker.read(f"hullwatch.{name}.incidents")) == stored(trainer.state) == expected(day)
        )
        with State(trainer.state, ZEEK) as state:
            (incident,) = state.incidents.find(IncidentFilter(kinds=["beacon"]))
            trainer.until(lambda: sum(map(len, state.recent.of_incident(incident.id))) > 1300)
            rule = dismissal("rule", "channel", incident, state.incidents.findings(incident.id))
            state.incidents.change_rules([rule])
        scorer.until(lambda: broker.read(f"hullwatch.{name}.incidents")[-1]["hullwatch"].get("dismissed"))
        before = len(broker.read(f"hullwatch.{name}.verdicts"))
        more = beacon(HOST, CONTROLLER, 60, start=DAY, length=HOUR, name="more")
        broker.send(records, [(None, line) for line in zeek_lines(more)])
        trainer.until(lambda: stored(trainer.state)[incident.id][1] == 1500)
        assert len(broker.read(f"hullwatch.{name}.verdicts")) == before


def test_the_list_the_topics_and_the_metrics_agree_on_a_dismissal_in_quarantine_and_on_what_it_leaves(campus, broker):
    name, agent, odd = f"zeek-{token_hex(3)}", campus.incident(AGENTS[0]), campus.anomaly()
    Cluster(broker.address, Kafka()).ensure({(records := f"hullwatch.{name}.records"): Topic()})
    campus.decide([agent, odd], "normal")
    campus.state.labels.refuse([row.sequence for row in campus.state.labels.rows()], "refused")
    assert campus.state.labels.quarantined() == odd.connections
    campus.daemon.stored.save()
    sent = []

    def after(batch, incident):
        """Its newest document, and whether any of these connections alerted."""
        before = campus.review.incident(incident.id).end
        broker.send(records, [(None, line) for line in zeek_lines(batch)])
        sent.append(len(batch))
        daemon.reaches("verdicts_total", sum(sent))
        daemon.until(lambda: campus.review.incident(incident.id).end > before, 20)
        documents = daemon.until(
            lambda: [d for d in broker.read(f"hullwatch.{name}.incidents") if d["event"]["id"] == incident.id]
        )
        alerted = {each["event"]["id"] for each in broker.read(f"hullwatch.{name}.verdicts")}
        return documents[-1]["event"]["kind"], documents[-1]["rule"]["name"], not alerted.isdisjoint(batch.ids.tolist())

    with Daemon("zeek", campus.folder, "--brokers", broker.address, f"--set=name={name}", RARE_REFRESHES) as daemon:
        assert after(oddities(DAY + 200, "again"), odd) == ("event", "anomaly", False)
        more = beacon(AGENTS[0], BACKUP, 240, 0.2, start=DAY + HOUR, length=4 * HOUR, name="more", received=2600)
        assert after(more, agent) == ("event", "beacon", False)
        assert not {agent.id, odd.id} & {each.id for each in campus.undecided()}
        assert daemon.metric("incidents_total") == 0
        stolen = planting.upload(AGENTS[0], BACKUP, 5000, 40, start=DAY + 6 * HOUR)
        assert after(stolen, agent) == ("alert", "exfiltration", True)
        assert campus.incident(AGENTS[0], "exfiltration") in campus.undecided()
        assert daemon.metric("incidents_total") == 1


@pytest.mark.parametrize("has_left", [False, True])
def test_a_scorer_publishes_nothing_more_on_a_site_that_has_left_it(day, tmp_path, has_left):
    with State(tmp_path / "state", ZEEK, create=True) as state, (tmp_path / "verdicts").open("wb") as output:
        (engine := Engine(ZEEK)).observe(day)
        state.incidents.save(engine.updates(), elsewhere=has_left)
        sink = FileSink(output.fileno(), path := tmp_path / "incidents.jsonl")
        publisher = Publisher(ZEEK, Engine(ZEEK), sink, state, Metrics((), ZEEK.classes), lambda updates: None)
        state.incidents.follow_decisions(list(expected(day)))
        publisher.flush()
        assert sink.delivered(10)
    assert (path.exists() and CONTROLLER in path.read_text()) != has_left
