import json
from itertools import chain

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from hullwatch.transport.interfaces import Delivery
from hullwatch.transport.merge import IDLE_WAIT_SECONDS, STALL_SECONDS, PartitionMerge, WriteOrder
from tests.formats.samples import ZEEK


def messages(partition, sent, written=None, first=0):
    values = [
        json.dumps({"ts": time, "uid": f"C{partition}.{first + n}", "query": "a.example"}).encode()
        for n, time in enumerate(written or sent)
    ]
    offsets = first + np.arange(len(sent))
    return Delivery("site", "topic", values, [None] * len(sent), np.full(len(sent), partition), offsets, np.array(sent))


def times(delivery):
    return [json.loads(value)["ts"] for value in delivery.values] if delivery else []


def drain(partitions, fetches):
    """Fetch a backlog in the given steps and then the rest, releasing after each."""
    merge, fetched, found = PartitionMerge(range(len(partitions)), WriteOrder(ZEEK)), [0] * len(partitions), []
    for number, count in [*fetches, *((number, 1000) for number in range(len(partitions)))]:
        if sent := partitions[number][fetched[number] : fetched[number] + count]:
            merge.add(messages(number, sent, first=fetched[number]), 0.0)
            fetched[number] += len(sent)
        unread = [number for number, each in enumerate(partitions) if fetched[number] < len(each)]
        released = merge.release(unread, 1.0)
        found += zip(released.partitions.tolist(), released.offsets.tolist(), strict=True) if released else ()
    return found


TIMES = st.lists(st.integers(0, 12).map(float), max_size=12)
FETCHES = st.lists(st.tuples(st.integers(0, 2), st.integers(1, 4)), max_size=25)


@given(st.tuples(*[TIMES.map(sorted)] * 3), FETCHES)
def test_a_backlog_comes_out_in_time_order(partitions, fetches):
    assert [partitions[number][offset] for number, offset in drain(partitions, fetches)] == sorted(chain(*partitions))


@given(st.tuples(TIMES, TIMES, TIMES), FETCHES)
def test_the_order_does_not_depend_on_the_fetches_and_keeps_each_partitions_own(partitions, fetches):
    order = drain(partitions, fetches)
    assert order == drain(partitions, [])
    for number, each in enumerate(partitions):
        assert [offset for partition, offset in order if partition == number] == list(range(len(each)))


def test_messages_of_one_millisecond_go_by_the_times_in_their_records():
    merge = PartitionMerge([0, 1], WriteOrder(ZEEK))
    merge.add(messages(0, [5.0, 5.0], written=[20, 40]), 0.0)
    merge.add(messages(1, [5.0, 5.0], written=[10, 30]), 0.0)
    assert times(merge.release([], 1.0)) == [10, 20, 30, 40]


def test_one_timestamp_from_the_future_holds_no_partition_back():
    order = drain(([1.0, 9e9, 3.0, 5.0], [2.0, 4.0, 6.0], []), [])
    assert order == [(0, 0), (1, 0), (0, 1), (0, 2), (1, 1), (0, 3), (1, 2)]


def test_the_wait_for_an_idle_partition_is_short_and_for_an_unreachable_one_bounded():
    for unread, wait in (([], IDLE_WAIT_SECONDS), ([1], STALL_SECONDS)):
        merge = PartitionMerge([0, 1], WriteOrder(ZEEK))
        merge.add(messages(0, [1.0, 2.0]), 100.0)
        released = [times(merge.release(unread, 100 + share * wait)) for share in (0, 0.9, 1.1)]
        assert released == [[], [], [1.0, 2.0]]
