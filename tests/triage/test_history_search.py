import csv
import json
from dataclasses import replace
from ipaddress import ip_address, ip_network
from urllib.parse import quote

import communityid
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from hullwatch.data.arrays import id_column
from hullwatch.errors import HullwatchError
from hullwatch.store.history import parts
from hullwatch.store.history.archiver import Archiver
from hullwatch.store.history.query import PLACES
from hullwatch.store.history.skipping import may_contain, may_mention
from hullwatch.store.state import State
from hullwatch.triage.history_export import csv_lines
from hullwatch.triage.host_period import host_search
from tests import planting
from tests.histories import duck, found_ids, searched, store
from tests.planting import DAY, HOUR, ZEEK
from tests.rig import ROOT, hullwatch

FLOW = communityid.FlowTuple.make_tcp("192.168.99.7", "203.0.113.9", 40_000, 443)
PROTOCOLS = [("tcp", 6), ("udp", 17), ("icmp", 1)]
EVIL = ["evil-0", "evil-1"]


@pytest.fixture(scope="module")
def state(tmp_path_factory):
    """Some of it is in files of several row groups, and some waits."""
    with State(tmp_path_factory.mktemp("history"), ZEEK, create=True) as state, pytest.MonkeyPatch.context() as patch:
        patch.setattr(parts, "GROUP_ROWS", 100)
        store(state, planting.browsing(20, 3000, length=2 * DAY))
        evil = {"domain": "cdn.example.org", "source_domain": "reception-pc", "source_mac": "02:00:5e:10:00:01"}
        store(state, planting.connections("evil", [HOUR, DAY + HOUR], "192.168.99.7", "203.0.113.9", **evil))
        store(state, planting.connections("six", [5], "fd00::7", "2001:db8::9", 8443, domain="=notexample.org"))
        Archiver(state.history).step()
        store(state, planting.connections("dns", [9], "192.168.9.9", "10.0.0.53", 53, query="Example.org"))
        yield state


@pytest.mark.parametrize(
    ("pasted", "expected"),
    [
        *(
            (text, EVIL)
            for text in ("203.0.113.9", "203.0.113.9,", "203[.]0[.]113[.]9", "203.0.113.9:443", "203.0.113")
        ),
        *((text, EVIL) for text in ("192.168.99.*", "192.168.96.0/20", "http://203.0.113.9/a.php", "*.example.org")),
        *((text, EVIL) for text in ("hxxps://user@CDN.example[.]org:8443/x?y=1", '"cdn.example.org."', "cdn")),
        *((text, ["six-0"]) for text in ("2001:DB8:0::9", "[2001:db8::9]:8443", "2001:db8::/32", "8443", "six-0")),
        *((text, EVIL) for text in ("Reception-PC", "02-00-5E-10-00-01")),
        *(
            (text, EVIL)
            for text in ('["203.0.113.9"]', '"id.resp_h": "203.0.113.9",', "dst=203.0.113.9", "203.0.113.9:")
        ),
        *((text, EVIL) for text in ("192.168.99.7 -> 203.0.113.9", "192.168.99.7,203.0.113.9", "203.0.113.9.443")),
        *((text, EVIL) for text in ("203.0.113.3-203.0.113.20", "203.000.113.009", "::ffff:203.0.113.9", "203.0.*.9")),
        *((text, EVIL) for text in ("cdn*", "*.EXAMPLE.*", r"cdn\.example\.org", "cdn [.] example [.] org!")),
        *((text, EVIL) for text in ("0200.5e10.0001", r"\\RECEPTION-PC\c$", "http://reception-pc/a,b")),
        *((text, ["six-0"]) for text in ("2001:db8:*", "8443/tcp", "tcp/8443", '{"uid":"six-0",', "2001:db8::9:")),
        *((text, []) for text in ("203.0.113.10-203.0.113.20", "c_n*", "c%n*", "dn*")),
        (quote(communityid.CommunityID().calc(FLOW), safe=""), ["evil-0"]),
        (communityid.CommunityID().calc(FLOW).rstrip("="), ["evil-0"]),
        ("example[.]org", ["dns-0", *EVIL]),
        ("example.org 53", ["dns-0"]),
        (communityid.CommunityID().calc(FLOW), ["evil-0"]),
        *((text, []) for text in ("203.0.113.90", "203.0.11.*", "' OR 1=1 --", "%", ".*", "a\0b", "\udcff")),
    ],
)
def test_it_takes_what_people_paste(state, pasted, expected):
    assert found_ids(state, pasted) == expected


def test_a_name_is_exact_unless_it_is_a_pattern(state):
    assert (found_ids(state, name="example.org"), found_ids(state, name="*.example.org")) == (["dns-0"], EVIL)


@pytest.mark.parametrize("fields", [{"address": "a.example"}, {"name": "a*b"}, {"since": "1h", "until": "2h"}])
def test_a_question_that_makes_no_sense_is_refused(state, fields):
    with pytest.raises(HullwatchError):
        searched(state, **fields)


def test_skipping_row_groups_loses_no_match(state):
    batch, random = planting.browsing(20, 3000, length=2 * DAY), np.random.default_rng(0)
    rows = list(
        zip(batch.ids.tolist(), batch.flows.source_ip.tolist(), batch.flows.destination_ip.tolist(), strict=True)
    )
    for row, bits in zip(random.choice(rows, 30), random.integers(15, 33, 30), strict=True):
        network = ip_network(f"{row[random.integers(1, 3)]}/{bits}", strict=False)
        expected = sorted(id_ for id_, *ends in rows if any(ip_address(end) in network for end in ends))
        assert [id_ for id_ in found_ids(state, address=str(network)) if id_.startswith("web")] == expected


@pytest.mark.parametrize("count", [1, 70, 5000])
def test_a_row_group_admits_to_every_id_and_address_and_rules_out_most_others(tmp_path, monkeypatch, count):
    monkeypatch.setattr(parts, "GROUP_ROWS", count)
    with State(tmp_path, ZEEK, create=True) as state:
        store(state, batch := planting.browsing(20, count, length=HOUR, name="é"))
        Archiver(state.history).step()
    (path,) = tmp_path.glob("history/*/*/*")
    with pa.OSFile(str(path)) as source:
        column = pq.read_metadata(path).row_group(0).column(1)
        assert all(may_contain(source, column, id_) for id_ in batch.ids.tolist())
        assert sum(may_contain(source, column, f"absent-{number}") for number in range(1000)) < 30
        column = pq.read_metadata(path).row_group(0).column(PLACES["destination.ip"])
        assert all(may_mention(source, column, address) for address in set(batch.flows.destination_ip.tolist()))
        assert not may_mention(source, column, "192.0.2.77")


def test_a_name_is_found_among_more_than_fit_a_usual_dictionary_and_behind_unset_ones(tmp_path):
    names = ["", *(f"{number:060}.example" for number in range(40_000))]
    with State(tmp_path, ZEEK, create=True) as state, pytest.MonkeyPatch.context() as patch:
        patch.setattr(parts, "GROUP_ROWS", 1 << 16)
        store(state, planting.connections("dns", range(len(names)), "10.0.0.1", "10.0.0.53", 53, query=names))
        Archiver(state.history).step()
        assert found_ids(state, name=names[-1]) == ["dns-40000"]


def test_each_flow_is_found_by_the_reference_packages_community_id(tmp_path):
    random, flows = np.random.default_rng(0), {}
    pools = ["10.0.0.1", "10.0.0.2", "9.255.0.200"], ["fd00::1", "fd00::2", "2001:db8::ff"]
    with State(tmp_path, ZEEK, create=True) as state:
        for number in range(40):
            ends, (transport, code) = random.choice(pools[number % 2], 2).tolist(), PROTOCOLS[number % 3]
            ports = [8, 0] if transport == "icmp" else random.choice([53, 255, 256, 65_535], 2).tolist()
            batch = planting.connections(str(number), [number], *ends, ports[1], transport=transport)
            store(state, batch.with_flows(source_port=np.array(ports[:1], float)))
            flow = communityid.FlowTuple(58 if code == 1 and number % 2 else code, *ends, *ports)
            flows.setdefault(communityid.CommunityID().calc(flow), []).append(f"{number}-0")
        Archiver(state.history).step()
        assert {id_: found_ids(state, id_) for id_ in flows} == {id_: sorted(own) for id_, own in flows.items()}


def test_a_uid_finds_a_connection_that_is_still_open(tmp_path):
    batch = planting.connections("ssh", [0, 1], "10.0.0.1", "10.0.0.2", 22, ongoing=1)
    with State(tmp_path, ZEEK, create=True) as state:
        store(state, replace(batch, ids=id_column(["CShell-open-3600", "CShell2-open-60"])))
        waiting = found_ids(state, "CShell")
        Archiver(state.history).step()
        assert found_ids(state, "CShell") == waiting == ["CShell-open-3600"]


def test_an_open_connection_shows_what_it_has_sent_so_far_until_it_ends(tmp_path):
    with State(tmp_path, ZEEK, create=True) as state:
        for sent, ongoing in ((100, 1), (700, 1), (900, 0)):
            store(state, planting.connections(f"at{sent}", [0], "10.0.0.1", "10.0.0.2", 22, sent, ongoing=ongoing))
            (pair,) = searched(state).talkers(9).pairs
            assert (pair.connections, pair.sent) == (1 - ongoing, sent)


def test_a_lookup_is_listed_under_the_name_that_it_asked_for(tmp_path):
    names = {"domain": "resolver.example", "query": "bad.example"}
    with State(tmp_path, ZEEK, create=True) as state:
        store(state, planting.connections("dns", [0], "10.0.0.1", "10.0.0.53", 53, **names))
        assert [pair.name for pair in searched(state, "bad.example").talkers(9).pairs] == ["bad.example"]


@pytest.mark.parametrize("host", ["192.168.99.7", "Reception-PC"])
@pytest.mark.parametrize(("since", "until", "count"), [("", "", 1), ("2026-01-04", "", 2), ("", "2026-01-06", 2)])
def test_a_hosts_period_is_its_last_hour_or_all_that_was_asked_for(state, host, since, until, count):
    assert host_search(ZEEK, state, host, since, until).talkers(9).records == count


def test_the_sums_are_those_of_the_manuals_query(state):
    query = (ROOT / "docs" / "history.md").read_text().split("```sql\n")[1].split("```")[0]
    query = query.replace("/var/lib/hullwatch", str(state.path))
    (pair,) = searched(state, "203.0.113.9").talkers(10).pairs
    columns = '"source.ip", epoch(first), epoch(last), connections, sent'
    expected = duck().execute(f"SELECT {columns} FROM ({query.strip().rstrip(';')})").fetchall()
    assert [(pair.source, pair.first, pair.last, pair.connections, pair.sent)] == expected
    assert (pair.name, pair.port, pair.connections, pair.received) == ("cdn.example.org", 443, 2, 3000)


def test_pages_hold_every_match_once_with_the_newest_first(state):
    search = searched(state, "10.1.0.3")
    pages = [search.latest(50, offset) for offset in range(0, 250, 50)]
    times = [time for page in pages for time in page["@timestamp"].to_pylist()]
    assert times == sorted(times, reverse=True)
    assert sorted(id_ for page in pages for id_ in page["event.id"].to_pylist()) == found_ids(state, "10.1.0.3")


def test_nothing_found_is_said_only_of_what_the_history_covers(state):
    assert found_ids(state, "203.0.113.9", until="2026-01-05") == ["evil-0"]
    assert found_ids(state, "203.0.113.9", since="2026-01-05T01:00:01") == ["evil-1"]
    covered = searched(state, "192.0.2.1", since="2020-01-01", until="2026-01-05")
    assert covered.nothing() == "Nothing found from 2026-01-05 00:00:05 to 2026-01-06 00:00:00 UTC."
    assert searched(state, "192.0.2.1", until="2025-12-31").nothing() == "The history does not cover this period."


def test_csv_has_the_sensors_ids_and_no_formula(state):
    (row,) = csv.DictReader(csv_lines(ZEEK, searched(state, "8443").tables()))
    assert (row["event.id"], row["destination.domain"]) == ("six-0", "'=notexample.org")


def test_the_command_prints_pairs_or_documents_and_the_reach(state):
    done = hullwatch("search", "zeek", "--state", state.path, "--address", "203.0.113.0/24", "--port", 443, "--json")
    first, second = map(json.loads, done.stdout.splitlines())
    assert (first["event"]["id"], second["event"]["id"], first["@timestamp"]) == (*EVIL, "2026-01-05T01:00:00.000000Z")
    assert (first["source"]["ip"], first["destination"]["ip"]) == ("192.168.99.7", "203.0.113.9")
    assert first["network"]["community_id"] == communityid.CommunityID().calc(FLOW)
    done = hullwatch("search", "zeek", "--state", state.path, "--name", "*.example.org", "--since", "2026-01-06")
    assert done.stdout.splitlines()[1].split()[:5] == [
        "192.168.99.7",
        "203.0.113.9",
        "443",
        "cdn.example.org",
        "2026-01-06",
    ]
    assert done.stderr.startswith("1 connection. The history reaches from 2026-01-05 00:00:05 to 2026-01-06 23:")
