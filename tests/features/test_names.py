import numpy as np
import pytest

from hullwatch.data.batch import Batch
from hullwatch.features import recent_facts
from hullwatch.formats.decoders import decoder_for
from tests.formats.samples import CONN, ZEEK, assert_same, decode, line
from tests.formats.test_suricata import FLOW, SURICATA

NOW = CONN["ts"]


def dns(query, answers=(), uid="D", client="10.0.0.1", before=5):
    return line({"ts": NOW - before, "uid": uid, "id.orig_h": client, "query": query, "answers": list(answers)})


def http(host, uid="C1"):
    return line({"ts": NOW, "uid": uid, "trans_depth": 1, "host": host})


@pytest.mark.parametrize(
    ("records", "domain"),
    [
        ([], ""),
        ([dns("a.example", ["192.0.2.7"])], "a.example"),
        ([dns("a.example", ["192.0.2.7"]), http("B.example:8080")], "b.example"),
        ([dns("a.example", ["192.0.2.7"]), http("192.0.2.7")], "a.example"),
        ([http("b.example", uid="another")], ""),
        ([dns("a.example", ["192.0.2.7"]), dns("later.example", ["192.0.2.7"], before=-1)], "a.example"),
        ([dns("own.example", ["192.0.2.7"]), dns("b.example", ["192.0.2.7"], client="10.0.0.2")], "own.example"),
        ([dns("resolved.example", ["192.0.2.7"], client="10.0.0.53")], "resolved.example"),
    ],
)
def test_a_destination_is_named_by_its_own_connection_or_else_by_the_answer_before_it(records, domain):
    assert decode(ZEEK, [*records, line(CONN)]).batch.flows.domain.tolist() == [domain]


def test_a_dns_connection_has_its_last_query_and_the_count_of_distinct_ones():
    flows = decode(ZEEK, [*(dns(name, uid="C1") for name in ("a.x", "b.x", "A.x.")), line(CONN)]).batch.flows
    assert (flows.query.tolist(), flows.queries.tolist()) == (["a.x"], [2])


@pytest.mark.parametrize(
    "event",
    [
        {"event_type": "tls", "flow_id": 77, "tls": {"sni": "a.example"}},
        {"event_type": "http", "flow_id": 77, "http": {"hostname": "a.example"}},
        {"event_type": "dns", "dns": {"rrname": "a.example", "rdata": "192.0.2.7"}},
        {"event_type": "dns", "dns": {"rrname": "a.example", "grouped": {"A": ["192.0.2.7"]}}},
        {"event_type": "dns", "dns": {"queries": [{"rrname": "a.example"}], "answers": [{"rdata": "192.0.2.7"}]}},
    ],
)
def test_suricatas_events_name_its_flows(event):
    events = [line({"timestamp": "2023-11-14T22:13:20+0000", "flow_id": 5} | event)] * 30
    assert decode(SURICATA, [*events, line(FLOW)]).batch.flows.domain.tolist() == ["a.example"]


def test_batch_sizes_change_nothing_even_while_old_names_are_evicted(monkeypatch):
    monkeypatch.setattr(recent_facts, "ENTRIES", 16)
    picks = np.random.default_rng(0).integers(20, size=(150, 3)).tolist()
    messages = [
        message
        for a, b, c in picks
        for message in (
            dns(f"{a}.x", [f"192.0.2.{b}"], f"C{c}"),
            line(CONN | {"uid": f"C{a}", "id.resp_h": f"192.0.2.{c}"}),
        )
    ]
    whole, decoder = decode(ZEEK, messages).batch, decoder_for(ZEEK, "site")
    assert 0 < whole.flows.domain.known.sum() < 100
    parts = [decoder.decode(part := messages[at : at + 7], [None] * len(part)).batch for at in range(0, 300, 7)]
    assert_same(Batch.concatenate(parts), whole)
