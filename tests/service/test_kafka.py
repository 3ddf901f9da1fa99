"""One daemon on a real broker."""

import json

from hullwatch.store.state import State
from tests.rig import hullwatch
from tests.toy import SENSORS, classes, connections, sensors, write_table


def test_a_backlog_with_one_topic_far_ahead_gives_one_whole_verdict_each(kafka_toy):
    toy, rows = kafka_toy, connections(10_000)
    toy.create_topics()
    toy.send(rows, ["size", "pace"])
    toy.send(rows[::-1], ["errors"])
    with toy.daemon("--set", "join.wait=0.01") as daemon:
        daemon.reaches("verdicts_total", len(rows))
        assert daemon.metric("records_total", sensor="pace") == len(rows)
    verdicts = {verdict["event"]["id"]: verdict for verdict in toy.verdicts()}
    assert len(toy.verdicts()) == len(verdicts) == len(rows)
    assert all(sensors(verdict) == set(SENSORS) for verdict in verdicts.values())
    assert sum((verdicts[row["id"]]["event"]["kind"] == "alert") != (row["label"] == "flood") for row in rows) < 20

    with toy.daemon() as daemon:
        toy.decide(daemon, connections(5))
        assert (daemon.metric("verdicts_total"), daemon.metric("late_records_total")) == (5, 0)


def test_a_silent_sensor_is_waited_for_and_its_late_records_yield_no_second_verdict(kafka_toy):
    toy, rows = kafka_toy, connections(10)
    with toy.daemon() as daemon:
        daemon.ready()
        toy.send(rows, ["size", "pace"])
        for verdict in toy.wait(daemon, rows):
            assert (sensors(verdict), verdict["hullwatch"]["missing"]) == ({"size", "pace"}, ["errors"])
        assert daemon.metric("partial_verdicts_total") == 10
        toy.send(rows[:5], ["errors", "size"])
        daemon.reaches("late_records_total", 10)
    # Under another group, from the end, nothing but the state folder knows of the earlier verdicts.
    with toy.daemon("--set", "kafka.group=other-" + toy.name, "--from", "now") as daemon:
        daemon.ready()
        toy.send(rows[5:], ["errors"])
        daemon.reaches("late_records_total", 5)
        assert all(sensors(verdict) == set(SENSORS) for verdict in toy.decide(daemon, connections(3)))
    assert len(toy.verdicts(rows)) == 10


def test_bad_messages_go_to_the_rejects_topic_and_their_neighbours_are_classified(kafka_toy):
    toy, rows = kafka_toy, [row | {"service": "never seen"} for row in connections(4)]
    with toy.daemon("--set", "output.publish=alerts") as daemon:
        daemon.ready()
        toy.send(rows[:2])
        toy.broker.send(toy.topic("pace"), [("a", b"{not json"), (None, {"rate": 1}), ("b", {"rate": "fast"})])
        toy.broker.send(toy.topic("labels"), [(None, {"id": "no label"})])
        toy.send(rows[2:])
        daemon.reaches("verdicts_total", 4)
        daemon.reaches("rejects_total", 4)
        assert daemon.metric("rejects_total", reason="wrong_type") == 1
    rejects = {(each["reason"], each["topic"], each["offset"]) for each in toy.broker.read(toy.topic("rejects"))}
    pace = toy.topic("pace")
    assert rejects == {
        ("malformed", pace, 2),
        ("no_id", pace, 3),
        ("wrong_type", pace, 4),
        ("bad_label", toy.topic("labels"), 0),
    }
    (alert,) = toy.broker.messages(toy.topic("verdicts"))
    assert alert.key.decode() == json.loads(alert.value)["event"]["id"] == rows[0]["id"]


def test_labels_before_and_after_their_connections_teach_a_new_class_that_survives_a_restart(kafka_toy):
    toy, early, late = kafka_toy, connections(20, "worm"), connections(21, "worm")
    with toy.daemon("--set", "retrain.min_labels=41", "--set", "retrain.corrections=false") as daemon:
        daemon.ready()
        toy.label([*early, {"id": "matches nothing", "label": "worm"}])
        daemon.reaches("labels_unmatched", 21)
        assert classes(toy.decide(daemon, early + late)) == {"normal"}
        toy.label(late)
        daemon.reaches("model_swaps_total", 1)
        assert classes(toy.decide(daemon, connections(5, "worm"))) == {"worm"}
        assert (daemon.metric("labels_unmatched"), daemon.metric("rolling_recall_ratio", class_="worm")) == (1, 0)
    assert "matches nothing" in toy.command("labels", "list", ..., "--unmatched").stdout
    with toy.daemon() as daemon:
        verdicts = toy.decide(daemon, connections(6, "worm"))
        assert {(v["hullwatch"]["class"], v["hullwatch"]["model"]) for v in verdicts} == {("worm", 2)}
        assert (daemon.metric("labels_total"), daemon.metric("training_rows")) == (0, 1541)


def test_a_label_corrects_its_look_alikes_before_any_retrain_until_it_is_retracted(kafka_toy):
    toy, (first, *others) = kafka_toy, connections(4, "worm")
    twins = [[first | {"id": f"twin-{n}", "received": first["received"] * 1.02}] for n in range(2)]
    with toy.daemon("--set", "retrain.min_labels=1000") as daemon:
        toy.decide(daemon.ready(), [first, *others])
        toy.command("label", ..., first["id"], "worm", "--brokers", toy.broker.address)
        daemon.reaches("labels_waiting", 1)
        (twin,) = toy.decide(daemon, twins[0])
        assert (twin["hullwatch"]["class"], twin["hullwatch"]["model"], "correction" in twin["hullwatch"]) == (
            "worm",
            1,
            True,
        )
        assert classes(toy.decide(daemon, connections(50))) == {"normal", "dos"}
        toy.command("label", ..., first["id"], "--retract", "--brokers", toy.broker.address)
        daemon.reaches("labels_total", 2)
        assert classes(toy.decide(daemon, twins[1])) == {"normal"}


def test_flipped_labels_are_quarantined_and_honest_ones_beside_them_get_through(kafka_toy):
    toy, floods, worms = kafka_toy, connections(900, "flood"), connections(30, "worm")
    with toy.daemon("--set", "retrain.min_labels=930") as daemon:
        toy.decide(daemon.ready(), floods + worms)
        toy.label(floods, "normal", batch="flipped")
        toy.label(worms, batch="honest")
        daemon.reaches("model_swaps_total", 1)
        daemon.until(lambda: daemon.metric("retrains_total", outcome="refused") == 2)
        daemon.until(lambda: daemon.metric("labels_quarantined") == 900)
        assert classes(toy.decide(daemon, connections(9, "flood"))) == {"dos"}
        assert classes(toy.decide(daemon, connections(9, "worm"))) == {"worm"}
        toy.command("labels", "release", ..., "flipped")
    toy.command("train", ...)
    with State(toy.state) as state:
        assert state.models.current().summary["rows"] == 1500 + 930


def test_a_rollback_reaches_the_daemon_and_the_next_retrain_does_not_undo_it(kafka_toy):
    toy, worms, more = kafka_toy, connections(30, "worm"), connections(30)
    with toy.daemon("--set", "retrain.min_labels=30") as daemon:
        toy.decide(daemon.ready(), worms + more)
        toy.label(worms)
        daemon.reaches("model_info", 1, version=2)
        toy.command("models", "rollback")
        daemon.reaches("model_info", 1, version=1)
        assert classes(toy.decide(daemon, connections(5, "worm"))) == {"normal"}
        toy.label(more)
        daemon.reaches("model_info", 1, version=3)
        assert classes(toy.decide(daemon, connections(6, "worm"))) == {"normal"}
        toy.command("labels", "release", ...)
        daemon.reaches("model_info", 1, version=4)
        assert classes(toy.decide(daemon, connections(7, "worm"))) == {"worm"}


def test_replayed_files_get_the_verdicts_that_classify_gives(kafka_toy):
    toy = kafka_toy
    table = write_table(toy.folder / "new.csv", connections(300))
    expected = [json.loads(line) for line in toy.command("classify", ..., table).stdout.splitlines()]
    hullwatch("replay", toy.file, table, "--brokers", toy.broker.address, "--labels", "1")
    with toy.daemon("--set", "retrain.min_labels=1000", "--set", "retrain.corrections=false") as daemon:
        daemon.reaches("labels_waiting", 300)
    found = {v["event"]["id"]: v["hullwatch"]["class"] for v in toy.verdicts()}
    assert found == {v["event"]["id"]: v["hullwatch"]["class"] for v in expected}


def test_a_topic_that_the_user_names_must_exist(kafka_toy):
    done = kafka_toy.command("run", ..., "--brokers", kafka_toy.broker.address, "--topic", "pace=tpyo", status=1)
    assert "there is no topic tpyo" in done.stderr


def test_a_sensor_that_is_silent_on_the_first_day_does_not_block_the_baseline(kafka_toy):
    toy, rows = kafka_toy, connections(400, "normal")
    with toy.daemon("--set", "baseline.connections=300", "--set", "novelty.budget=0.01", state="empty") as daemon:
        daemon.until(lambda: "Reading" in daemon.log())
        toy.send(rows, ["size", "pace"])
        assert all(sensors(verdict) == {"size", "pace"} for verdict in toy.wait(daemon, rows))
        daemon.until(lambda: toy.decide(daemon, connections(450, "normal")) and daemon.metric("model_swaps_total"))
        assert classes(toy.decide(daemon, connections(5, "flood"))) == {"unknown"}
