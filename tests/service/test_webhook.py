"""The webhook, against a receiver on loopback."""

import json
import time
from contextlib import suppress
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event, Thread

import pytest
from msgspec.structs import replace

from hullwatch.config.loading import load_pipeline
from hullwatch.errors import HullwatchError
from hullwatch.incidents.case_story import stories
from hullwatch.incidents.incident import IncidentUpdate
from hullwatch.service import webhook
from hullwatch.service.webhook import Notifier, webhook_url
from hullwatch.triage.overview import Overview
from tests.campus import INFECTED, RARE_REFRESHES, SCANNER
from tests.intrusion import C2, DESK, SERVER, calls, case_of, hop, upload
from tests.planting import DAY, beacon, browsing, zeek_lines
from tests.rig import Daemon, hullwatch

SECRET = "T0000/s3cret"


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.tried.append(body)
        self.server.free.wait(60)
        status = self.server.answer(body)
        if isinstance(status, bytes):
            with suppress(OSError):
                for byte in status:
                    self.wfile.write(bytes([byte]))
                    time.sleep(0.02)
            return
        if status == 200:
            self.server.received.append(body)
        self.send_response(status)
        self.send_header("Retry-After", "30" if status == 429 else "soon")
        self.send_header("Location", "/elsewhere")
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def receiver():
    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.tried, server.received, server.answer, server.free = [], [], lambda body: 200, Event()
        server.url = f"http://127.0.0.1:{server.server_port}/{SECRET}"
        server.free.set()
        Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.free.set()
        server.shutdown()


def notifier(campus, receiver, *settings):
    pipeline = load_pipeline("zeek", ["webhook.severity=medium", *(f"webhook.{each}" for each in settings)])
    return Notifier(pipeline, campus.state, receiver.url)


def drain(sender, now):
    while sender.step(now):
        pass


def change(campus, incident, **changes):
    campus.state.incidents.save([IncidentUpdate(replace(incident, **changes), [])])


def test_each_case_is_sent_once_also_after_a_restart_and_again_only_when_it_is_worse(campus, receiver):
    campus.decide([campus.incident(SCANNER, "scan")], "normal")
    owed = [case.lead for case in stories(campus.undecided())]
    drain(notifier(campus, receiver, "format=ecs"), 0)
    assert [each["event"]["id"] for each in receiver.received] == [each.id for each in owed]
    restarted = notifier(campus, receiver, "format=ecs")
    for risk in (owed[-1].risk + 0.1, 95, 96):
        change(campus, owed[-1], risk=risk)
        drain(restarted, 0)
    assert [each["event"]["severity"] for each in receiver.received[len(owed) :]] == [99]


def changes_after(campus, receiver, *parts):
    """What is said after each part, by a notifier that restarts each time."""
    drain(notifier(campus, receiver, "format=ecs"), 0)
    for part in parts:
        receiver.received.clear()
        campus.feed(part)
        drain(notifier(campus, receiver, "format=ecs"), 0)
        yield [(each["hullwatch"]["case_summary"]["change"], each["hullwatch"]["kind"]) for each in receiver.received]


def test_a_case_is_sent_again_for_a_new_step_or_host_and_not_for_one_more_like_incident(campus, receiver):
    like = calls(DESK, "203.0.113.51", 0.05, port=8443, sent=5000)
    said = list(changes_after(campus, receiver, calls(hours=3), like, hop(), calls("10.1.0.14", C2, 1.2)))
    assert said == [[("new", "beacon")], [], [("step", "lateral")], [("host", "beacon")]]
    assert len((case := case_of(campus)).told) == 4
    (fields,) = (each["hullwatch"] for each in receiver.received)
    assert (fields["case"], fields["case_summary"]["hosts"]) == (case.id, [DESK, SERVER, "10.1.0.14"])


def test_two_cases_that_merge_are_sent_once_more_as_one(campus, receiver):
    assert list(map(len, changes_after(campus, receiver, calls(), upload(), hop()))) == [1, 1, 1]
    assert receiver.received[0]["hullwatch"]["case_summary"]["kinds"] == ["beacon", "lateral", "exfiltration"]


def test_a_confirmed_case_is_sent_again_only_for_a_new_step(campus, receiver):
    campus.feed(calls(hours=3))
    campus.decide(case_of(campus).told)
    assert list(changes_after(campus, receiver, calls(DESK, "203.0.113.51", 0.05, port=8443), hop())) == [
        [],
        [("step", "lateral")],
    ]


def test_the_rate_is_limited_and_nothing_is_dropped(campus, receiver):
    sender, counts = notifier(campus, receiver, "per_minute=4"), []
    for now in (0, 59, 60):
        drain(sender, now)
        counts.append(len(receiver.received))
    assert counts == [4, 4, 5]


@pytest.mark.parametrize(("status", "pause"), [(500, 2), (400, 2), (302, 2), (429, 30)])
def test_a_refused_message_is_retried_after_a_pause_and_blocks_no_other(campus, receiver, caplog, status, pause):
    caplog.set_level("INFO")
    receiver.answer = lambda body: status if INFECTED in body["text"] else 200
    sender = notifier(campus, receiver)
    for now in (0, pause - 0.1):
        drain(sender, now)
    assert len(receiver.tried) == 1
    assert str(status) in (fault := Overview.of(campus.state).webhook_fault)
    assert str(status) in caplog.text
    assert SECRET not in caplog.text + fault
    drain(sender, pause)
    assert len(receiver.received) == 4
    receiver.answer = lambda body: 200
    drain(sender, 100)
    assert (len(receiver.received), Overview.of(campus.state).webhook_fault) == (5, None)


@pytest.mark.parametrize("start", [b"HTTP/1.1 2", b"HTTP/1.1 200 OK\r\nServer: "], ids=["status", "header"])
def test_an_answer_that_trickles_is_a_fault_and_blocks_no_other(campus, receiver, monkeypatch, start):
    monkeypatch.setattr(webhook, "TIMEOUT_SECONDS", 1.0)
    receiver.answer = lambda body: start + b"0" * 1000 if INFECTED in body["text"] else 200
    drain(sender := notifier(campus, receiver), 0)
    assert (
        "webhook fails: no whole answer within 1 s"
        in hullwatch("status", "zeek", "--state", campus.folder, status=1).stdout
    )
    drain(sender, 2)
    assert len(receiver.received) == 4


def test_a_document_bears_the_time_of_its_sending_and_keeps_that_of_its_traffic(campus, receiver):
    began, worst = time.time(), campus.undecided()[0]
    notifier(campus, receiver, "format=ecs").step(0)
    (document,) = receiver.received
    sent, end = (
        datetime.fromisoformat(each).timestamp() for each in (document["@timestamp"], document["event"]["end"])
    )
    assert (sent >= began, end) == (True, pytest.approx(worst.end, abs=0.001))


def test_a_name_from_traffic_can_neither_mention_nor_link_in_a_chat(campus, receiver):
    change(campus, campus.incident(INFECTED), risk=99, message="``` <!channel> <http://a.example|b>&\n```")
    drain(notifier(campus, receiver, "severity=critical"), 0)
    ((text, *flags),) = (each.values() for each in receiver.received)
    assert text.split("\n")[1:4] == ["```", "''' &lt;!channel&gt; &lt;http://a.example|b&gt;&amp;\\n'''", "```"]
    assert flags == [False, False, "none"]


def test_a_url_is_read_from_a_file_as_editors_save_it_and_a_bad_one_is_not_repeated(tmp_path):
    pipeline = load_pipeline("zeek", [f"webhook.url_file={(file := tmp_path / 'url')}"])
    file.write_bytes(b"\xef\xbb\xbfhttps://chat.example/hook\r\n")
    assert webhook_url(pipeline) == "https://chat.example/hook"
    file.write_text(f"chat.example/{SECRET}")
    with pytest.raises(HullwatchError, match="not a webhook's URL") as refusal:
        webhook_url(pipeline)
    assert SECRET not in str(refusal.value)


def test_the_daemon_scores_on_while_the_receiver_hangs(campus, receiver, tmp_path, monkeypatch):
    monkeypatch.setenv("HULLWATCH_WEBHOOK_URL", receiver.url)
    receiver.free.clear()
    (log := tmp_path / "conn.log").touch()
    with Daemon("zeek", campus.folder, "--follow", log, "--set", RARE_REFRESHES) as daemon:
        daemon.until(lambda: receiver.tried)
        log.write_bytes(b"\n".join([*zeek_lines(browsing(20, 50, length=DAY, name="more")), b""]))
        daemon.reaches("verdicts_total", 50)
        assert receiver.received == []
        receiver.free.set()
        daemon.until(lambda: len(receiver.received) >= 2)
    assert SECRET not in daemon.log()


def test_a_confirmed_intruder_who_returns_is_announced_again(campus, receiver):
    drain(sender := notifier(campus, receiver, "format=ecs"), 0)
    campus.decide([incident := campus.incident(INFECTED)], "comfoo")
    receiver.received.clear()
    campus.feed(beacon(INFECTED, incident.destination, 150, 0.2, start=20 * DAY, length=3000, name="back", port=80))
    drain(sender, 60)
    assert [(each["event"]["id"], each["hullwatch"]["decided_before"]) for each in receiver.received] == [
        (incident.id, "comfoo")
    ]
