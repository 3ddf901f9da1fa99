import gzip

import numpy as np
import pytest

from hullwatch.cli.reading import Tally
from hullwatch.errors import HullwatchError
from hullwatch.formats.files import sources
from hullwatch.formats.files.messages import messages_from
from tests.formats.samples import CONN, ZEEK, assert_same, decode, line, read, tsv, zeek_header

START = CONN["ts"]


def conn(uid, after, **changes):
    return CONN | {"uid": uid, "ts": START + after} | changes


def write(path, records, log="conn"):
    path.parent.mkdir(parents=True, exist_ok=True)
    header = [f"#path\t{log}".encode(), *zeek_header(records[0])]
    lines = map(line, records) if ".json" in path.name else [*header, *(tsv(each, records[0]) for each in records)]
    path.write_bytes((gzip.compress if path.suffix == ".gz" else bytes)(b"\n".join(lines)))


def test_a_folder_is_read_in_time_order_whatever_its_files_are_called(tmp_path, capsys):
    for hour, name in enumerate(
        ["2023-11-14/conn.22:00:00-23:00:00.log.gz", "conn.2.json", "conn.1.log", "b/conn.log"]
    ):
        write(tmp_path / name, [conn(f"C{hour}.{n}", 3600 * hour + 1000 * n) for n in range(3)])
    write(tmp_path / "weird.log", [{"ts": START, "name": "odd"}], "weird")
    write(tmp_path / "loaded_scripts.log", [{"name": "init.zeek"}], "loaded_scripts")
    (tmp_path / "conn-summary.log").write_text(">== Total === 2023-11-14\n - Connections 3.0 - Payload 1.2k -\n")
    (tmp_path / "current").symlink_to(tmp_path / "b")
    (tmp_path / "b" / "loop").symlink_to(tmp_path)
    tally = Tally()
    ids = [id for _, chunk in tally.read(ZEEK, [str(tmp_path)]) for id in chunk.batch.ids]
    assert (ids, tally.rejects) == ([f"C{hour}.{n}" for hour in range(4) for n in range(3)], 0)
    assert "Passed over 3 other files" in capsys.readouterr().err


def test_two_sensors_logs_of_one_day_take_turns_despite_wrong_timestamps(tmp_path):
    for sensor in "ab":
        records = [conn(f"{sensor}{n}", 60 * n) for n in range(1440)]
        records[5]["ts"], records[9]["ts"] = 4e9, 1.0
        write(tmp_path / sensor / "conn.log", records)
    starts = read(ZEEK, tmp_path)[0].flows.start
    sane = starts[abs(starts - START) < 1e6]
    assert len(starts) == 2880
    assert (np.maximum.accumulate(sane) - sane).max() <= 1800


def test_a_damaged_conn_log_in_a_folder_is_a_reject_and_costs_only_itself(tmp_path):
    write(tmp_path / "conn.1.log", [conn("C1", 0)])
    (tmp_path / "conn.2.log").write_bytes(line(CONN).decode().encode("utf-16"))
    batch, _, (reject,) = read(ZEEK, tmp_path)
    assert (batch.ids.tolist(), "UTF-16" in reject.detail) == (["C1"], True)


def test_reading_no_connection_is_an_error_that_says_what_was_seen(tmp_path):
    write(tmp_path / "weird.log", [{"ts": START, "name": "odd"}] * 2, "weird")
    with pytest.raises(HullwatchError, match=r"no connection records\. Passed over 2 weird records"):
        list(Tally().read(ZEEK, [str(tmp_path / "weird.log")]))


def test_of_open_connections_only_the_last_report_on_one_that_never_closed_is_read(tmp_path):
    for hour in (1, 2):
        reports = [conn(uid, 0, duration=3600.0 * hour) for uid in ("stays", "closes")]
        write(tmp_path / f"open_conn.{hour}.log", reports, "open_conn")
    write(tmp_path / "conn.log", [conn("closes", 0, duration=8000.0)])
    batch = read(ZEEK, tmp_path)[0]
    assert batch.ids.tolist() == ["closes", "stays-open-7200"]
    np.testing.assert_equal(batch.flows.ongoing, [np.nan, 1])


@pytest.mark.parametrize("syntax", ["log", "json"])
def test_names_reach_their_connections_from_a_folder_and_through_replay(tmp_path, monkeypatch, syntax):
    monkeypatch.setattr(sources, "CHUNK", 3000)
    monkeypatch.setattr("hullwatch.features.recent_facts.ENTRIES", 100)
    monkeypatch.setattr("hullwatch.formats.files.file_order.MAX_EVENTS", 20)
    minutes = range(0, 300 * 60, 60)
    asked = [{"ts": START + at, "uid": f"D{at}", "id.orig_h": "10.0.0.1", "query": f"d{at}.example"} for at in minutes]
    answer = "192.0.2.7" if syntax == "log" else ["alias.example", "192.0.2.7"]
    write(tmp_path / f"dns.{syntax}", [record | {"answers": answer} for record in asked[::5]], "dns")
    write(
        tmp_path / f"ssl.{syntax}",
        [{"ts": START + at, "uid": f"S{at}", "server_name": f"S{at}.example"} for at in minutes],
        "ssl",
    )
    write(tmp_path / f"conn.{syntax}", [conn(f"{kind}{at}", at + 1) for at in minutes for kind in "DS"])
    batch = read(ZEEK, tmp_path)[0]
    assert batch.flows.domain[1::2].tolist() == [f"s{at}.example" for at in minutes]
    assert batch.flows.domain[::2].tolist() == [f"d{at - at % 300}.example" for at in minutes]
    assert batch.flows.query[::10].tolist() == [f"d{at}.example" for at in minutes[::5]]
    messages = [value for chunk in messages_from(ZEEK, [tmp_path]) for value in chunk.values["records"]]
    assert_same(decode(ZEEK, messages, "").batch, batch)
