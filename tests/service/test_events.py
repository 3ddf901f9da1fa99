"""The other logs' records reach the engine once, wherever the daemon is stopped."""

from hullwatch.store.daemon_status import read_status
from tests.formats.events.test_event_reader import EVE, ZEEK_LOGS, answer, query, write_logs, zeek_tsv
from tests.formats.samples import CONN, line
from tests.rig import Daemon, hullwatch


def events_of(daemon):
    status = read_status(daemon.state)
    return [each.events for each in status.inputs] if status and status.running else []


def test_both_sensors_logs_are_followed_and_no_event_comes_again_after_a_restart(tmp_path):
    (folder := tmp_path / "zeek").mkdir()
    write_logs(folder, ZEEK_LOGS | {"conn": CONN})
    (eve := tmp_path / "eve.json").write_bytes(b"\n".join([*map(line, [*EVE, query(2), query(3)]), b""]))
    daemon = Daemon("zeek", tmp_path / "state", "--site", "hq", "--follow", folder, eve)
    both = {"dns": 1, "tls": 1, "http": 1, "files": 1, "smb": 2, "logins": 2, "ssh": 1, "dhcp": 1}
    with daemon:
        daemon.until(lambda: events_of(daemon) == [both | {"rpc": 1, "alerts": 2}, both | {"rpc": 2, "alerts": 1}])
    with (folder / "dce_rpc.log").open("ab") as file:
        file.write(zeek_tsv(ZEEK_LOGS["dce_rpc"] | {"uid": "C2"}) + b"\n")
    with eve.open("ab") as file:
        file.write(b"\n".join([line(answer(2)), line(query(4, after=60)), b""]))
    with daemon:
        daemon.until(lambda: events_of(daemon) == [{"rpc": 1}, {"dns": 2}])
        said = hullwatch("status", "zeek", "--state", daemon.state).stdout
    assert "Logs: rpc 1." in said
    assert "No ssl.log records" in said


def test_a_daemon_that_gets_dns_alone_is_ready_until_connections_need_a_baseline(tmp_path):
    (folder := tmp_path / "zeek").mkdir()
    write_logs(folder, {"dns": ZEEK_LOGS["dns"]})
    (folder / "conn.log").touch()
    with Daemon("zeek", tmp_path / "state", "--follow", folder) as daemon:
        daemon.ready().until(lambda: "only other logs" in daemon.log() and not read_status(daemon.state).trouble)
        assert daemon.metric("last_record_timestamp_seconds") >= read_status(daemon.state).inputs[0].last_record
        assert "reads and keeps up" in hullwatch("status", "zeek", "--state", daemon.state).stdout
        write_logs(folder, {"conn": CONN})
        daemon.until(lambda: daemon.get("/readyz") == (503, "learning the baseline: 1 of 2,000 connections\n"))


def test_a_topics_events_come_once_across_a_restart(broker, tmp_path):
    topic = "hullwatch.events.records"
    daemon = Daemon("zeek", tmp_path / "state", "--brokers", broker.address, '--set=name="events"')
    with daemon:
        daemon.until(lambda: events_of(daemon))
        broker.send(topic, [(None, record) for record in ZEEK_LOGS.values()])
        daemon.until(lambda: [sum(each.values()) for each in events_of(daemon)] == [13])
    broker.send(topic, [(None, ZEEK_LOGS["ssh"] | {"uid": "C2"})])
    with daemon:
        daemon.until(lambda: events_of(daemon) == [{"ssh": 1}])
