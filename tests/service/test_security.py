"""TLS, mutual TLS, SASL and the documented ACLs, against a broker that enforces them."""

import json
import os
import re
import subprocess
import time
from base64 import b64encode, urlsafe_b64encode
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest
from kafka import KafkaAdminClient
from kafka.admin import (
    ACL,
    ACLOperation,
    ACLPermissionType,
    ResourcePattern,
    ResourceType,
    ScramMechanism,
    UserScramCredentialUpsertion,
)
from kafka.record import MemoryRecords

from hullwatch.config.loading import load_pipeline
from hullwatch.service.roles import READS, WRITES
from hullwatch.store.daemon_status import Role
from hullwatch.transport.kafka.cluster import Cluster
from hullwatch.transport.kafka.topics import state_topics, stream_topics, topics_for
from tests.needs import ROOT, program
from tests.rig import Broker, Daemon, free_port, hullwatch
from tests.toy import SENSORS, Toy, classes, connections

pytestmark = pytest.mark.broker

PASSWORD = "correct-horse-battery"
ENVIRONMENT = os.environ | {"HULLWATCH_KAFKA_PASSWORD": PASSWORD}
LISTENERS = {"TLS": "SSL", "MUTUAL": "SSL", "SASL": "SASL_SSL"}
MODULES = "org.apache.kafka.common.security"


def certificate(folder, name):
    key, cert = folder / f"{name}.key", folder / f"{name}.crt"
    command = [
        program("openssl"),
        "req",
        "-x509",
        "-newkey",
        "rsa:2048",
        "-nodes",
        "-days",
        "2",
        "-subj",
        f"/CN={name}",
    ]
    subprocess.run(
        [*command, "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", cert],
        check=True,
        capture_output=True,
    )
    (folder / f"{name}.pem").write_text(key.read_text() + cert.read_text())


@pytest.fixture(scope="module")
def secure(tmp_path_factory):
    program("java")
    program("mvn")
    broker = Broker(folder := tmp_path_factory.mktemp("secure"))
    broker.ports = {name: free_port() for name in LISTENERS}
    for name in ("broker", "client", "stranger"):
        certificate(folder, name)
    listeners = ",".join(f"{name}://127.0.0.1:{port}" for name, port in broker.ports.items())
    users = " ".join(f'user_{user}="{PASSWORD}"' for user in ("admin", "scorer", "trainer"))
    (folder / "extra.properties").write_text(f"""
listeners=PLAINTEXT://{broker.address},CONTROLLER://127.0.0.1:@CONTROLLER@,{listeners}
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,{",".join(map(":".join, LISTENERS.items()))}
ssl.keystore.type=PEM
ssl.keystore.location={folder}/broker.pem
ssl.truststore.type=PEM
ssl.truststore.location={folder}/client.crt
listener.name.mutual.ssl.client.auth=required
sasl.enabled.mechanisms=OAUTHBEARER,PLAIN,SCRAM-SHA-256,SCRAM-SHA-512
listener.name.sasl.plain.sasl.jaas.config={MODULES}.plain.PlainLoginModule required {users};
listener.name.sasl.scram-sha-256.sasl.jaas.config={MODULES}.scram.ScramLoginModule required;
listener.name.sasl.scram-sha-512.sasl.jaas.config={MODULES}.scram.ScramLoginModule required;
listener.name.sasl.oauthbearer.sasl.jaas.config={MODULES}.oauthbearer.OAuthBearerLoginModule required \\
    unsecuredLoginStringClaim_sub="broker";
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:ANONYMOUS;User:admin;User:CN=client
""")
    with broker, closing(KafkaAdminClient(bootstrap_servers=broker.address)) as broker.admin:
        for mechanism in (ScramMechanism.SCRAM_SHA_256, ScramMechanism.SCRAM_SHA_512):
            broker.admin.alter_user_scram_credentials([UserScramCredentialUpsertion("admin", mechanism, PASSWORD)])
        yield broker


def reach(broker, listener, **settings):
    settings = {"security": LISTENERS[listener], "ca_file": broker.folder / "broker.crt"} | settings
    return [f"--brokers=127.0.0.1:{broker.ports[listener]}", *(f"--set=kafka.{k}={v}" for k, v in settings.items())]


def unsigned_token(user):
    """A JWT as the broker's built-in validator takes it."""
    claims = {"sub": user, "iat": int(time.time()) - 5, "exp": int(time.time()) + 600}
    parts = (urlsafe_b64encode(json.dumps(part).encode()).rstrip(b"=").decode() for part in ({"alg": "none"}, claims))
    return ".".join((*parts, ""))


@pytest.fixture
def token_url():
    """An OAuth server that knows one client."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            form = self.rfile.read(int(self.headers["Content-Length"]))
            known = self.headers["Authorization"] == f"Basic {b64encode(f'admin:{PASSWORD}'.encode()).decode()}"
            self.send_response(200 if known and form == b"grant_type=client_credentials&scope=kafka" else 401)
            self.end_headers()
            self.wfile.write(json.dumps({"access_token": unsigned_token("admin"), "expires_in": 600}).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/token"
        server.shutdown()


def test_tls_mutual_tls_and_sasl_each_carry_a_label(secure, tmp_path, trained_toy, token_url):
    (tmp_path / "token").write_text(unsigned_token("admin"))
    oauth = {"mechanism": "OAUTHBEARER", "extensions.logicalCluster": "lkc-1"}
    client = {"client.compression_type": "none", "client.enable_idempotence": "false"}
    toy = Toy(tmp_path, trained_toy, secure)
    (tmp_path / "password").write_text(PASSWORD + "\n")
    ways = {
        "tls": reach(secure, "TLS"),
        "mutual": reach(
            secure, "MUTUAL", cert_file=secure.folder / "client.crt", key_file=secure.folder / "client.key"
        ),
        "plain": reach(secure, "SASL", mechanism="PLAIN", username="admin"),
        "scram-256": reach(secure, "SASL", mechanism="SCRAM-SHA-256", username="admin"),
        "scram-512": reach(secure, "SASL", username="admin", password_file=tmp_path / "password"),
        "token file": reach(secure, "SASL", password_file=tmp_path / "token", **oauth),
        "token url": reach(secure, "SASL", username="admin", token_url=token_url, scope="kafka", **oauth, **client),
    }
    for way, arguments in ways.items():
        hullwatch("label", toy.file, way, "normal", *arguments, env=os.environ if way == "scram-512" else ENVIRONMENT)
    assert [label["id"] for label in secure.read(toy.topic("labels"))] == list(ways)
    (segment,) = (secure.folder / "data" / f"{toy.topic('labels')}-0").glob("*.log")
    *_, last = iter(MemoryRecords(segment.read_bytes()).next_batch, None)
    assert (last.compression_type, last.has_producer_id()) == (0, False)
    refused = reach(secure, "SASL", username="nobody", token_url=token_url, **oauth)
    assert "no OAuth token" in hullwatch("label", toy.file, "c", "normal", *refused, env=ENVIRONMENT, status=1).stderr


@pytest.mark.parametrize("fault", ["wrong password", "unknown authority", "no client certificate"])
def test_a_failed_handshake_is_one_line_without_the_secret(secure, toy, fault):
    arguments = {
        "wrong password": reach(secure, "SASL", username="nobody"),
        "unknown authority": reach(secure, "TLS", ca_file=secure.folder / "stranger.crt"),
        "no client certificate": reach(secure, "MUTUAL"),
    }[fault]
    (line,) = hullwatch("label", toy.file, "c", "normal", *arguments, env=ENVIRONMENT, status=1).stderr.splitlines()
    assert line.startswith("127.0.0.1:")
    assert PASSWORD not in line


def documented_acls(toy, role):
    """The row of a role in the manual's table."""
    row = re.search(rf"^\| `{role}` \|(.*)\|(.*)\|(.*)\|$", (ROOT / "docs" / "security.md").read_text(), re.MULTILINE)
    for operation, cell in zip((ACLOperation.READ, ACLOperation.WRITE), row.groups(), strict=False):
        for name in re.findall(r"`(\w+)`", cell) + [*SENSORS] * ("sensor or site topics" in cell):
            yield operation, ResourcePattern(ResourceType.TOPIC, toy.topic(name))
    for group in re.findall(r"`([\w.]+)`", row[3]):
        yield ACLOperation.READ, ResourcePattern(ResourceType.GROUP, group.replace("PIPELINE", toy.name))


def test_the_documented_acls_suffice_and_no_secret_shows(secure, tmp_path, trained_toy):
    toy, worms = Toy(tmp_path, trained_toy, secure), connections(30, "worm")
    purposes = ("labels", "verdicts", "incidents", "rejects", "models", "connections")
    Cluster(secure.address, toy.pipeline.kafka).ensure(
        stream_topics(toy.pipeline, ()) | topics_for(toy.pipeline, purposes)
    )
    secure.admin.create_acls(
        [
            ACL(f"User:{role}", "*", operation, ACLPermissionType.ALLOW, resource)
            for role in ("scorer", "trainer")
            for operation, resource in documented_acls(toy, role)
        ]
    )
    trainer, scorer = (
        Daemon(
            toy.file,
            tmp_path / state,
            "--role",
            role,
            "--set=retrain.min_labels=30",
            *reach(secure, "SASL", mechanism="PLAIN", username=role),
            env=ENVIRONMENT,
        )
        for role, state in (("trainer", "state"), ("scorer", "empty"))
    )
    with trainer, scorer:
        toy.decide(scorer.ready(), worms)
        toy.label(worms)
        scorer.reaches("model_info", 1, version=2)
        assert classes(toy.decide(scorer, connections(3, "worm"))) == {"worm"}
        shown = scorer.get("/metrics")[1] + scorer.log() + trainer.log()
    shown += hullwatch("check", toy.file, *reach(secure, "SASL", username="scorer")[1:], env=ENVIRONMENT).stdout
    assert PASSWORD not in shown
    assert "unnoticed" not in shown
    arguments = reach(secure, "SASL", mechanism="PLAIN", username="scorer")
    assert (
        "cannot write to" in hullwatch("label", toy.file, "c", "normal", *arguments, env=ENVIRONMENT, status=1).stderr
    )


def test_a_scorer_with_the_acls_of_the_last_release_names_the_state_topic_that_it_lacks(secure, tmp_path):
    pipeline = load_pipeline("zeek", [name := "name=upgraded"])
    cluster, (topic,) = Cluster(secure.address, pipeline.kafka), state_topics(pipeline)
    others = stream_topics(pipeline, ()) | topics_for(pipeline, READS[Role.SCORER] + WRITES[Role.SCORER])
    cluster.ensure(others)

    def allow(operation, names, kind=ResourceType.TOPIC):
        resources = (ResourcePattern(kind, each) for each in names)
        secure.admin.create_acls([ACL("User:scorer", "*", operation, ACLPermissionType.ALLOW, r) for r in resources])

    def refusal():
        return hullwatch(*scorer.arguments, env=ENVIRONMENT, status=1).stderr.splitlines()[-1]

    arguments = "--role=scorer", f"--set={name}", *reach(secure, "SASL", mechanism="PLAIN", username="scorer")
    scorer = Daemon("zeek", tmp_path / "state", *arguments, env=ENVIRONMENT)
    allow(ACLOperation.READ, ["hullwatch.upgraded"], ResourceType.GROUP)
    for operation in (ACLOperation.READ, ACLOperation.WRITE):
        allow(operation, others)
    assert re.search(f"cannot create the topic {topic}: .* Have it created with cleanup.policy=compact", refusal())
    cluster.ensure(state_topics(pipeline))
    allow(ACLOperation.READ, [topic])
    assert re.search(f"cannot keep a site's memory in {topic}: .* needs Read and Write", refusal())
    allow(ACLOperation.WRITE, [topic])
    with scorer:
        scorer.until(lambda: any(message.key.startswith(b"head") for message in secure.messages(topic)))
