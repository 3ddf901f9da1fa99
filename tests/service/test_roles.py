"""Several daemons that share nothing but Kafka."""

from contextlib import ExitStack, closing
from zlib import crc32

import pytest
from kafka import KafkaAdminClient, TopicPartition

from hullwatch.demo.simulator import Simulator
from hullwatch.store.connections.packing import unpack
from hullwatch.store.state import State
from hullwatch.transport.kafka.cluster import Cluster, Topic
from tests.formats.samples import CONN, tsv, zeek_header
from tests.rig import Daemon, until
from tests.toy import SENSORS, classes, connections, sensors


def shares(*scorers):
    """Wait until the scorers have settled on disjoint shares."""

    def settled():
        lines = [[line for line in s.log().splitlines() if "Reading" in line or "Standing by" in line] for s in scorers]
        read = [
            set(each[-1].rstrip(".").replace(",", "").split()[3:]) if each and "Reading" in each[-1] else set()
            for each in lines
        ]
        return all(lines) and sum(map(len, read)) == len(set().union(*read))

    until(settled, why=lambda: "\n".join(scorer.log() for scorer in scorers))


def test_scorers_with_empty_disks_serve_the_trainers_models_and_lose_nothing_as_they_come_and_go(kafka_toy):
    toy, rows, worms = kafka_toy, connections(4000), connections(40, "worm")
    toy.create_topics(partitions=4)
    with ExitStack() as stack:
        trainer = stack.enter_context(toy.daemon("--role", "trainer", "--set", "retrain.min_labels=40")).ready()
        one, two = (toy.daemon("--role", "scorer", "--set", "join.wait=60", state=name) for name in ("one", "two"))
        stack.enter_context(one).ready()
        stack.enter_context(two)
        for start in range(0, 2000, 400):
            toy.send(rows[start : start + 400])
        shares(one, two)
        toy.decide(one, worms)
        twins = [row | {"id": f"twin-{row['id']}"} for row in worms[:20]]
        toy.label(worms)
        for scorer in (one, two):
            scorer.reaches("model_info", 1, version=2)
        assert classes(toy.decide(one, twins)) == {"worm"}
        assert min(one.metric("verdicts_total", class_="worm"), two.metric("verdicts_total", class_="worm")) > 0
        assert trainer.metric("training_rows") == 1540

        toy.command("models", "rollback")
        two.reaches("model_info", 1, version=1)
        toy.send(rows[2000:3000])
        toy.send(rows[3000:], ["size"])
        one.kill()
        toy.send(rows[3000:], ["pace", "errors"])
        assert all(sensors(verdict) == set(SENSORS) for verdict in toy.wait(two, rows))
        assert "--brokers" in toy.command("label", ..., "x", "worm", state=toy.folder / "two", status=1).stderr


def test_corrections_reach_a_scorer(kafka_toy):
    toy, (worm,) = kafka_toy, connections(1, "worm")
    with toy.daemon("--role", "trainer", "--set", "retrain.min_labels=99") as trainer:
        with toy.daemon("--role", "scorer", state="scorer") as scorer:
            toy.decide(scorer.ready(), [worm])
            toy.label([worm])
            trainer.reaches("labels_waiting", 1)
        with toy.daemon("--role", "scorer", state="newcomer") as scorer:
            (verdict,) = toy.decide(scorer, [worm | {"id": "twin"}])
    assert (verdict["hullwatch"]["class"], verdict["hullwatch"]["model"]) == ("worm", 1)


@pytest.mark.parametrize("fault", ["unequal partition counts", "hash ids to partitions differently"])
def test_topics_that_do_not_line_up_suit_one_scorer_and_are_explained_to_two(kafka_toy, fault):
    toy = kafka_toy
    toy.create_topics(partitions=4, pace=2 if "unequal" in fault else 4)

    def send(rows):
        toy.send(rows, ["size", "errors"])
        toy.send(rows, ["pace"], partition=lambda key: None if "unequal" in fault else crc32(key.encode()) % 4)
        return rows

    with toy.daemon("--set", "join.wait=30") as one:
        toy.wait(one.ready(), send(connections(500)))
        with toy.daemon("--role", "scorer", "--set", "join.wait=30", state="two") as two:
            until(lambda: two.process.poll() or one.process.poll() or "Reading" in two.log())
            rows = send(connections(501))
            until(lambda: two.process.poll() or one.process.poll())
            for daemon in (one, two):
                daemon.process.terminate()
                daemon.process.wait()
            assert fault in one.log() + two.log()
    with toy.daemon("--set", "join.wait=30") as one:
        toy.wait(one.ready(), rows)
    assert all(sensors(verdict) == set(SENSORS) for verdict in toy.verdicts())


def test_a_sites_records_are_never_split_among_scorers(tmp_path, broker, kafka_toy):
    name, simulator = kafka_toy.name, Simulator()
    topics = {f"{name}-{site}": Topic(3) for site in ("north", "south")}
    Cluster(broker.address, kafka_toy.pipeline.kafka).ensure(topics)
    arguments = [
        "--brokers",
        broker.address,
        f"--set=name={name}",
        "--set=output.publish=all",
        "--set=baseline.connections=600",
    ]
    arguments += [f"--topic={topic.rpartition('-')[2]}={topic}" for topic in topics]
    with (
        Daemon("zeek", tmp_path / "one", *arguments) as one,
        Daemon("zeek", tmp_path / "two", *arguments, "--role", "scorer") as two,
    ):
        shares(one, two)
        one.until(lambda: "learning the baseline: 0 of 600" in one.get("/readyz")[1])
        for topic in topics:
            lines, lookup = simulator.take(400)[0], b'{"dns": {"ts": 1, "uid": "C1"}}'
            broker.send(topic, [(None, line) for line in [*lines, *lines[:7], lookup, lookup]])
        for daemon in (one, two):
            daemon.reaches("verdicts_total", 400)
            assert sorted(daemon.metric("records_total", sensor=site) for site in ("north", "south")) == [0, 400]
            daemon.reaches("late_records_total", 7)
            daemon.reaches("passed_over_total", 1)
            assert daemon.metric("late_records_total") == 7
    sites = [verdict["observer"]["name"] for verdict in kafka_toy.verdicts()]
    assert (sites.count("north"), sites.count("south")) == (400, 400)


def test_the_latest_tsv_header_passes_to_the_next_scorer_though_its_message_is_gone(tmp_path, broker, kafka_toy):
    topic, names = f"{kafka_toy.name}-site", ("community_id", *reversed(CONN))
    Cluster(broker.address, kafka_toy.pipeline.kafka).ensure({topic: Topic(2)})
    arguments = ["--brokers", broker.address, f"--set=name={kafka_toy.name}", f"--topic=site={topic}"]
    arguments += ["--set=baseline.connections=200"]

    def send(first, header=()):
        rows = [tsv(CONN | {"community_id": "1:a", "uid": f"C{first + n}"}, names) for n in range(200)]
        broker.send(topic, [(None, line) for line in [*header, *rows]], lambda key: 0)

    broker.send(topic, [(None, line) for line in zeek_header(names[::-1])], lambda key: 1)
    with Daemon("zeek", tmp_path / "one", *arguments) as one:
        one.until(lambda: "Reading" in one.log())
        with State(one.state) as state:
            query = "SELECT seen FROM topic_positions WHERE topic = ? AND partition = 1"
            one.until(lambda: state.recent_db.value(query, topic) == len(zeek_header(names)))
        send(0, zeek_header(names))
        one.reaches("verdicts_total", 200)
    with closing(KafkaAdminClient(bootstrap_servers=broker.address)) as admin:
        admin.delete_records({TopicPartition(topic, 0): 100, TopicPartition(topic, 1): 3})
    send(200)
    with Daemon("zeek", tmp_path / "two", *arguments, "--role", "scorer") as two:
        two.until(lambda: "Going on without it" in two.log(), 180)  # It waits a minute for the first daemon.
        two.until(lambda: two.metric("verdicts_total") + two.metric("rejects_total") >= 200)
        assert (two.metric("verdicts_total"), two.metric("rejects_total")) == (200, 0)


def test_deciding_at_the_edge_equals_the_single_daemon_under_the_vote(kafka_toy):
    toy, rows, worms = kafka_toy, connections(2000), connections(30, "worm")
    vote = ("--set", "fusion.rule=vote", "--set", "retrain.corrections=false", "--set", "join.wait=30")
    for row, other in zip(rows[::3], rows[2::3], strict=False):  # Make the sensors disagree.
        row["rate"], row["failures"] = other["rate"], (row["failures"] * other["failures"]) ** 0.5
    with toy.daemon(*vote) as daemon:
        single = {v["event"]["id"]: v["hullwatch"] for v in toy.decide(daemon.ready(), rows + worms)}
    with ExitStack() as stack:
        fresh = ("--set", f"topics.verdicts={toy.topic('edge')}")
        trainer = stack.enter_context(toy.daemon("--role", "trainer", *vote, "--set", "retrain.min_labels=9999"))
        centre = stack.enter_context(toy.daemon("--role", "fusion", *vote, *fresh, state="centre"))
        edges = [stack.enter_context(toy.daemon("--role", "sensor", name, *vote, state=name)) for name in SENSORS]
        centre.reaches("verdicts_total", len(single))
        toy.label(worms)
        for edge in edges:
            edge.reaches("labels_total", 30)
        trainer.reaches("labels_waiting", 30)
        trainer.until(lambda: not any(edge.metric("labels_unmatched") for edge in edges))
    edge = {v["event"]["id"]: v["hullwatch"] for v in toy.broker.read(toy.topic("edge"))}
    assert {id_: (v["class"], {n: s["class"] for n, s in v["sensors"].items()}) for id_, v in edge.items()} == {
        id_: (v["class"], {n: s["class"] for n, s in v["sensors"].items()}) for id_, v in single.items()
    }
    forwarded = [unpack(m.value).batch for m in toy.broker.messages(toy.topic("connections")) if m.key == b"labelled"]
    assert sum(batch.reported.sum(axis=0) for batch in forwarded).tolist() == [30, 30, 30]
