"""`run --follow` with a slow reader, and with input that is of no use."""

import json
import os
import subprocess
import time

from hullwatch.demo.simulator import Simulator
from hullwatch.store.daemon_status import read_status
from tests.rig import COMMAND, Daemon
from tests.toy import connections


def test_a_stop_behind_a_slow_reader_loses_no_verdict(toy):
    rows, log = connections(2500), toy.folder / "records.jsonl"
    log.write_text("".join(json.dumps(row) + "\n" for row in rows))
    command = [*COMMAND, "run", toy.file, "--state", toy.state, "--follow", log, "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | {"PYTHONUNBUFFERED": "1"}) as process:
        lines = [process.stdout.readline()]
        time.sleep(0.5)  # The pipe is full by now.
        process.terminate()
        time.sleep(0.5)
        lines += process.stdout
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
