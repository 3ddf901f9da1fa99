import numpy as np
import pytest

from hullwatch.data.batch import Batch
from hullwatch.data.threat_lists import Indicator, ThreatLists
from hullwatch.engine import Engine
from hullwatch.offline.hunting import Hunt
from hullwatch.store.history.ecs_columns import to_flows
from hullwatch.store.state import State
from tests.arrivals import attacked_day, by_subject, each_of, interleaved, shifted
from tests.histories import found_ids, ids_in_files, searched
from tests.planting import HOUR, ZEEK, connections, merged


def by_turns(first, second):
    """Whichever sensor's shipper is quicker gives its next 200 records first."""
    delays = np.random.default_rng(0).random((2, len(first) // 200 + 1)).repeat(200, axis=1)[:, : len(first)]
    return Batch.concatenate([first, second]).take(
        np.argsort((np.arange(len(first)) // 200 + delays).ravel(), kind="stable")
    )


def one_after_another(*batches):
    return Batch.concatenate(batches)


@pytest.mark.parametrize(
    ("skews", "arrival"),
    [
        *(([skew], interleaved) for skew in (0, 0.1, 1, -30, 600, 3 * HOUR, -3 * HOUR)),
        *(([skew], arrival) for skew in (1, 3 * HOUR) for arrival in (merged, by_turns, one_after_another)),
        ([1, 3.5], merged),
        ([np.linspace(1, 3, len(attacked_day()))], interleaved),
    ],
)
def test_further_sensors_change_no_severity_and_count_no_connection_twice(skews, arrival):
    day = attacked_day()
    found = by_subject(arrival(day, *(shifted(day, skew, f"sensor{n}") for n, skew in enumerate(skews))))
    assert each_of(found, "severity") == each_of(expected := by_subject(day), "severity")
    assert each_of(found, "connections") == pytest.approx(each_of(expected, "connections"), rel=0.05)


@pytest.mark.parametrize(
    ("ports", "seconds"), [([6881] * 20, 0.1), (range(50_000, 50_020), 59.9)], ids=["a bot's timer", "slices of flows"]
)
def test_sockets_that_all_come_again_each_minute_are_no_second_sensor(ports, seconds):
    times = 60.0 * np.arange(50)
    batch = merged(
        *(
            connections(f"peer{n}", times + n, "10.1.0.7", f"192.0.2.{n}", 7000, seconds=seconds, source_port=port)
            for n, port in enumerate(ports)
        )
    )
    assert not Engine(ZEEK).observe(batch).flows.repeated.any()


def test_the_history_keeps_each_id_once_and_counts_a_second_report_as_no_connection(tmp_path):
    first = connections("first", [0, 60], "10.1.0.7", "192.0.2.1", domain="a.example")
    second = shifted(first, 0.0001)
    with State(tmp_path, ZEEK, create=True) as state:
        Hunt(ZEEK, state).read([first, second, first, second])
        assert found_ids(state) == ids_in_files(tmp_path / "history") == sorted([*first.ids, *second.ids])
        assert found_ids(state, second.ids[0]) == [second.ids[0]]
        (pair,), (table,) = searched(state).talkers(10).pairs, searched(state).tables()
    assert (pair.connections, pair.sent) == (2, 1800)
    lists, engine = ThreatLists([("made-up.txt", [Indicator("a.example")])]), Engine(ZEEK)
    engine.look_back(to_flows(table), lists, ThreatLists(), {})
    assert [update.incident.connections for update in engine.updates()] == [2]
