"""Each test causes its fault, in real processes."""

import json
import os
import resource
import shutil
import signal
import time
from collections import Counter
from contextlib import closing
from pathlib import Path
from random import Random

import pytest
from kafka import KafkaAdminClient, TopicPartition

from hullwatch.store.state import State
from tests.histories import ids_in_files
from tests.rig import Broker, Daemon, until
from tests.toy import SENSORS, Toy, classes, connections, sensors


def alive(pid):
    status = Path(f"/proc/{pid}/status")
    return status.exists() and "zombie" not in status.read_text()


def test_kill_9_at_any_moment_loses_no_verdict_and_no_label(kafka_toy):
    toy, random, rows, labelled = kafka_toy, Random(0), [], []
    toy.create_topics(partitions=2)
    for round_ in range(4):
        more = connections(2000, prefix=f"round{round_}")
        toy.send(more[:1000])
        toy.label(more[::20])
        rows, labelled = rows + more, labelled + more[::20]
        with toy.daemon("--set", "join.wait=60") as daemon:
            toy.send(more[1000:], ["size", "pace"])
            daemon.ready()
            toy.send(more[1000:], ["errors"])
            time.sleep(random.uniform(0, 3) * (round_ % 2))  # The moment of the kill.
            workers = daemon.children()
            daemon.kill()
        until(lambda workers=workers: not any(map(alive, workers)))
    with toy.daemon() as daemon:
        verdicts = toy.wait(daemon, rows)
        daemon.reaches("training_rows", 1500 + len(labelled))
    assert all(sensors(verdict) == set(SENSORS) for verdict in verdicts)
    with State(toy.state) as state:
        assert Counter(state.db.values("SELECT id FROM labels WHERE live")) == Counter(row["id"] for row in labelled)
    assert ids_in_files(toy.state / "history") == sorted(row["id"] for row in rows)


def test_a_killed_trainer_is_counted_and_replaced_while_the_old_model_serves(kafka_toy):
    toy, worms = kafka_toy, connections(30, "worm")
    with toy.daemon("--set", "retrain.min_labels=30") as daemon:
        toy.decide(daemon.ready(), worms)
        toy.label(worms)
        worker = daemon.child("training_worker")
        os.kill(worker, signal.SIGSTOP)
        assert {v["hullwatch"]["model"] for v in toy.decide(daemon, connections(5))} == {1}
        os.kill(worker, signal.SIGKILL)
        daemon.reaches("retrains_total", 1, outcome="failed")
        daemon.reaches("model_swaps_total", 1)
        assert "killed by signal 9" in daemon.log()


@pytest.mark.parametrize("on_kafka", [False, pytest.param(True, marks=pytest.mark.broker)])
def test_a_killed_reading_process_is_replaced_and_each_connection_is_scored_once(request, on_kafka):
    toy, rows = request.getfixturevalue("kafka_toy" if on_kafka else "toy"), connections(30_000)
    log = toy.folder / "records.jsonl"
    if on_kafka:
        toy.create_topics()
        toy.send(rows)
    else:
        log.write_text("".join(json.dumps(row) + "\n" for row in rows))
    with toy.daemon() if on_kafka else Daemon(toy.file, toy.state, "--follow", log) as daemon:
        daemon.reaches("verdicts_total", 1)
        os.kill(daemon.child("inputs"), signal.SIGKILL)
        daemon.until(lambda: "The reading process was killed" in daemon.log())
        more = connections(10, prefix="later")
        if on_kafka:
            toy.send(more)
        else:
            with log.open("a") as file:
                file.writelines(json.dumps(row) + "\n" for row in more)
        daemon.reaches("verdicts_total", len(rows + more))
    assert ids_in_files(toy.state / "history") == sorted(row["id"] for row in rows + more)


def test_a_damaged_model_is_replaced_from_the_stored_labels(kafka_toy):
    toy, path = kafka_toy, kafka_toy.state / "models" / "1.model"
    path.write_bytes(path.read_bytes()[:-100] + bytes(100))
    assert "1.model" in toy.command("classify", ..., "-", input="", status=1).stderr
    toy.create_topics()
    toy.send(rows := connections(50))
    with toy.daemon() as daemon:
        assert classes(toy.wait(daemon, rows)) == {"normal", "dos"}
        assert (daemon.metric("damaged_models_total"), daemon.metric("model_info", version=2)) == (1, 1)


def test_a_second_daemon_on_one_state_folder_is_refused(kafka_toy):
    with kafka_toy.daemon() as daemon:
        daemon.ready()
        assert (
            "in use by another" in kafka_toy.command("run", ..., "--brokers", kafka_toy.broker.address, status=1).stderr
        )
        assert daemon.get("/readyz")[0] == 200


def test_a_second_daemon_that_trains_on_the_same_topics_is_refused_before_it_publishes(kafka_toy):
    toy = kafka_toy
    shutil.copytree(toy.state, other := toy.folder / "other")
    with toy.daemon("--role", "trainer") as daemon:
        daemon.ready()
        for role in ("trainer", "all"):
            second = toy.command("run", ..., "--brokers", toy.broker.address, "--role", role, state=other, status=1)
            assert "127.0.0.1 already trains" in second.stderr
            assert "--role scorer" in second.stderr
        assert daemon.get("/readyz")[0] == 200
    assert [message.key for message in toy.broker.messages(toy.topic("models"))].count(b"model/0") == 1


def test_a_full_disk_stops_the_daemon_clearly_and_loses_nothing(kafka_toy):
    toy, rows = kafka_toy, connections(8000)
    with toy.daemon() as daemon:
        daemon.ready()
        resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (100_000, 100_000))
        toy.send(rows)
        assert daemon.process.wait(60) == 1
        assert "Check the disk" in daemon.log().splitlines()[-1]
    toy.label(rows[::100])
    with toy.daemon("--set", "retrain.min_labels=1000") as daemon:
        toy.wait(daemon, rows)
        daemon.reaches("labels_waiting", 80)


@pytest.mark.parametrize("while_running", [False, True])
def test_records_that_retention_deleted_are_counted(kafka_toy, while_running):
    toy, lost, kept = kafka_toy, connections(20_000), connections(10)
    with toy.daemon() as daemon:
        toy.decide(daemon.ready(), connections(10))
        daemon.process.send_signal(signal.SIGSTOP) if while_running else daemon.stop()
        toy.send(lost + kept)
        with closing(KafkaAdminClient(bootstrap_servers=toy.broker.address)) as admin:
            admin.delete_records({TopicPartition(toy.topic(sensor), 0): 10 + len(lost) for sensor in SENSORS})
        daemon.process.send_signal(signal.SIGCONT) if while_running else daemon.start()
        toy.wait(daemon, kept)
        # A fetch that was under way brings a few of them.
        daemon.until(
            lambda: (
                daemon.metric("lost_messages_total") + daemon.metric("records_total")
                == 3 * (20_010 + 10 * while_running)
            )
        )
        assert daemon.metric("lost_messages_total") > 0
        assert "retention deleted" in daemon.log()


def test_the_daemon_outlasts_a_minute_without_its_broker_and_says_when_it_is_not_ready(tmp_path, trained_toy, broker):
    with Broker(tmp_path / "kafka") as own:
        toy, rows = Toy(tmp_path, trained_toy, own), connections(3000)
        with toy.daemon("--set", "join.wait=8") as daemon:
            daemon.ready()
            toy.send(rows[:2000])
            toy.send(rows[2000:], ["size"])
            own.stop()
            daemon.until(lambda: "Kafka" in daemon.get("/readyz")[1])
            assert (daemon.get("/readyz")[0], daemon.get("/healthz")[0], daemon.metric("ready")) == (503, 200, 0)
            time.sleep(60)  # The outage itself.
            own.start()
            toy.send(rows[2000:], ["pace", "errors"])
            assert all(sensors(verdict) == set(SENSORS) for verdict in toy.wait(daemon, rows))
            toy.label(rows[:5])
            daemon.ready().reaches("labels_total", 5)
