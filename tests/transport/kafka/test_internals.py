"""The parts of kafka-python that `internals.py` rests on. `test_batches.py` and `test_group.py` try it on a broker."""

import ast
from inspect import getsource
from pathlib import Path
from pkgutil import resolve_name
from zlib import crc32

import pytest

from hullwatch.transport.kafka import internals

CHECKSUMS = {
    "kafka.consumer.fetcher:Fetcher._parse_fetched_data": "123966db",
    "kafka.consumer.fetcher:Fetcher.PartitionRecords": "0c542631",
    "kafka.record.default_records:DefaultRecord.__init__": "fcf75f9d",
    "kafka.record.default_records:DefaultRecordBatch.__init__": "b7960ddc",
    "kafka.record.default_records:DefaultRecordBatch.__iter__": "a8360d27",
    "kafka.record.default_records:DefaultRecordBatch._maybe_uncompress": "6b7ceca2",
    "kafka.record.memory_records:MemoryRecords.next_batch": "86012836",
    "kafka.coordinator.consumer:ConsumerCoordinator.request_rejoin": "04db1d6e",
    "kafka.coordinator.consumer:ConsumerCoordinator.need_rejoin": "dcfc1c40",
    "kafka.coordinator.consumer:ConsumerCoordinator.ensure_active_group": "b4b0e0d7",
    "kafka.coordinator.consumer:ConsumerCoordinator.poll": "1602645e",
    "kafka.producer.producer_batch:ProducerBatch": "a452db1f",
    "kafka.producer.future:FutureRecordMetadata.__init__": "7f7b9a81",
    "kafka.producer.record_accumulator:RecordAccumulator.append": "ba03554f",
    "kafka.producer.record_accumulator:RecordAccumulator.split_and_reenqueue": "a53daa99",
    "kafka.record.memory_records:MemoryRecordsBuilder": "5e64cd19",
    "kafka.record.default_records:DefaultRecordBatchBuilder": "6ec9f7b1",
}
"""Of their source in kafka-python 3.0.13."""


@pytest.mark.parametrize("name", CHECKSUMS)
def test_the_clients_internals_are_as_they_were_read(name):
    checksum = f"{crc32(getsource(resolve_name(name)).encode()):08x}"
    assert checksum == CHECKSUMS[name], f"{name} has changed. Check internals.py against it, then note {checksum} here."


def test_no_other_file_reaches_into_the_client():
    def is_foreign(node):
        is_private = isinstance(node, ast.Attribute) and node.attr.startswith("_") and node.attr != "_replace"
        return is_private and not node.attr.endswith("__") and ast.unparse(node.value) not in ("self", "cls")

    files = Path(internals.__file__).parent.glob("*.py")
    assert [file.name for file in files if any(map(is_foreign, ast.walk(ast.parse(file.read_text()))))] == [
        "internals.py"
    ]
