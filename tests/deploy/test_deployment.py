"""The files that need containers or systemd to start: each against its validator, and against the command line."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import kubernetes_validate
import pytest
import yaml

from hullwatch.cli.main import app
from hullwatch.cli.options import address
from hullwatch.config.loading import load_pipeline
from hullwatch.service.health import DEFAULT_ADDRESS
from tests.needs import ROOT, program

DEPLOY = ROOT / "deploy"
DOCKERFILE = (DEPLOY / "Dockerfile").read_text().replace("\\\n", "")
IMAGE_ENVIRONMENT = dict(re.findall(r"(\w+)=(\S+)", re.search("^ENV .*", DOCKERFILE, re.MULTILINE)[0]))
COMPOSE = DEPLOY / "compose" / "compose.yaml"
SERVICES = yaml.safe_load(COMPOSE.read_text())["services"]
MANIFESTS = {path.stem: yaml.safe_load(path.read_text()) for path in (DEPLOY / "kubernetes").glob("*.yaml")}
UNIT = DEPLOY / "systemd" / "hullwatch@.service"


def silent(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout + done.stderr) == (0, "")


@pytest.fixture
def parsed(monkeypatch):
    """What the command makes of some arguments and an environment. It must know all of both."""
    commands = app.commands
    known = {parameter.envvar for command in commands.values() for parameter in command.params}

    def parse(arguments, environment):
        with monkeypatch.context() as patch:
            for name, value in environment.items():
                if name.startswith("HULLWATCH"):
                    assert name in known or name.startswith("HULLWATCH__")
                    patch.setenv(name, value)
            options = commands[arguments[0]].make_context(arguments[0], arguments[1:]).params
            assert "name" not in options or load_pipeline(options["name"]).name == "zeek"
        return options

    return parse


def test_the_dockerfile_passes_hadolint_and_ends_as_a_user_without_rights():
    silent(Path(sys.executable).with_name("hadolint"), DEPLOY / "Dockerfile")
    assert re.findall("^USER (.*)", DOCKERFILE.rpartition("FROM ")[2], re.MULTILINE) == ["10001:10001"]


def test_the_build_context_is_what_the_dockerfile_copies():
    copied = {name for line in re.findall("^COPY (?!--)(.*)", DOCKERFILE, re.MULTILINE) for name in line.split()[:-1]}
    assert copied == set(re.findall("^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE))
    assert all((ROOT / name).exists() for name in copied)


def test_the_compose_file_is_valid_and_publishes_on_loopback_only():
    silent(program("docker-compose"), "--file", COMPOSE, "config", "--quiet")
    ports = [port for service in SERVICES.values() for port in service.get("ports", ())]
    assert len(ports) == 5
    assert all(port.startswith("127.0.0.1:") for port in ports)


def test_the_compose_services_find_each_other(parsed):
    broker = re.search("INSIDE://([^,]+)", SERVICES["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"])[1]
    for name in ("hullwatch", "console"):
        options = parsed(SERVICES[name]["command"], IMAGE_ENVIRONMENT | SERVICES[name]["environment"])
        assert options["brokers"] == broker
        assert address(options["listen"]) == ("0.0.0.0", int(SERVICES[name]["ports"][0].rpartition(":")[2]))
        assert SERVICES[name]["volumes"] == [f"state:{Path(options['folder']).parent}"]
    calls = re.findall(r"hullwatch ([^;|]+)", SERVICES["producer"]["command"][0])
    *_, replay = (parsed(call.split(), SERVICES["producer"]["environment"]) for call in calls)
    assert replay["brokers"] == broker
    targets = yaml.safe_load((COMPOSE.parent / "targets.yml").read_text())
    assert targets == [{"targets": [f"hullwatch:{DEFAULT_ADDRESS[1]}"]}]


def test_the_files_that_compose_mounts_exist_and_grafana_looks_where_they_land():
    mounts = [volume.split(":")[:2] for service in SERVICES.values() for volume in service.get("volumes", ())]
    files = {inside: COMPOSE.parent / outside for outside, inside in mounts if outside.startswith(".")}
    assert all(path.exists() for path in files.values())
    provider = yaml.safe_load((files["/etc/grafana/provisioning/dashboards"] / "hullwatch.yml").read_text())
    dashboard = json.loads((files[provider["providers"][0]["options"]["path"]] / "hullwatch.json").read_text())
    source = yaml.safe_load((files["/etc/grafana/provisioning/datasources"] / "prometheus.yml").read_text())
    assert source["datasources"][0]["type"] == dashboard["templating"]["list"][0]["query"]
    assert source["datasources"][0]["url"].removeprefix("$") in SERVICES["grafana"]["environment"]


@pytest.mark.parametrize("name", sorted(MANIFESTS))
def test_each_manifest_fits_the_kubernetes_schema(name):
    kubernetes_validate.validate(MANIFESTS[name], kubernetes_validate.latest_version(), strict=True)


@pytest.mark.parametrize("role", ["trainer", "scorer"])
def test_each_pod_runs_its_role_confined_and_is_probed_where_it_listens(parsed, role):
    template, settings = MANIFESTS[role]["spec"]["template"], MANIFESTS["settings"]["data"]
    assert MANIFESTS["service"]["spec"]["selector"].items() <= template["metadata"]["labels"].items()
    assert f"USER {template['spec']['securityContext']['runAsUser']}:" in DOCKERFILE
    for container in reversed(template["spec"]["containers"]):
        arguments = [word.replace("$(PIPELINE)", settings["PIPELINE"]) for word in container["args"]]
        options = parsed(arguments, IMAGE_ENVIRONMENT | settings)
        assert container["securityContext"]["readOnlyRootFilesystem"]
        written = {str(Path(path).parent) for path in (options["folder"], IMAGE_ENVIRONMENT["NUMBA_CACHE_DIR"])}
        assert written == {mount["mountPath"] for mount in container["volumeMounts"] if mount["name"] == "state"}
    assert options["role"] == role
    assert container["ports"] == [{"name": "metrics", "containerPort": address(options["listen"])[1]}]
    probes = {kind: container[f"{kind}Probe"]["httpGet"]["path"] for kind in ("startup", "liveness", "readiness")}
    assert probes == {"startup": "/healthz", "liveness": "/healthz", "readiness": "/readyz"}


def test_the_unit_is_valid_and_hardened(tmp_path):
    (unit := tmp_path / "hullwatch@run.service").write_text(UNIT.read_text().replace("/opt/hullwatch", sys.prefix))
    silent(program("systemd-analyze"), "verify", unit)
    exposure = [program("systemd-analyze"), "security", "--offline=true", "--threshold=20", unit]
    assert subprocess.run(exposure, capture_output=True).returncode == 0


@pytest.mark.parametrize("instance", ["run", "console"])
def test_the_unit_starts_both_commands(parsed, instance):
    text = UNIT.with_name("hullwatch.env").read_text()
    settings = dict(re.findall(r"^(\w+)=(.*)", text, re.MULTILINE))
    command = re.search("^ExecStart=(.*)", UNIT.read_text(), re.MULTILINE)[1].replace("%i", instance)
    command = re.sub(r"\$\{?(\w+)\}?", lambda variable: settings.get(variable[1], ""), command)
    assert parsed(shlex.split(command)[1:], settings)["brokers"] == settings["HULLWATCH_BROKERS"]
