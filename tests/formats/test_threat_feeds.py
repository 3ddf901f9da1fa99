import pytest
from hypothesis import given
from hypothesis import strategies as st

from hullwatch.formats.threat_feeds import indicators_in, read_feed

BOTH = ["203.0.113.9/32", "c2.example"]
HASH = "ab" * 32
FEEDS = {
    "lines with notes": "# today\n203.0.113.9 ; seen by watch.example, twice\nc2.example  # or not, other.example\n",
    "words after the entry": "203.0.113.9 scanner of mail.example\nc2.example controller\n",
    "ports and URLs": "203.0.113.9:8443\nhxxps://user@C2[.]example:444/a,b?c=d#e\n",
    "URLs without a scheme": "203.0.113.9/gate.php\nc2.example/1\n",
    "a header in a comment, and links to reports": (
        '####\n# Terms: https://feed.example/terms\n# "seen","id","ioc_value","family","reference"\n'
        '"2026-01-01 10:00:00", "1", "203.0.113.9:443", "win.bot", "https://one.example/1"\n'
        f'"2026-01-01 10:00:00", "2", "{HASH}", "elf.bot", "https://two.example/2"\n'
        '"2026-01-01 10:00:00", "3", "c2.example", "apk.bot", "https://three.example/3"\n# 3 entries\n'
    ),
    "no header": "1,win.spy,setup.exe,203.0.113.9,http://f.example/1\n2,elf.spy,a.bin,c2.example,http://f.example/2",
    "a quoted note that looks like a comment": '"bot #1, new",203.0.113.9\n"bot ; old",c2.example\n',
    "odd cells": 'id,n,ioc,note,link\n1,1,203.0.113.9,"one\ntwo",http://a.example\n2,2,c2.example,a\tb,\n',
    "a column for each kind": "source;Dst IP;Domain\nfeed.example;203.0.113.9;\nfeed.example;;c2.example\n",
    "a header with other names": "when,what,why\n2026-01-01,203.0.113.9,bot\n2026-01-02,c2.example,bot\n",
    "bars": "64500 | Some Host | 203.0.113.9\n64501 | Other | c2.example\n",
    "Zeek's intel file": "#fields\tindicator\tindicator_type\tmeta.url\n203.0.113.9\tIntel::ADDR\thttp://a.example\n"
    "c2.example\tIntel::DOMAIN\thttp://b.example\n",
    "JSON Lines": '{"cidr":"203.0.113.9/32","by":"a.example"}\n{"domain":"c2.example"}\n{"terms":"https://b.example"}\n',
    "JSON with other names": '{"at":"203.0.113.9","n":1}\n{"at":"c2.example","n":2}\n',
    "deep JSON": '{"data": {"1": [{\n"ioc": "203.0.113.9:80", "tags": ["a.example"]}], "2": [{"ioc": "c2.example"}]}}',
    "a JSON list": '[\n "203.0.113.9",\n "c2.example"\n]',
}  # fmt: skip


def entries(text):
    found, faults = read_feed(text)
    return [str(each.network or each.text) for each in found], faults


@pytest.mark.parametrize("feed", FEEDS)
def test_a_feed_gives_its_indicators_and_nothing_from_its_other_columns(feed):
    assert entries(FEEDS[feed]) == (BOTH, [])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("127.0.0.1 localhost\n::1 ip6-localhost\n0.0.0.0 a.example b.example # ads", ["a.example", "b.example"]),
        ("! Title: ads\n||a.example^\n||b.example^$third-party", ["a.example", "b.example"]),
        ("203.0.113.0\t203.0.113.255\t24\t900\tSOME-AS\tXX\tabuse@as.example", ["203.0.113.0/24"]),
        ("203.0.113.4-203.0.113.8", ["203.0.113.4/30", "203.0.113.8/32"]),
        ("203.0.113.9#4#2#Malicious Host", ["203.0.113.9/32"]),
        ("[2001:db8::1]:443\nhttp://[2001:db8::2]/\n2001:db8::3", [f"2001:db8::{n}/128" for n in (1, 2, 3)]),
        ("bücher.example", ["xn--bcher-kva.example"]),
    ],
)
def test_other_ways_to_write_an_entry(text, expected):
    assert entries(text) == (expected, [])


def test_a_bad_line_is_named_and_costs_only_itself():
    found, faults = entries('203.0.113.9/33\n203.0.113.9\n203.0.113.256\n{"ip": \nc2.example')
    assert (found, [fault.split(":")[0] for fault in faults]) == (BOTH, ["line 1", "line 3", "line 4"])


def test_a_url_stands_for_its_own_host_alone():
    assert [indicators_in(each)[0].covers_below for each in ("https://a.example", "a.example/b", "a.example:80")] == [
        *(False, False, True)
    ]


@given(st.lists(st.sampled_from([*'[]{}":,;|#-/@. \t\n\0', "1.2.3.4", "::", "a.example", "ip", "http://", "é"])))
def test_any_text_gives_networks_and_names_or_faults_and_never_an_exception(pieces):
    found, _ = read_feed("".join(pieces))
    assert all(each.network or "." in each.text for each in found)
