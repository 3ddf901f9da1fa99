"""`run --follow` with a slow reader, and with input that is of no use."""

import json
import os
import re
import signal
import subprocess
from pathlib import Path
from select import select

import pytest

from hullwatch.demo.simulator import Simulator
from hullwatch.store.daemon_status import read_status
from tests.rig import COMMAND, Daemon, until
from tests.toy import connections


def catches(pid, number):
    mask = re.search(r"SigCgt:\s*(\w+)", Path(f"/proc/{pid}/status").read_text())[1]
    return int(mask, 16) >> (number - 1) & 1


@pytest.mark.daemon
def test_a_stop_behind_a_slow_reader_loses_no_verdict(toy):
    rows, log = connections(2500), toy.folder / "records.jsonl"
    log.write_text("".join(json.dumps(row) + "\n" for row in rows))
    command = [*COMMAND, "run", toy.file, "--state", toy.state, "--follow", log, "--listen", "127.0.0.1:0"]
    reader, writer = os.pipe()
    with (
        subprocess.Popen(command, stdout=writer, env=os.environ | {"PYTHONUNBUFFERED": "1"}) as process,
        os.fdopen(reader, "rb") as output,
    ):
        until(lambda: not select([], [writer], [], 0)[1])  # The pipe is full.
        os.close(writer)
        process.terminate()
        until(lambda: not catches(process.pid, signal.SIGTERM))  # Its handler has run.
        lines = output.readlines()
    assert process.returncode == 0
    assert [json.loads(line)["event"]["id"] for line in lines] == [row["id"] for row in rows]


def test_a_daemon_that_reads_nothing_usable_says_what_it_sees_until_a_record_comes(tmp_path):
    (log := tmp_path / "conn.log").write_text('{"x509": {"ts": 1, "fingerprint": "f"}}\n' * 3)
    with Daemon("zeek", tmp_path / "state", "--follow", log, "--set=baseline.connections=100") as daemon:
        daemon.until(lambda: "no usable record" in daemon.log() and daemon.metric("unusable_input"))
        status, why = daemon.get("/readyz")
        assert (status, "x509" in why, "Ready." in daemon.log()) == (503, True, False)
        assert why.strip() in daemon.log()
        assert why.strip() == read_status(daemon.state).problem
        (seen,) = [each.labels["seen"] for each in daemon.samples() if each.name == "hullwatch_unusable_input"]
        assert seen in why
        with log.open("ab") as file:
            file.write(b"\n".join((*Simulator().take(300)[0], b"")))
        daemon.ready().until(lambda: not daemon.metric("unusable_input") and read_status(daemon.state).model)
        assert read_status(daemon.state).inputs[0].records == 300
        daemon.kill()
    assert read_status(daemon.state).problem == "not running"


def test_a_first_line_past_the_limit_costs_only_itself(toy):
    rows, log = connections(5), toy.folder / "records.jsonl"
    log.write_text("".join(json.dumps(row) + "\n" for row in [{"id": "x" * 1_200_000}, *rows]))
    with Daemon(toy.file, toy.state, "--follow", log) as daemon:
        daemon.reaches("verdicts_total", 5)
        assert daemon.metric("rejects_total") == daemon.metric("rejects_total", reason="too_large") == 1
    assert f"{log}, line 1: " in daemon.log()
