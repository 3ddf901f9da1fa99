import time
from contextlib import closing
from secrets import token_hex

from msgspec.structs import replace

from hullwatch.config.sections import Kafka
from hullwatch.store.database import Database
from hullwatch.store.positions import TopicPositions
from hullwatch.transport.kafka.cluster import Cluster, Topic
from hullwatch.transport.kafka.consumer import KafkaSource
from hullwatch.transport.kafka.watch import TopicWatch
from hullwatch.transport.merge import IDLE_WAIT_SECONDS
from tests.formats.samples import ZEEK
from tests.rig import until


def test_a_partition_is_not_taken_for_idle_by_a_fetch_that_went_stale_during_scoring(broker, tmp_path, monkeypatch):
    monkeypatch.setattr("hullwatch.transport.kafka.consumer.LAG_SECONDS", 3600)
    cluster, topic, read = Cluster(broker.address, Kafka()), f"site-{token_hex(3)}", []
    with (
        closing(Database(tmp_path / "positions.db", durable=False)) as db,
        closing(TopicWatch(cluster, {topic: Topic(3)})) as watch,
        closing(cluster.producer()) as sensor,
        closing(
            KafkaSource(
                watch, replace(ZEEK, sites={"site": topic}), TopicPositions(db, topic), tmp_path, from_now=False
            )
        ) as source,
    ):

        def send(value, partition, place):
            sensor.send(topic, value, partition=partition, timestamp_ms=1_700_000_000_000 + place).get(60)
            time.sleep(3 * IDLE_WAIT_SECONDS)

        def poll():
            read.extend(value for delivery in source.poll(0.05) for value in delivery.values)
            return len(read)

        send(b"start", 0, 0)
        until(poll)
        poll()
        send(b"second", 0, 2)
        poll()
        send(b"third", 1, 3)  # This answers the fetch that the poll has sent ahead.
        send(b"first", 2, 1)
        until(lambda: poll() == 4)
    assert read == [b"start", b"first", b"second", b"third"]
