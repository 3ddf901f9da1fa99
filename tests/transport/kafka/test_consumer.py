import time
from contextlib import closing
from functools import partial
from secrets import token_hex

import pytest
from kafka import KafkaProducer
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


@pytest.fixture
def topic():
    return f"site-{token_hex(3)}"


@pytest.fixture
def source(broker, topic, tmp_path):
    """Of a site with three partitions."""
    site = replace(ZEEK, sites={"site": topic})
    with (
        closing(Database(tmp_path / "positions.db", durable=False)) as db,
        closing(TopicWatch(Cluster(broker.address, Kafka()), {topic: Topic(3)})) as watch,
        closing(KafkaSource(watch, site, TopicPositions(db, topic), tmp_path, from_now=False)) as source,
    ):
        yield source


def poll_into(read, source):
    read.extend(value for delivery in source.poll(0.05) for value in delivery.values)
    return len(read)


def test_a_partition_is_not_taken_for_idle_by_a_fetch_that_went_stale_during_scoring(
    broker, topic, source, monkeypatch
):
    monkeypatch.setattr("hullwatch.transport.kafka.consumer.LAG_SECONDS", 3600)
    poll = partial(poll_into, read := [], source)
    with closing(Cluster(broker.address, Kafka()).producer()) as sensor:

        def send(value, partition, place):
            sensor.send(topic, value, partition=partition, timestamp_ms=1_700_000_000_000 + place).get(60)
            time.sleep(3 * IDLE_WAIT_SECONDS)

        send(b"start", 0, 0)
        until(poll)
        poll()
        send(b"second", 0, 2)
        poll()
        send(b"third", 1, 3)  # This answers the fetch that the poll has sent ahead.
        send(b"first", 2, 1)
        until(lambda: poll() == 4)
    assert read == [b"start", b"first", b"second", b"third"]


def test_an_open_transaction_holds_back_only_its_own_partition(broker, topic, source, monkeypatch):
    monkeypatch.setattr("hullwatch.transport.merge.STALL_SECONDS", 3600)
    poll = partial(poll_into, read := [], source)
    with closing(KafkaProducer(bootstrap_servers=broker.address, transactional_id=topic)) as shipper:
        shipper.init_transactions()
        broker.send(topic, [(None, b"before")], lambda key: 0)
        shipper.begin_transaction()
        shipper.send(topic, b"open", partition=0).get(60)
        broker.send(topic, [(None, b"beside"), (None, b"after")], lambda key: 1)
        until(lambda: poll() == 3, 40)
        shipper.commit_transaction()
        until(lambda: poll() == 4)
    assert read == [b"before", b"beside", b"after", b"open"]


def test_tombstones_are_passed_over_and_leave_no_lag(broker, topic, source):
    poll = partial(poll_into, read := [], source)
    with closing(KafkaProducer(bootstrap_servers=broker.address)) as shipper:
        for partition, value in ((0, None), (1, None), (1, b"record"), (1, None)):
            shipper.send(topic, value, b"key", partition=partition).get(60)
    until(lambda: poll() and not source.lag["site"])
    assert read == [b"record"]
