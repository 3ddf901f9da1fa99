"""Three real brokers."""

from contextlib import ExitStack, closing

import pytest
from kafka import KafkaConsumer, TopicPartition

from hullwatch.transport.kafka.cluster import Cluster, Topic, describe
from tests.needs import program
from tests.rig import Broker
from tests.toy import SENSORS, Toy, connections, sensors

pytestmark = pytest.mark.broker


def test_labels_and_models_are_replicated_and_a_partition_without_a_leader_is_waited_for(tmp_path, trained_toy):
    program("java")
    program("mvn")
    with ExitStack() as stack:
        first = stack.enter_context(Broker(tmp_path / "first"))
        # The offsets topic has one replica. Made now, it cannot land on the broker that is stopped below.
        with closing(KafkaConsumer(bootstrap_servers=first.address, group_id="first")) as consumer:
            consumer.committed(TopicPartition("none", 0))
        _, third = (stack.enter_context(first.follower(tmp_path / f"broker-{node}", node)) for node in (2, 3))
        toy, before, after = Toy(tmp_path, trained_toy, first), connections(300), connections(301)
        cluster = Cluster(first.address, toy.pipeline.kafka)
        admin = stack.enter_context(closing(cluster.admin()))
        admin.create_topics({toy.topic(name): {"assignments": {0: [1], 1: [3]}} for name in SENSORS})
        admin.create_topics({toy.topic("labels"): {"assignments": {0: [2]}}})
        cluster.ensure({toy.topic(name): Topic() for name in (*SENSORS, "labels")})

        with toy.daemon("--set=join.wait=60") as daemon:
            toy.decide(daemon.ready(), before)
            assert f"{toy.topic('labels')} has one replica on 3 brokers" in daemon.log()
            assert describe(admin, [toy.topic("models")])[toy.topic("models")].replicas == 3
            third.stop()
            daemon.until(lambda: "no leader" in daemon.get("/readyz")[1])
            toy.send(after[:100], partition=lambda key: 0)
            toy.wait(daemon, after[:100])
        with toy.daemon("--set=join.wait=60") as daemon:
            daemon.until(lambda: "no leader" in daemon.log())
            third.start()
            toy.decide(daemon.ready(), after[100:])
            toy.label(after)
            daemon.reaches("labels_total", len(after))
        verdicts = toy.verdicts()
        assert len(verdicts) == len(before + after)
        assert all(sensors(verdict) == set(SENSORS) for verdict in verdicts)
