"""Partitions, topics that are emptied or made anew, and backups, on a real broker."""

import gzip
import json
import subprocess
import sys
from contextlib import closing
from random import Random

from kafka import KafkaAdminClient, KafkaProducer, TopicPartition

from hullwatch.transport.kafka.cluster import Cluster, Topic
from hullwatch.transport.kafka.topics import topics_for
from tests.rig import Daemon, hullwatch, until
from tests.toy import classes, connections


def make_anew(toy, purpose):
    with closing(KafkaAdminClient(bootstrap_servers=toy.broker.address)) as admin:
        admin.delete_topics([toy.topic(purpose)])
        until(lambda: toy.topic(purpose) not in admin.list_topics())
    Cluster(toy.broker.address, toy.pipeline.kafka).ensure({toy.topic(purpose): Topic()})


def test_a_backlog_on_six_partitions_without_keys_gives_the_verdicts_of_the_file(kafka_toy, tmp_path, data):
    """A seventh partition stays idle, and the first message is past the size limit."""
    broker, topic, random = kafka_toy.broker, kafka_toy.topic("site"), Random(0)
    lines = gzip.decompress((data / "captures" / "zetaswitch" / "conn.log.gz").read_bytes()).splitlines()
    hullwatch("train", "zeek", "-", "--state", tmp_path / "zeek", input=b"\n".join(lines[:4000]).decode())
    (tmp_path / "conn.log").write_bytes(b"\n".join(lines))
    Cluster(broker.address, kafka_toy.pipeline.kafka).ensure({topic: Topic(7, {"max.message.bytes": "5000000"})})
    with closing(KafkaProducer(bootstrap_servers=broker.address, linger_ms=50, max_request_size=5 << 20)) as producer:
        producer.send(topic, b'{"uid": "%b"}' % (b"x" * 1_200_000), partition=0)
        for line in lines:
            producer.send(topic, line, partition=0 if line.startswith(b"#") else random.randrange(6))
        producer.flush(60)
    settings = f"name={kafka_toy.name}", "output.publish=all", "baseline.every=1e9", "retrain.every=1e9"
    arguments = ["--brokers", broker.address, "--topic", topic, *(f"--set={each}" for each in settings)]
    expected = hullwatch("classify", "zeek", tmp_path / "conn.log", "--state", tmp_path / "zeek").stdout.splitlines()
    with Daemon("zeek", tmp_path / "zeek", *arguments, "--set=kafka.client.max_partition_fetch_bytes=50000") as daemon:
        daemon.reaches("verdicts_total", len(expected))
        assert daemon.metric("rejects_total") == daemon.metric("rejects_total", reason="too_large") == 1
    found = {each["event"]["id"]: each["hullwatch"]["class"] for each in kafka_toy.verdicts()}
    differing = sum(found[each["event"]["id"]] != each["hullwatch"]["class"] for each in map(json.loads, expected))
    assert differing <= len(expected) / 1000
    assert len(set(found.values())) > 1


def test_topics_that_are_made_anew_or_emptied_lose_no_label_no_record_and_no_model(kafka_toy):
    toy, first, second = kafka_toy, connections(10), connections(30)
    with toy.daemon("--set=retrain.min_labels=1000") as daemon:
        toy.decide(daemon.ready(), first)
        toy.label(first)
        daemon.reaches("labels_waiting", 10)
        for purpose in ("labels", "size", "pace", "errors"):
            make_anew(toy, purpose)
        toy.label(second)
        toy.decide(daemon, second)
        daemon.reaches("labels_waiting", 40)
        # Records that are fetched before the new topic's id is noticed get their verdict twice.
        assert (daemon.metric("labels_total"), len({each["event"]["id"] for each in toy.verdicts()})) == (40, 40)

        def holds_model():
            return b"model/0" in [message.key for message in toy.broker.messages(toy.topic("models"))]

        make_anew(toy, "models")
        daemon.until(holds_model)
        with closing(KafkaAdminClient(bootstrap_servers=toy.broker.address)) as admin:
            admin.delete_records({TopicPartition(toy.topic("models"), 0): -1})
        daemon.until(lambda: daemon.log().count("Publishing it again") == 2 and holds_model())
    make_anew(toy, "labels")
    toy.label(connections(41))
    with toy.daemon("--role", "trainer", "--set=retrain.min_labels=1000") as trainer:
        trainer.reaches("labels_total", 41)


def test_a_restored_daemon_reads_on_from_where_its_backup_was_made(kafka_toy):
    toy, before, after, backup = kafka_toy, connections(10), connections(20), kafka_toy.folder / "backup.zip"
    with toy.daemon("--set=retrain.min_labels=1000") as daemon:
        toy.decide(daemon.ready(), before)
        toy.label(before)
        daemon.reaches("labels_waiting", 10)
        toy.command("backup", ..., backup)
        toy.decide(daemon, after)
        toy.label(after)
        daemon.reaches("labels_waiting", 30)
    toy.command("restore", ..., backup, state=toy.folder / "restored")
    with toy.daemon("--set=retrain.min_labels=1000", state="restored") as daemon:
        daemon.reaches("labels_waiting", 30)
        assert (daemon.metric("verdicts_total"), daemon.metric("labels_total")) == (20, 20)
    assert classes(toy.verdicts()) == {"normal", "dos"}


def test_the_models_topic_has_only_settings_that_confluent_cloud_takes(toy):
    ((_, topic),) = topics_for(toy.pipeline, ["models"]).items()
    assert (list(topic.configs), list(topic.optional)) == (["cleanup.policy"], ["segment.bytes"])
    assert int(topic.optional["segment.bytes"]) >= 52_428_800


def test_a_scorer_loads_no_training_code():
    modules = "hullwatch.cli.main, hullwatch.service.roles, hullwatch.service.edge.builder, hullwatch.service.health"
    done = subprocess.run([sys.executable, "-c", f"import sys, {modules}; print(*sys.modules)"], capture_output=True)
    loaded = done.stdout.decode().split()
    training = (
        "hullwatch.service.train",
        "hullwatch.learning.fitting.fit",
        "hullwatch.learning.learner",
        "hullwatch.svm.solver.s",
    )
    assert "hullwatch.service.scoring.scorer" in loaded
    assert [name for name in loaded if name.startswith((*training, "sklearn", "cvxpy", "river"))] == []
