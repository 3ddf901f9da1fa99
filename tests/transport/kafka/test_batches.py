"""Whole batches against kafka-python's own reading and writing of single messages, on a real broker."""

from contextlib import closing
from secrets import token_hex

import pytest
from kafka import KafkaProducer, TopicPartition, errors
from kafka.consumer.fetcher import ConsumerRecord

from hullwatch.config.sections import Kafka, KafkaClient
from hullwatch.errors import HullwatchError
from hullwatch.transport.kafka.batch_reader import deliveries_of
from hullwatch.transport.kafka.cluster import Cluster, Topic
from hullwatch.transport.kafka.internals import BatchBody, poll_whole_batches
from hullwatch.transport.kafka.producer import Producer
from tests.rig import until

MESSAGES = [
    (None, b"no key"),
    (b"", b"empty key"),
    (b"tombstone", None),
    (b"empty value", b""),
    (b"k" * 200, b"v" * 70_000),
]
MESSAGES += [(b"key %d" % number, b"x" * number) for number in range(300)]


def new_topic(broker, partitions=1, **configs):
    name, configs = f"batches-{token_hex(3)}", {key.replace("_", "."): value for key, value in configs.items()}
    Cluster(broker.address, Kafka()).ensure({name: Topic(partitions, configs)})
    return name


def read_whole(broker, topic, start, end):
    with closing(Cluster(broker.address, Kafka()).consumer(fetch_max_wait_ms=20)) as consumer:
        poll_whole_batches(consumer)
        consumer.assign([partition := TopicPartition(topic, 0)])
        consumer.seek(partition, start)
        found = []

        def read():
            for each in (each for part in consumer.poll(200).values() for each in deliveries_of("site", part)):
                found.extend(zip(each.offsets.tolist(), each.sent.tolist(), each.keys, each.values, strict=True))
            return consumer.position(partition) >= end

        until(read)
    return found


@pytest.mark.parametrize(
    ("codec", "clock"),
    [*((codec, "CreateTime") for codec in (None, "gzip", "snappy", "lz4", "zstd")), ("lz4", "LogAppendTime")],
)
def test_whole_batches_hold_the_same_messages_from_any_offset(broker, codec, clock):
    topic = new_topic(broker, message_timestamp_type=clock)
    with closing(KafkaProducer(bootstrap_servers=broker.address, compression_type=codec, linger_ms=200)) as producer:
        for number, (key, value) in enumerate(MESSAGES):
            headers = [("trace", b"t" * number)] * (number % 3)
            producer.send(topic, value, key, headers, timestamp_ms=1_700_000_000_000 + (-1) ** number * 999 * number)
        producer.flush(60)
    expected = [(each.offset, each.timestamp / 1000, each.key, each.value) for each in broker.messages(topic)]
    assert len(expected) == len(MESSAGES)
    for start in (0, 17, len(MESSAGES) - 1):
        assert read_whole(broker, topic, start, len(MESSAGES)) == [
            each for each in expected[start:] if each[3] is not None
        ]


def test_an_aborted_transaction_and_its_markers_are_left_out(broker):
    topic = new_topic(broker)
    with closing(KafkaProducer(bootstrap_servers=broker.address, transactional_id=topic)) as producer:
        producer.init_transactions()
        for value in (b"first", b"aborted", b"last"):
            producer.begin_transaction()
            producer.send(topic, value)
            producer.flush(60)
            producer.abort_transaction() if value == b"aborted" else producer.commit_transaction()
    assert [(offset, value) for offset, _, _, value in read_whole(broker, topic, 0, 6)] == [(0, b"first"), (4, b"last")]


@pytest.mark.parametrize(
    ("data", "records"),
    [
        pytest.param(b"\x0e\0\0\0\x01\x02v", 1, id="cut short"),
        pytest.param(b"\x0e\0\0\0\x01\x02v\0", 2, id="fewer records than it says"),
        pytest.param(b"\x0e\0\0\0\x01\x02v\0" * 2, 1, id="more records than it says"),
        pytest.param(b"\x0e\0\0\0\x01\x7ev\0", 1, id="a value beyond its record"),
        pytest.param(b"\x0e\0\0\0\x7e\x02v\0", 1, id="a key beyond its record"),
        pytest.param(b"\xff" * 40, 1, id="an endless number"),
    ],
)
def test_a_batch_whose_lengths_do_not_add_up_is_named(data, records):
    def polled(data, records):
        body = BatchBody(memoryview(data), records, 40, 0, True, 0)
        return [ConsumerRecord("zeek", 3, 0, 40, 0, 0, None, body, [], None, -1, -1, -1)]

    assert [each.values for each in deliveries_of("site", polled(b"\x0e\0\0\0\x01\x02v\0", 1))] == [[b"v"]]
    with pytest.raises(errors.CorruptRecordError, match=r"zeek\[3\], offset 40"):
        list(deliveries_of("site", polled(data, records)))


@pytest.mark.parametrize(
    ("partitions", "client", "configs"),
    [
        pytest.param(1, {}, {}, id="defaults"),
        pytest.param(3, {"batch_size": 2000, "enable_idempotence": False}, {}, id="small batches on three partitions"),
        pytest.param(
            1, {"compression_type": "none"}, {"max_message_bytes": "9000"}, id="the topic refuses whole batches"
        ),
    ],
)
def test_many_messages_arrive_as_if_each_were_sent_alone(broker, partitions, client, configs):
    many, alone = (new_topic(broker, partitions, **configs) for _ in range(2))
    keys = [b"key %d" % number for number in range(400)]
    values = [b"%d" % number * (1500 if number == 70 else number % 90) for number in range(400)]
    with closing(Producer(Cluster(broker.address, Kafka(client=KafkaClient(**client))))) as producer:
        producer.send(alone, keys, values)
        producer.send(many, keys[:1], values[:1])
        producer.send_many(many, keys[1:-1], values[1:-1])
        producer.send(many, keys[-1:], values[-1:])
        until(lambda: producer.delivered(1))
    found, expected = (
        sorted((m.partition, m.offset, m.key, m.value) for m in broker.messages(t)) for t in (many, alone)
    )
    assert found == expected
    assert len(found) == 400


def test_a_message_that_a_topic_refuses_is_an_error_wherever_it_lies_in_its_batch(broker):
    topic, values = (
        new_topic(broker, max_message_bytes="500"),
        [b"small"] * 3 + [token_hex(1000).encode()] + [b"small"] * 20,
    )
    with closing(Producer(Cluster(broker.address, Kafka()))) as producer:
        producer.send_many(topic, [b"key"] * len(values), values)
        with pytest.raises(HullwatchError, match=f"cannot write to {topic}"):
            until(lambda: producer.delivered(1), 20)
