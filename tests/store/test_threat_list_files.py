import pytest

from hullwatch.config.network import NetworkSettings
from hullwatch.data.addresses import Addresses
from hullwatch.engine import Engine
from hullwatch.errors import HullwatchError
from hullwatch.store.threat_list_files import ThreatListFiles
from tests.planting import ZEEK


def opened(path, *home):
    files, engine = ThreatListFiles(NetworkSettings(home, (str(path),))), Engine(ZEEK)
    files.refresh(engine)
    return files, engine


def test_a_list_is_read_again_when_it_changes_and_a_bad_line_costs_only_itself(tmp_path, caplog):
    caplog.set_level("WARNING")
    (path := tmp_path / "bad.txt").write_bytes(b"\xef\xbb\xbfold.example\r\n")
    files, engine = opened(path)
    assert engine.lists.name("old.example")
    path.write_bytes(b"# today\n10.0.0.0/33\n\xff\xfe\n0.0.0.0 new[.]example\n")
    files.refresh(engine)
    assert [bool(engine.lists.name(name)) for name in ("old.example", "new.example")] == [False, True]
    assert [message.split(":")[0] for message in caplog.messages] == ["bad.txt, line 2", "bad.txt, line 3"]


UNUSABLE = {
    None: "no such file",
    "": "no usable address",
    "<html>\n<title>Too many requests</title>": "no usable address.*line 1: '<html>'",
    "10.0.0.0/8": "no usable address.*home network",
}


def spoil(path, text):
    path.unlink() if text is None else path.write_text(text)


@pytest.mark.parametrize("text", UNUSABLE)
def test_an_unusable_list_is_an_error_at_the_start_and_later_keeps_its_entries(tmp_path, caplog, text):
    caplog.set_level("WARNING")
    (path := tmp_path / "bad.txt").write_text("old.example")
    files, engine = opened(path)
    spoil(path, text)
    files.refresh(engine)
    files.refresh(engine)
    assert engine.lists.name("old.example")
    assert [message.endswith("Its last entries stay in use.") for message in caplog.messages] == [True]
    with pytest.raises(HullwatchError, match=rf"bad\.txt: .*{UNUSABLE[text]}"):
        opened(path)


def test_entries_that_cover_home_or_reserved_addresses_are_ignored_and_named_once(tmp_path, caplog):
    caplog.set_level("WARNING")
    own = "0.0.0.0/0 ::/0 10.0.0.0/8 192.168.1.1 224.0.0.0/3 255.255.255.255 fe80::/10 198.51.0.0/16 198.51.100.7"
    (path := tmp_path / "edge.netset").write_text("\n".join([*own.split(), "203.0.113.9\n"]))
    files, engine = opened(path, "198.51.100.0/24")
    path.write_text(path.read_text() + "2001:db8::9\n")
    files.refresh(engine)
    asked = ["10.0.0.1", "192.168.1.1", "224.0.0.251", "fe80::1", "198.51.100.7", "192.0.2.1"]
    found = engine.lists.addresses(Addresses.of([*asked, "203.0.113.9", "2001:db8::9"])).tolist()
    assert found == [""] * len(asked) + ["203.0.113.9 in edge.netset", "2001:db8::9 in edge.netset"]
    assert [message.split(": ")[-1] for message in caplog.messages] == [f"{', '.join(own.split())}."]
