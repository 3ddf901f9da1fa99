from dataclasses import replace

from hullwatch.transport import repeats
from hullwatch.transport.interfaces import Delivery


def test_a_delivery_larger_than_the_table_loses_only_its_repeats_and_no_header(monkeypatch):
    monkeypatch.setattr(repeats, "REMEMBERED_MESSAGES", 100)
    lines = [b"#fields", *(b"%d" % number for number in range(350)), b"#fields", b"#fields"]
    delivery = Delivery.of_past("zeek", "zeek", [*lines, b"349", b"300"])
    kept, slots, dropped = repeats.Repeats().drop_from(replace(delivery, keys=[None] * len(delivery)))
    assert (list(kept.values), len(slots), len(dropped)) == (lines, len(lines), 2)
