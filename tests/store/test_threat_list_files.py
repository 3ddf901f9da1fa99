import pytest

from hullwatch.behaviours.detector import Detector
from hullwatch.errors import HullwatchError
from hullwatch.store.threat_list_files import ThreatListFiles
from tests.planting import ZEEK


def test_a_list_is_read_again_when_it_changes_and_a_bad_line_costs_only_itself(tmp_path, caplog):
    caplog.set_level("WARNING")
    (path := tmp_path / "bad.txt").write_bytes(b"\xef\xbb\xbfold.example\r\n")
    files, detector = ThreatListFiles([str(path)]), Detector(ZEEK)
    files.refresh(detector)
    assert detector.listed.lists.name("old.example")
    path.write_bytes(b"# today\n10.0.0.0/33\n\xff\xfe\n0.0.0.0 new[.]example\n")
    files.refresh(detector)
    path.unlink()
    files.refresh(detector)
    assert [bool(detector.listed.lists.name(name)) for name in ("old.example", "new.example")] == [False, True]
    assert [message.split(":")[0] for message in caplog.messages] == ["bad.txt, line 2", "bad.txt, line 3", str(path)]


def test_a_list_that_is_missing_at_the_start_is_an_error(tmp_path):
    with pytest.raises(HullwatchError, match=r"gone\.txt: no such file"):
        ThreatListFiles([str(tmp_path / "gone.txt")])
