"""Scorers that share a folder, or a bucket of a real S3 server."""

import json
import os
import socket
import subprocess
from contextlib import ExitStack

import pytest
from pyarrow import fs

from hullwatch.config.loading import load_pipeline
from hullwatch.data.time_faults import TimeFaults
from hullwatch.errors import HullwatchError
from hullwatch.store.daemon_status import DaemonStatus, InputStatus, Role, SiteStatus, StatusWriter
from hullwatch.store.history import archiver
from hullwatch.store.history.archiver import Archiver
from hullwatch.store.state import State
from hullwatch.triage.history_search import Search, query_of
from tests import planting
from tests.histories import found_ids, searched, store
from tests.needs import program
from tests.rig import Daemon, free_port, listening, until

KEYS = {"AWS_ACCESS_KEY_ID": "tester", "AWS_SECRET_ACCESS_KEY": "only-on-loopback"}


class Bucket:
    """SeaweedFS on loopback."""

    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        self.location = f"s3://history/zeek?endpoint_override=127.0.0.1:{self.port}&scheme=http&region=us-east-1"
        with ExitStack() as stack:  # All at once, so that they differ.
            sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(7)]
            names = [f"{part}.port{kind}" for part in ("master", "volume", "filer") for kind in ("", ".grpc")]
            ports = zip([*names, "s3.port.grpc"], sockets, strict=True)
            self._ports = [f"-{name}={each.getsockname()[1]}" for name, each in ports]

    def start(self):
        key, secret = KEYS.values()
        user = {"name": key, "credentials": [{"accessKey": key, "secretKey": secret}], "actions": ["Admin"]}
        (config := self.folder / "s3.json").write_text(json.dumps({"identities": [user]}))
        command = [program("weed"), "server", f"-dir={self.folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3"]
        command += [f"-s3.port={self.port}", f"-s3.config={config}", *self._ports]
        command += ["-master.volumeSizeLimitMB=16", "-master.telemetry=false", "-s3.port.iceberg=0"]
        with (log := self.folder / "weed.log").open("a") as output:
            self.process = subprocess.Popen(command, stdout=output, stderr=output, cwd=self.folder)
        until(lambda: listening(self.port) or self.process.poll() is not None, 200, log.read_text)
        assert self.process.poll() is None, log.read_text()
        files, _ = fs.FileSystem.from_uri(f"{self.location}&allow_bucket_creation=true")
        files.create_dir("history")

    def stop(self):
        self.process.kill()
        self.process.wait()


@pytest.fixture
def bucket(tmp_path, monkeypatch):
    """The client gets its keys and its endpoint, and asks nothing else."""
    for name in [name for name in os.environ if name.startswith("AWS_") or name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    for name, value in (KEYS | {"AWS_EC2_METADATA_DISABLED": "true", "AWS_REGION": "us-east-1"}).items():
        monkeypatch.setenv(name, value)
    (folder := tmp_path / "weed").mkdir()
    server = Bucket(folder)
    try:
        server.start()
        yield server
    finally:
        if hasattr(server, "process"):
            server.stop()


def check_sharing(tmp_path, location):
    """East has files from before the place was named. The trainer scores nothing."""
    pipeline, expected = load_pipeline("zeek", [f"history.location={location}"]), []
    with State(tmp_path / "east", planting.ZEEK, create=True) as state:
        store(state, planting.connections("local", [1], "10.0.0.1", "192.0.2.1", site="east"))
        Archiver(state.history).step()
    for name in ("east", "west"):
        with State(tmp_path / name, pipeline, create=True) as state:
            running = Archiver(state.history)
            for number in range(archiver.MIN_MERGED_FILES):
                sites = [name, "/logs/both"]
                store(state, planting.connections(f"{name}{number}", [2, 3], "10.0.0.1", "192.0.2.1", site=sites))
                running.step()
                expected += [f"{name}{number}-0", f"{name}{number}-1"]
    with State(tmp_path / "trainer", pipeline, create=True) as state:
        assert found_ids(state, "192.0.2.1") == sorted([*expected, "local-0"])
        assert len(state.history.listing().parts) <= 5
    assert not list(tmp_path.glob("*/history/*/*/*.parquet"))


def test_scorers_share_a_folder(tmp_path):
    (tmp_path / "share").mkdir()
    check_sharing(tmp_path, tmp_path / "share")


@pytest.mark.daemon
def test_scorers_share_a_bucket(tmp_path, bucket):
    check_sharing(tmp_path, bucket.location)


def test_a_share_that_is_not_mounted_is_named_and_not_made(tmp_path):
    with State(tmp_path / "state", load_pipeline("zeek", [f"history.location={tmp_path}/gone"]), create=True) as state:
        store(state, planting.connections("c", [1], "10.0.0.1", "192.0.2.1"))
        with pytest.raises(FileNotFoundError):
            Archiver(state.history).step()
        assert found_ids(state) == ["c-0"]
        assert f"there is no folder {tmp_path}/gone" in searched(state).gaps
        assert searched(state, "192.0.2.2").nothing().endswith("in what could be searched.")


@pytest.mark.parametrize(("held", "lacking"), [("east", "west"), ("east", "records"), ("", "west"), ("east", "")])
def test_without_a_shared_place_an_answer_names_the_sites_that_it_lacks(tmp_path, held, lacking):
    with State(tmp_path, planting.ZEEK, create=True) as state:
        store(state, planting.connections("c", [1], "10.0.0.1", "192.0.2.1", site=held))
        sites = tuple(SiteStatus(name or "zeek", 0, TimeFaults()) for name in (held, lacking))
        scorer = DaemonStatus(Role.SCORER, inputs=(InputStatus("an input", "a"),), sites=sites)
        (writer := StatusWriter(tmp_path)).write(DaemonStatus(Role.ALL, scorers=(scorer,)))
        writer.close()
        assert searched(state).gaps.startswith(f"It lacks {lacking or 'zeek'}. Separate scorers keep their own history")


def test_a_trainer_names_the_listed_sites_of_scorers_that_are_away(tmp_path):
    pipeline = load_pipeline("zeek", ['sites={east="a", west="b"}'])
    with State(tmp_path, pipeline, create=True) as state:
        (writer := StatusWriter(tmp_path)).write(DaemonStatus(Role.TRAINER))
        writer.close()
        assert Search(pipeline, state, query_of()).gaps.startswith("It lacks east and west.")


def test_keys_are_no_setting():
    with pytest.raises(HullwatchError, match="in the environment") as refusal:
        load_pipeline("zeek", ["history.location=s3://key:secret@history"])
    assert "secret" not in str(refusal.value)


def test_a_bucket_that_is_away_delays_the_history_and_stops_no_scoring(tmp_path, bucket):
    setting, log = f"history.location={bucket.location}", tmp_path / "conn.log"
    batch = planting.merged(planting.browsing(5, 300))
    lines = [line + b"\n" for line in planting.zeek_lines(batch)]
    log.write_bytes(b"".join(lines[:-100]))
    daemon = Daemon("zeek", tmp_path / "state", "--follow", log, "--set=baseline.connections=100", f"--set={setting}")
    with State(tmp_path / "trainer", load_pipeline("zeek", [setting]), create=True) as trainer:
        with daemon:
            daemon.until(lambda: len(found_ids(trainer)) == 200, 200)
            bucket.stop()
            with log.open("ab") as file:
                file.writelines(lines[-100:])
            daemon.reaches("verdicts_total", 300)
            daemon.until(lambda: "The history cannot be written" in daemon.log())
            assert "s3://history/zeek cannot be read" in searched(trainer).gaps
        bucket.start()
        with daemon:
            daemon.until(lambda: len(found_ids(trainer)) >= 300, 200)
        assert found_ids(trainer) == sorted(batch.ids.tolist())
