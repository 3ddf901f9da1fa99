"""The shipped Prometheus and Grafana files, against the metrics that a daemon really exports."""

import json
import math
import re
import shutil
import subprocess
import urllib.request
from contextlib import contextmanager
from urllib.parse import urlencode

import yaml
from prometheus_client import generate_latest

from hullwatch.service.metrics import Metrics
from tests.needs import ROOT, program
from tests.rig import free_port, until
from tests.toy import connections

PROMETHEUS = ROOT / "deploy" / "prometheus"
DASHBOARD = json.loads((ROOT / "deploy" / "grafana" / "dashboards" / "hullwatch.json").read_text())
RULES = [rule for group in yaml.safe_load((PROMETHEUS / "alerts.yml").read_text())["groups"] for rule in group["rules"]]
ALERTS = {rule["alert"]: rule["labels"]["severity"] for rule in RULES if "alert" in rule}
MANUAL = (ROOT / "docs" / "monitoring.md").read_text()


@contextmanager
def prometheus(folder, daemons):
    """Runs the shipped configuration, only faster. Yields a function that asks its API."""
    shutil.copytree(PROMETHEUS, folder)
    (settings := folder / "prometheus.yml").write_text(settings.read_text().replace("15s", "500ms"))
    (folder / "targets.yml").write_text(json.dumps([{"targets": [f"127.0.0.1:{each.port}" for each in daemons]}]))
    address, browser = f"127.0.0.1:{free_port()}", urllib.request.build_opener(urllib.request.ProxyHandler({}))
    options = [f"--config.file={settings}", f"--storage.tsdb.path={folder}/data", f"--web.listen-address={address}"]

    def ask(path, **parameters):
        with browser.open(f"http://{address}/api/v1/{path}?{urlencode(parameters)}", timeout=30) as answer:
            return json.load(answer)["data"]

    with (log := folder / "log").open("w") as output:
        process = subprocess.Popen([program("prometheus"), *options], stderr=output)
    try:
        until(lambda: "ready to receive" in log.read_text(), why=log.read_text)
        yield ask
    finally:
        process.kill()
        process.wait()


def test_every_panel_has_data_and_every_rule_its_series_under_a_real_prometheus(kafka_toy):
    toy, panels = kafka_toy, [panel for panel in DASHBOARD["panels"] if panel["type"] != "row"]
    toy.create_topics()
    with (
        toy.daemon("--role", "trainer", "--set", "retrain.min_labels=200") as trainer,
        toy.daemon("--role", "scorer", state="scorer") as scorer,
        prometheus(toy.folder / "prometheus", [trainer, scorer]) as ask,
    ):

        def values(query):
            query = query.replace("$job", "hullwatch").replace("$__rate_interval", "5m")
            return [float(series["value"][1]) for series in ask("query", query=query)["result"]]

        trainer.ready()
        scorer.ready()
        until(lambda: values("hullwatch_ready") == [1, 1])
        toy.decide(scorer, rows := connections(200))
        toy.label(rows)
        toy.broker.send(toy.topic("labels"), [(None, b"not a label")])
        until(lambda: values('hullwatch_model_info{version="2"}') == [1, 1], why=trainer.log)

        def blank():
            """A rate needs traffic between two scrapes, so traffic keeps coming."""
            toy.send(connections(5))
            found = ((target["expr"], values(target["expr"])) for panel in panels for target in panel["targets"])
            return [query for query, numbers in found if not (numbers and all(map(math.isfinite, numbers)))]

        until(lambda: not blank(), 30, why=blank)
        shown = {panel["title"]: values(panel["targets"][0]["expr"]) for panel in panels}
        assert shown["Daemons ready"] == [1]
        assert shown["Model"] == [2]
        assert shown["Size of the model"] == [1700]
        assert shown["Recall by class"] == [1, 1]
        assert 0 < shown["Longest silence"][0] < 300

        for rule in RULES:
            for selector in re.findall(r"(?<!:)hullwatch_\w+(?:\{.*?\})?", rule["expr"]):
                assert values(selector), selector
        until(lambda: values('ALERTS{alertstate="firing"}'))
        assert {rule["health"] for group in ask("rules")["groups"] for rule in group["rules"]} == {"ok"}
        firing = [alert["labels"]["alertname"] for alert in ask("alerts")["alerts"] if alert["state"] == "firing"]
        assert firing == ["HullwatchLabelsRejected"]


def test_every_alert_fires_when_it_should_and_not_otherwise():
    for words in (["check", "config", "prometheus.yml"], ["test", "rules", "alerts.test.yml"]):
        done = subprocess.run([program("promtool"), *words], cwd=PROMETHEUS, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
    cases = yaml.safe_load((PROMETHEUS / "alerts.test.yml").read_text())["tests"]
    assert {each["alertname"] for case in cases for each in case["alert_rule_test"] if "exp_alerts" in each} == set(
        ALERTS
    )


def test_the_dashboard_asks_the_four_questions_and_no_panel_covers_another():
    panels = DASHBOARD["panels"]
    questions = [panel["title"] for panel in panels if panel["type"] == "row"]
    assert questions == ["Is it keeping up?", "What is it seeing?", "Is it right?", "Is it learning?"]
    boxes = [panel["gridPos"] for panel in panels]
    cells = [(b["x"] + x, b["y"] + y) for b in boxes for x in range(b["w"]) for y in range(b["h"])]
    assert sorted(cells) == [(x, y) for x in range(24) for y in range(len(cells) // 24)]
    assert len({panel["id"] for panel in panels}) == len(panels)


def test_the_manual_lists_every_metric_with_its_labels():
    metrics = Metrics(["site"], ["normal"])
    for unseen in (metrics.recall, metrics.stage_seconds, metrics.support_vectors, metrics.model):
        unseen.labels("any")
    metrics.unusable.labels("site", "dns records")
    metrics.undecided.labels("beacon", "high")
    exported = {
        (family.name + "_total" * (family.type == "counter"), ",".join(family.samples[-1].labels))
        for family in metrics.registry.collect()
        if family.name.startswith("hullwatch_")
    }
    assert set(re.findall(r"`(hullwatch_\w+)\{?([\w,]*)\}?`", MANUAL)) == exported


def test_the_counters_that_rules_use_start_at_zero_and_latency_has_a_bucket_at_its_target():
    text = generate_latest(Metrics(["site"], []).registry).decode()
    for name in {name for rule in RULES for name in re.findall(r"hullwatch_\w+_total", rule["expr"])}:
        assert re.search(rf"^{name}(\{{.*\}})? 0.0$", text, re.MULTILINE), name
    assert 'hullwatch_verdicts_total{class="unknown"} 0.0' in text
    assert 'hullwatch_latency_seconds_bucket{le="0.25"} 0.0' in text


def test_the_manual_lists_every_alert_with_its_severity():
    assert dict(re.findall(r"^\| `(Hullwatch\w+)` \| (\w+) \|", MANUAL, re.MULTILINE)) == ALERTS
