"""The commands of the README and of the manual's walk-throughs, as a newcomer types them."""

import json
import os
import re
import signal
import subprocess
import sys
import sysconfig
import zipfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from shutil import copy, copytree, ignore_patterns

import pytest

from hullwatch.config.sections import Kafka
from hullwatch.demo.simulator import Simulator
from hullwatch.transport.kafka.cluster import Cluster, Topic
from tests.docs.week import write_first_night, write_morning
from tests.needs import ROOT, program
from tests.rig import free_port, until


def blocks(page):
    """For each block, its commands with the lines of output that it shows."""
    for language, text in re.findall(
        r"^```(sh|console)\n(.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL
    ):
        steps = text.splitlines() if language == "sh" else re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]
        yield {line.partition("  #")[0].strip(): shown for line, *shown in map(str.splitlines, steps)}


def shows(output, lines):
    """Whether the output has these lines in order, where an ellipsis stands for anything."""
    pattern = ".*".join(re.escape(part.strip()) for line in lines for part in line.split("…"))
    return re.search(re.sub(r"(\.\*)+", ".*", pattern), output, re.DOTALL) is not None


HUNT, MAKE, CONNECT = blocks("README.md")
TRY, TEACH = map(list, list(blocks("docs/labelling.md"))[:2])


class Shell:
    def __init__(self, folder, stack):
        self.folder, self._stack = folder, stack
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        environment = os.environ | {"PATH": path, "XDG_STATE_HOME": str(folder), "HULLWATCH__RETRAIN__EVERY": "2"}
        self.options = {"shell": True, "cwd": folder, "env": environment, "text": True}

    def run(self, line):
        done = subprocess.run(line, capture_output=True, **self.options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def start(self, line):
        """Returns a function that gives what the command has said so far."""
        said = self.folder / f"{line.split()[1]}.said"
        output = self._stack.enter_context(said.open("w"))
        command = f"exec {line} --listen 127.0.0.1:{free_port()}"
        process = self._stack.enter_context(subprocess.Popen(command, stdout=output, stderr=output, **self.options))
        self._stack.callback(process.send_signal, signal.SIGTERM)
        return said.read_text


@pytest.fixture
def shell(tmp_path):
    with ExitStack() as stack:
        yield Shell(tmp_path, stack)


@pytest.mark.slow
def test_the_first_screen_shows_what_hunt_prints(shell):
    write_first_night(shell.folder / "logs")
    _, (line, shown) = HUNT.items()
    assert shell.run(line.replace("/opt/zeek/", "")).splitlines() == shown


@pytest.mark.daemon
def test_the_first_week(shell):
    write_first_night(shell.folder / "logs")
    for written, shown in (step for block in blocks("docs/first-week.md") for step in block.items()):
        line, command = written.replace("/opt/zeek/", ""), written.split()[1]
        if "--found" in line:
            write_morning(shell.folder / "logs")
        if command in ("run", "console"):
            said = shell.start(line)
            until(lambda said=said: re.search(r"Ready\.|\?token=", said()), why=said)
        elif shown and command in ("status", "incidents", "decisions"):
            said = partial(shell.run, f"{line} 2>&1 || true")
            until(lambda said=said, shown=shown: shows(said(), shown), why=said)
        else:
            assert shows(output := shell.run(f"{line} 2>&1"), shown), output
    (_, case) = shell.run("hullwatch incidents zeek").splitlines()
    assert case.startswith("0362dfa06a0b")


def test_connecting_to_a_zeek_topic(shell, broker):
    Cluster(broker.address, Kafka()).ensure({"zeek": Topic()})
    simulator = Simulator()
    broker.send("zeek", [(None, b'{"conn": %b}' % line) for line in simulator.take(2500)[0]])
    run, console = (line.replace("localhost:9092", broker.address) for line in CONNECT)
    log = shell.start(run)
    until(lambda: "Ready." in log(), why=log)
    broker.send("zeek", [(None, line) for line in simulator.take(2000, {"flood": 0.7})[0]])
    until(lambda: len(broker.read("hullwatch.zeek.verdicts")) > 200, why=log)
    said = shell.start(console)
    until(lambda: "http://127.0.0.1:" in said(), why=said)


@pytest.mark.slow
def test_trying_it_on_a_log(shell):
    for line in TRY[:-1]:
        shell.run(line)
    log, (label, list_, rollback) = shell.start(TRY[-1]), TEACH
    until(lambda: "Ready." in log(), why=log)
    until(lambda: subprocess.run(f"{label} --dry-run", capture_output=True, **shell.options).returncode == 0, why=log)
    alerts = map(json.loads, (shell.folder / "alerts.jsonl").read_text().splitlines())
    assert {alert["hullwatch"]["class"] for alert in alerts if alert["source"]["ip"] in label} == {"unknown"}
    shell.run(label)
    until(lambda: re.search(r"^2 +current", shell.run(list_), re.MULTILINE), why=log)
    until(lambda: "ssh_guessing" in log(), why=log)
    shell.run(rollback)
    until(lambda: log().count("Serving model 1") == 2, why=log)


@pytest.mark.parametrize("line", MAKE)
def test_make_sets_itself_up(tmp_path, line):
    for name in ("Makefile", "pyproject.toml"):
        copy(ROOT / name, tmp_path)
    plan = subprocess.run(
        [program("make"), "--dry-run", line.split()[1]], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert re.search(r"-m venv .*pip install .*(hullwatch demo|pytest)", plan.stdout, re.DOTALL)


@pytest.mark.slow
def test_the_wheel_holds_every_file_and_runs_outside_the_checkout(tmp_path):
    source, installed = tmp_path / "source", tmp_path / "installed"
    for name in ("daemon", "pipelines"):
        copytree(ROOT / name, source / name, ignore=ignore_patterns("__pycache__", "*.egg-info"))
    expected = {
        path.relative_to(source / "daemon").as_posix() for path in (source / "daemon").rglob("*") if path.is_file()
    }
    for name in ("pyproject.toml", "README.md"):
        copy(ROOT / name, source)
    subprocess.run(
        [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", tmp_path, source], check=True
    )
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert expected <= set(wheel.namelist())
        wheel.extractall(installed)
    # Without `site`, the editable install is out of sight, and only the libraries are borrowed.
    environment = os.environ | {"PYTHONPATH": f"{installed}{os.pathsep}{sysconfig.get_path('purelib')}"}
    done = subprocess.run(
        [sys.executable, "-S", "-m", "hullwatch", "check", "zeek"],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert "zeek is valid" in done.stdout, done.stderr
