import pytest

from hullwatch.engine import Engine
from hullwatch.errors import HullwatchError
from hullwatch.store.threat_list_files import ThreatListFiles
from tests.planting import ZEEK


def test_a_list_is_read_again_when_it_changes_and_a_bad_line_costs_only_itself(tmp_path, caplog):
    caplog.set_level("WARNING")
    (path := tmp_path / "bad.txt").write_bytes(b"\xef\xbb\xbfold.example\r\n")
    files, engine = ThreatListFiles([str(path)]), Engine(ZEEK)
    files.refresh(engine)
    assert engine.lists.name("old.example")
    path.write_bytes(b"# today\n10.0.0.0/33\n\xff\xfe\n0.0.0.0 new[.]example\n")
    files.refresh(engine)
    path.unlink()
    files.refresh(engine)
    assert [bool(engine.lists.name(name)) for name in ("old.example", "new.example")] == [False, True]
    assert [message.split(":")[0] for message in caplog.messages] == ["bad.txt, line 2", "bad.txt, line 3", str(path)]


def test_a_list_that_is_missing_at_the_start_is_an_error(tmp_path):
    with pytest.raises(HullwatchError, match=r"gone\.txt: no such file"):
        ThreatListFiles([str(tmp_path / "gone.txt")])
