import sys

import pytest

from hullwatch.service.child import Child, memory_bytes

HOLDER = """
import time
from hullwatch.service.child import join_daemon

held = b"x" * 200_000_000
join_daemon(print).send("holding")
time.sleep(60)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc.")
def test_the_memory_counts_a_child_for_as_long_as_it_runs(tmp_path, monkeypatch):
    (tmp_path / "holder.py").write_text(HOLDER)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    child = Child("holder")
    assert child.channel.recv() == "holding"
    with_child = memory_bytes()
    child.end()
    assert 200e6 < with_child - memory_bytes() < 240e6
