import os
import subprocess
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
TELLER = """
import os, queue
from hullwatch.service.child import join_daemon

daemon = join_daemon((asked := queue.SimpleQueue()).put)
asked.get()
daemon.send(os.nice(0))
daemon.flush()
"""
PARENT = """
from hullwatch.service.channel import Message
from hullwatch.service.child import Child

child = Child("teller", niceness=5)
child.channel.send(Message(None))
print(child.channel.recv())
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


def test_a_child_of_a_daemon_under_nice_is_nicer_still(tmp_path, monkeypatch):
    (tmp_path / "teller.py").write_text(TELLER)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    said = subprocess.check_output(["nice", "-n", "12", sys.executable, "-c", PARENT], timeout=60)
    assert int(said) == min(os.nice(0) + 12 + 5, 19)
