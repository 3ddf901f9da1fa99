import bz2
import gzip
import re
import struct
import subprocess
import sys
from collections import Counter, defaultdict
from ipaddress import ip_address

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hullwatch.config.loading import load_pipeline
from hullwatch.data.batch import Batch
from hullwatch.errors import HullwatchError
from hullwatch.features.bgp_ratios import measured
from hullwatch.formats.bgp import minutes as bgp_minutes
from hullwatch.formats.bgp.mrt import is_mrt, read_mrt
from hullwatch.formats.decoders import decoder_for
from hullwatch.formats.files.file_reader import read_files
from hullwatch.formats.files.messages import messages_from
from tests.needs import program

PIPELINE = load_pipeline("bgp")
NOON = 1_600_000_020 - 1_600_000_020 % 86_400 + 43_200


def record(second, message, kind=2, peer=1):
    addresses = ip_address(f"192.0.2.{peer}").packed + ip_address("192.0.2.254").packed
    body = struct.pack(">IIHH", 64500, 64501, 0, 1) + addresses
    body += b"\xff" * 16 + struct.pack(">HB", 19 + len(message), kind) + message
    return struct.pack(">IHHI", NOON + second, 16, 4, len(body)) + body


def update(second, announced=(), withdrawn=(), path=(1, 2), origin=0, peer=1):
    def prefixes(numbers):
        return b"".join(bytes([24, 10, 0, number]) for number in numbers)

    as_path = struct.pack(f">BB{len(path)}I", 2, len(path), *path)
    attributes = bytes([64, 1, 1, origin, 64, 2, len(as_path)]) + as_path + bytes([64, 3, 4, 192, 0, 2, peer])
    parts = (prefixes(withdrawn), attributes if announced else b"")
    return record(second, b"".join(struct.pack(">H", len(p)) + p for p in parts) + prefixes(announced), peer=peer)


def keepalive(second):
    return record(second, b"", kind=4)


@pytest.fixture
def dump(tmp_path):
    def write(*records, name="updates"):
        (tmp_path / name).write_bytes(b"".join(records))
        return str(tmp_path / name)

    return write


def minutes(*paths):
    return Batch.concatenate([decoded.batch for decoded in read_mrt(PIPELINE, paths)])


def column(batch, name):
    return batch.numbers[:, PIPELINE.numbers.index(name)].tolist()


def test_a_minute_worked_by_hand(dump):
    long = tuple(range(10, 21))
    records = [
        update(0, [1, 2]),
        update(5, [1]),
        update(9, [1], peer=2),
        update(20, [2], withdrawn=[1], path=long, origin=2),
        update(30, withdrawn=[1, 7]),
        update(59, [1], path=(1, 3, 2), origin=1),
    ]
    batch = minutes(dump(*records))

    assert dict.fromkeys(measured(PIPELINE), 0) | {
        "announcements": 5,
        "withdrawals": 2,
        "announced_prefixes": 6,
        "withdrawn_prefixes": 3,
        "duplicate_announcements": 1,
        "implicit_withdrawals": 1,
        "duplicate_withdrawals": 1,
        "mean_path_length": 4,
        "mean_unique_path_length": 5,
        "max_path_length": 11,
        "max_path_length_is_11": 1,
        "max_edit_distance": 11,
        "max_edit_distance_is_11": 1,
        "mean_edit_distance": 8,
        "messages_per_second": 0.1,
        "origin_igp": 3,
        "origin_egp": 1,
        "origin_incomplete": 1,
        "mean_message_size": round(np.mean([len(r) - 12 for r in records])),
    } == {name: column(batch, name)[0] for name in measured(PIPELINE)}
    assert len(measured(PIPELINE)) == 37


def test_a_minute_with_no_updates_is_a_record(dump):
    batch = minutes(dump(keepalive(0), update(60, [1]), update(200, [2]), keepalive(250)))

    assert column(batch, "announcements") == [0, 1, 0, 1, 0]
    assert batch.flows.start.tolist() == [NOON + 60 * minute for minute in range(5)]
    assert batch.reported.all()


def test_consecutive_files_are_one_series(dump):
    batch = minutes(dump(update(0, [1]), name="a"), dump(update(30, [1]), update(130, [2]), name="b"))

    assert column(batch, "announcements") == [2, 0, 1]
    assert column(batch, "duplicate_announcements") == [1, 0, 0]


@pytest.mark.parametrize("start", [0, 10**7], ids=["another collector", "months later"])
def test_a_file_from_another_time_begins_a_new_series(dump, start):
    first = dump(update(0, [1]), update(60, [2]), name="a")
    batch = minutes(first, dump(update(start, [1, 3]), name="b"))

    assert column(batch, "announced_prefixes") == [1, 1, 2]
    assert column(batch, "duplicate_announcements") == [0, 0, 0]
    assert len(set(batch.ids)) == 3
    assert list(batch.ids[:2]) == list(minutes(first).ids)


def test_replayed_minutes_reach_each_sensor_with_the_ratios_that_the_file_gives(dump):
    path = dump(*(update(60 * minute, range(minute + 1), path=range(1, minute + 2)) for minute in range(15)))
    whole = Batch.concatenate([chunk.batch for _, chunk in read_files(PIPELINE, [path])])
    assert column(whole, "announced_prefixes_ratio_10m")[-1] > 2

    for sensor, (columns, _) in PIPELINE.spans.items():
        decoder = decoder_for(PIPELINE, sensor)
        values = [value for chunk in messages_from(PIPELINE, [path]) for value in chunk.values[sensor]]
        streamed = Batch.concatenate([decoder.decode([value], [None]).batch for value in values])
        assert list(streamed.ids) == list(whole.ids)
        assert streamed.numbers[:, columns] == pytest.approx(whole.numbers[:, columns])


def test_old_routes_are_forgotten_so_that_memory_is_bounded(dump, monkeypatch):
    monkeypatch.setattr(bgp_minutes, "REMEMBERED_ROUTES", 4)
    batch = minutes(dump(update(0, range(12)), update(60, [11]), update(120, [0])))

    assert column(batch, "duplicate_announcements") == [0, 1, 0]


FIRST, SECOND = update(0, [1]), update(60, [2])


@pytest.mark.parametrize(
    ("tail", "cause"),
    [
        (update(120, [3])[:-3], "cut short"),
        (update(120, [3])[:5], "cut short"),
        (b"<html>Not found</html>", "not a BGP message"),
        (struct.pack(">IHHI", NOON, 16, 4, 2**31), "not a BGP message"),
        (update(10**8, [3]), "time jumps"),
    ],
)
def test_a_fault_is_placed_after_the_minutes_before_it(dump, tail, cause):
    read = []
    with pytest.raises(HullwatchError, match=rf"record 3 \(uncompressed byte {len(FIRST + SECOND)}\).*{cause}"):
        read.extend(decoded.batch for decoded in read_mrt(PIPELINE, [dump(FIRST, SECOND, tail)]))

    assert column(Batch.concatenate(read), "announcements") == [1, 1]


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress])
@pytest.mark.parametrize("kept", [20, -4])
def test_a_cut_archive_is_never_taken_for_a_whole_one(dump, compress, kept):
    whole = compress(FIRST + SECOND)
    assert len(minutes(dump(whole))) == 2

    cut = dump(whole[:kept])
    assert is_mrt(cut)
    with pytest.raises(HullwatchError, match="cut short"):
        minutes(cut)


def test_a_routing_table_is_told_from_updates(dump):
    with pytest.raises(HullwatchError, match=r"record 1 .*routing table"):
        minutes(dump(struct.pack(">IHHI", NOON, 13, 1, 8) + bytes(8)))


def test_a_damaged_message_is_a_reject_and_its_neighbours_count(dump):
    chunks = list(read_mrt(PIPELINE, [dump(FIRST, record(1, b"\x00\x00\x00\x40\x40\x02"), update(2, [2]))]))

    assert [reject.reason for chunk in chunks for reject in chunk.rejects] == ["malformed"]
    assert column(Batch.concatenate([chunk.batch for chunk in chunks]), "announcements") == [2]


@given(st.lists(st.tuples(st.integers(0, len(FIRST + SECOND) - 1), st.integers(0, 255)), min_size=1, max_size=6))
def test_any_damage_gives_minutes_or_a_placed_error(tmp_path_factory, damage):
    content, path = bytearray(FIRST + SECOND), tmp_path_factory.getbasetemp() / "damaged"
    for offset, byte in damage:
        content[offset] = byte
    path.write_bytes(content)
    try:
        outcome = f"{len(minutes(str(path)))} minutes"
    except HullwatchError as error:
        outcome = str(error)

    assert re.search(r"^[1-9]\d* minutes|MRT record \d \(", outcome)


def test_a_cut_after_a_damaged_first_message_is_placed(dump):
    with pytest.raises(HullwatchError, match=r"record 2 .*cut short"):
        minutes(dump(struct.pack(">IHHI", NOON, 16, 4, 3) + bytes(3), SECOND[:-3]))


def test_without_the_extra_no_minute_is_made_up(dump, monkeypatch):
    monkeypatch.setitem(sys.modules, "ftlbgp", None)

    with pytest.raises(HullwatchError, match=r"hullwatch\[mrt\]"):
        next(read_mrt(PIPELINE, [dump(FIRST)]))


def test_a_table_is_not_mrt(dump):
    assert not is_mrt(dump(gzip.compress(b"0,0,0,8,58,4,130\n")))


@pytest.mark.parametrize("name", ["ris.rrc06.updates.1427846400.gz", "routeviews.route-views.jinx.updates.*"])
def test_counts_equal_bgpdumps_on_real_updates(data, name):
    path = str(next((data / "bgp").glob(name)))

    def bgpdump(*options):
        return subprocess.run([program("bgpdump"), *options, path], capture_output=True, text=True, check=True).stdout

    expected, routes = defaultdict(Counter), {}
    for _, time, kind, peer, _, prefix, *attributes in (line.split("|") for line in bgpdump("-m").splitlines()):
        counts, before = expected[int(time) // 60], routes.get((peer, prefix))
        if kind == "W":
            counts.update(withdrawn_prefixes=1, duplicate_withdrawals=before == [])
        elif kind == "A":
            attributes = attributes[:6]
            counts["announced_prefixes"] += 1
            counts["duplicate_announcements" if before == attributes else "implicit_withdrawals"] += bool(before)
            counts["max_path_length"] = max(counts["max_path_length"], len(attributes[0].split()))
        routes[peer, prefix] = attributes
    first = min(expected)
    for message in bgpdump().split("\n\n")[:-1]:
        counts, announces = expected[first + int(message.split(":")[2])], "ANNOUNCE" in message
        counts.update(announcements=announces, withdrawals="WITHDRAW" in message)
        counts.update({f"origin_{o}": announces and f"ORIGIN: {o.upper()}" in message for o in ("igp", "incomplete")})

    batch = minutes(path)
    for feature in {feature for counts in expected.values() for feature in counts}:
        assert column(batch, feature) == [expected[minute][feature] for minute in sorted(expected)], feature
