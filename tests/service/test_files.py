"""The daemon without Kafka, on simulated Zeek logs."""

import json
import shutil
from collections import Counter

import pytest

from hullwatch.demo.simulator import Simulator
from tests.rig import Daemon, hullwatch

pytestmark = pytest.mark.daemon


class Site:
    def __init__(self, folder, seed=1):
        self.log, self.state, self.simulator, self.truth = folder / "conn.log", folder / "state", Simulator(seed), {}
        self.log.touch()

    def write(self, count, **attacks):
        lines, ids, labels = self.simulator.take(count, attacks)
        self.truth.update(zip(ids, labels, strict=True))
        with self.log.open("ab") as file:
            file.write(b"\n".join((*lines, b"")))
        return ids

    def daemon(self, *settings):
        return Daemon(
            "zeek", self.state, "--follow", self.log, *(f"--set={each}" for each in ("output.publish=all", *settings))
        )

    def decide(self, daemon, count, **attacks):
        """The verdicts of new traffic, by its true label."""
        ids, found = self.write(count, **attacks), {}
        daemon.until(lambda: daemon.verdicts()[-1:] and daemon.verdicts()[-1]["event"]["id"] == ids[-1])
        for verdict in daemon.verdicts()[-count:]:
            found.setdefault(self.truth[verdict["event"]["id"]], []).append(verdict)
        return found

    def command(self, *words):
        return hullwatch(*words, "--state", self.state)


def share(verdicts, class_):
    return Counter(verdict["hullwatch"]["class"] for verdict in verdicts)[class_] / len(verdicts)


@pytest.fixture(scope="module")
def baseline(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("baseline"), seed=0)
    site.write(5000)
    site.command("train", "zeek", site.log)
    return site.state


@pytest.fixture
def site(tmp_path, baseline):
    shutil.copytree(baseline, tmp_path / "state")
    return Site(tmp_path)


def test_the_first_day_from_no_labels_to_a_named_attack(tmp_path):
    site = Site(tmp_path)
    with site.daemon("retrain.every=2") as daemon:
        site.write(150)
        daemon.until(lambda: daemon.get("/readyz") == (503, "learning the baseline: 150 of 2,000 connections\n"))
        site.decide(daemon, 3000)
        assert len(daemon.verdicts()) == 3150
        found = site.decide(daemon, 2000, scan=0.1)
        assert share(found["scan"], "unknown") > 0.8
        assert share(found["normal"], "normal") > 0.95

        (incident, _), *_ = Counter(v["hullwatch"].get("incident") for v in found["scan"]).most_common()
        last = found["scan"][-1]["event"]["id"]  # Its verdict is published before the checkpoint that stores it.
        daemon.until(lambda: site.command("search", "zeek", last).stdout and site.command("queue", "zeek").stdout)
        assert last in site.command("label", "zeek", "--incident", incident, "Port scan", "--dry-run").stdout
        assert site.command("labels", "export", "zeek").stdout == ""
        site.command("label", "zeek", "--incident", incident, "Port scan")
        daemon.until(lambda: "which knows normal, port_scan" in daemon.log())
        found = site.decide(daemon, 1000, scan=0.1)
        assert share(found["scan"], "port_scan") > 0.9
        assert share(found["normal"], "normal") > 0.95


def test_a_few_labels_evict_a_scanner_that_the_baseline_took_for_normal(tmp_path):
    site = Site(tmp_path)
    site.write(5000, scan=0.1)
    site.command("train", "zeek", site.log)
    scans = [id_ for id_, truth in site.truth.items() if truth == "scan"]
    (tmp_path / "labels.csv").write_text("id,label\n" + "".join(f"{id_},scan\n" for id_ in scans[50::100]))
    site.command("label", "zeek", "--file", tmp_path / "labels.csv")
    with site.daemon("retrain.every=1") as daemon:
        daemon.reaches("model_swaps_total", 1)
        found = site.decide(daemon, 2000, scan=0.1)
    assert share(found["scan"], "scan") > 0.75
    assert share(found["normal"], "normal") > 0.98


def test_after_rotation_and_kill_9_the_windows_give_the_verdicts_of_one_reading(site):
    shutil.rmtree(site.state / "recent")  # `classify` starts with no profiles.
    with site.daemon("retrain.every=9999") as daemon:
        site.decide(daemon, 1500, scan=0.05, beacon=0.02)
        daemon.until(lambda: daemon.metric("lookup_bytes", kind="others"))
        old = site.log.rename(site.log.with_name("old"))
        site.decide(daemon, 500, scan=0.05)
        daemon.kill()
    with site.daemon("retrain.every=9999") as daemon:
        site.decide(daemon, 500, scan=0.05, beacon=0.02)
    expected = map(json.loads, site.command("classify", "zeek", old, site.log).stdout.splitlines())
    followed = {v["event"]["id"]: v["hullwatch"] for v in daemon.verdicts()}
    assert len(followed) == 2500
    for verdict in expected:
        own = followed[verdict["event"]["id"]]
        assert own["class"] == verdict["hullwatch"]["class"]
        assert own["sensors"]["traffic"] == pytest.approx(verdict["hullwatch"]["sensors"]["traffic"], abs=2e-3)


def test_a_flood_is_one_event_and_an_authorised_scanner_is_silenced(site):
    rules = '[{source = "10.0.1.0/24", until = 2999-01-01}, {port = 22, until = 2001-01-01}]'
    with site.daemon("output.publish=incidents", f"suppress={rules}") as daemon:
        site.write(3000, scan=0.1, brute_force=0.1)
        daemon.reaches("verdicts_total", 3000)
        assert daemon.metric("suppressed_alerts_total") > 250
        daemon.until(lambda: daemon.metric("incidents_total") == len(daemon.verdicts()))
    published = Counter(site.truth[verdict["event"]["id"]] for verdict in daemon.verdicts())
    assert (published["scan"], published["brute_force"]) == (0, 1)


def test_an_attack_that_goes_on_stays_an_alert_through_refreshes_and_a_relearned_baseline(site):
    with site.daemon("retrain.every=1", "baseline.every=3") as daemon:
        site.decide(daemon.ready(), 3000, brute_force=0.2)
        daemon.reaches("model_swaps_total", 1)
        assert share(site.decide(daemon, 500, brute_force=0.2)["brute_force"], "unknown") > 0.9
    site.command("models", "relearn")
    with site.daemon("baseline.connections=1000") as daemon:
        while not daemon.metric("model_swaps_total"):
            site.decide(daemon, 600, brute_force=0.2)
        assert share(site.decide(daemon, 500, brute_force=0.2)["brute_force"], "unknown") > 0.9


def test_a_bad_line_is_named_in_a_json_log_and_its_text_stays_text(site):
    site.write(2)
    with site.log.open("ab") as file:
        file.write(b'{"uid": "C1", "ts": "\\u001b[2J"}\n')
    with Daemon("zeek", site.state, "--follow", site.log, "--log-format", "json") as daemon:
        daemon.reaches("rejects_total", 1)
    messages = [json.loads(line)["message"] for line in daemon.log().splitlines()]
    assert any(message.startswith(f"{site.log}, line 3: ") for message in messages)
    assert "\x1b" not in daemon.log()
