"""The reading process, on a followed log."""

import fcntl
import logging
import os
import signal
import sys
from contextlib import closing, contextmanager
from functools import partial
from termios import FIONREAD

import pytest

from hullwatch.service.scoring import reader as module
from hullwatch.service.scoring.inputs import followed_files
from hullwatch.service.scoring.reader import Reader
from hullwatch.store.state import State
from tests.planting import ZEEK, browsing, zeek_lines
from tests.rig import ROOT, until

pytestmark = pytest.mark.slow


@pytest.fixture
def opener(tmp_path, monkeypatch):
    monkeypatch.setattr(module, "STALL_SECONDS", 1)
    with State(tmp_path / "state", ZEEK, create=True) as state:
        (log := tmp_path / "conn.log").touch()
        return partial(followed_files, ZEEK, state.path, [log], {str(log): ""}, False)


def troubles(reader):
    return {each.state.trouble for each in reader.poll(0.1, paused=False)}


def test_a_silent_reader_is_named_as_trouble_until_it_goes_on(opener):
    with closing(Reader(opener)) as reader:
        until(lambda: None in troubles(reader))
        os.kill(pid := reader._child._process.pid, signal.SIGSTOP)
        try:
            until(lambda: "waiting for the reading process" in troubles(reader), 20)
        finally:
            os.kill(pid, signal.SIGCONT)
        until(lambda: None in troubles(reader))


def test_a_reader_that_stops_halfway_through_a_message_is_ended(opener, tmp_path, caplog):
    caplog.set_level(logging.WARNING)
    with closing(Reader(opener)) as reader:
        until(lambda: None in troubles(reader))
        os.kill(pid := reader._child._process.pid, signal.SIGSTOP)  # A part of the log could fit the socket's buffer.
        (tmp_path / "conn.log").write_bytes(b"\n".join([*zeek_lines(browsing(20, 10_000)), b""]))
        os.kill(pid, signal.SIGCONT)
        until(lambda: int.from_bytes(fcntl.ioctl(reader._channel._socket, FIONREAD, bytes(4)), sys.byteorder) > 100_000)
        os.kill(pid, signal.SIGSTOP)
        os.waitpid(pid, os.WUNTRACED)  # Until the signal has taken effect, it could finish the message.
        until(lambda: "starting the reading process again" in troubles(reader), 20)
    assert "The reading process did not answer" in caplog.text


@contextmanager
def with_last_words(opener):
    with opener() as intake:
        yield intake
    logging.getLogger("hullwatch").warning("Something is not in Kafka yet.")


def test_what_the_reader_logs_as_it_stops_is_shown(opener, caplog, monkeypatch):
    caplog.set_level(logging.WARNING)
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
    with closing(Reader(partial(with_last_words, opener))) as reader:
        until(lambda: None in troubles(reader))
    assert "Something is not in Kafka yet." in caplog.text
