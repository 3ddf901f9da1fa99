import json
import socket
import subprocess
import sys

import pytest
from click.testing import CliRunner

from hullwatch.cli.main import app
from hullwatch.demo.simulator import Simulator
from tests.rig import hullwatch
from tests.toy import connections, write_table


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_classify_keeps_the_order_needs_no_labels_and_accounts_for_a_bad_row(toy):
    rows = connections(30)
    table = [{name: value for name, value in row.items() if name != "label"} for row in rows]
    table[7]["rate"] = "fast"
    done = toy.command("classify", ..., write_table(toy.folder / "new.csv", table), status=1)
    del rows[7]
    verdicts = [json.loads(line) for line in done.stdout.splitlines()]
    assert [(v["event"]["id"].rpartition(":")[2], v["event"]["kind"]) for v in verdicts] == [
        (row["id"], "alert" if row["label"] == "flood" else "event") for row in rows
    ]
    assert "new.csv, line 9: rate" in done.stderr
    assert "Read 29 records, rejected 1." in done.stderr


@pytest.mark.slow
def test_evaluate_never_changes_the_state_and_a_stream_learns_a_new_attack(toy):
    rows = [row for pair in zip(connections(400), connections(400, "worm"), strict=True) for row in pair]
    table, before = write_table(toy.folder / "new.csv", rows), contents(toy.state)
    static = json.loads(toy.command("evaluate", ..., table, "--json").stdout)
    stream = json.loads(
        toy.command(
            "evaluate", ..., table, "--json", "--labels", 0.5, "--every", 200, "--report", toy.folder / "r.html"
        ).stdout
    )
    assert (static["records"], static["recall"]["worm"], static["recall"]["dos"]) == (800, 0, 1)
    assert stream["recall"]["worm"] == pytest.approx(0.75, abs=0.03)
    assert "worm" in (toy.folder / "r.html").read_text()
    assert contents(toy.state) == before


@pytest.mark.slow
def test_exported_labels_train_the_same_classes_elsewhere_and_a_batch_can_be_retracted(toy):
    exported, elsewhere = toy.folder / "labels.jsonl", toy.folder / "elsewhere"
    exported.write_text(toy.command("labels", "export", ...).stdout)
    toy.command("label", ..., "--file", exported, state=elsewhere)
    assert "normal, dos from 1,500 records" in toy.command("train", ..., state=elsewhere).stdout
    assert toy.command("labels", "export", ..., state=elsewhere).stdout == exported.read_text()

    first = json.loads(exported.read_text().partition("\n")[0])
    batch = toy.command("label", ..., first["id"], "\x1b[31mworm").stderr.split()[-1].rstrip(".")
    assert "31mworm" in (listed := toy.command("labels", "list", ...).stdout)
    assert "\x1b" not in listed
    toy.command("labels", "retract", ..., batch)
    assert toy.command("labels", "export", ...).stdout == exported.read_text()


@pytest.mark.slow
def test_a_label_given_with_no_daemon_running_is_exported_with_its_record(toy):
    rows = [row | {"label": "NA"} for row in connections(3, "worm")]
    assert "0 had a label" in toy.command("train", ..., write_table(toy.folder / "t.csv", rows)).stderr
    message = json.dumps({"id": rows[0]["id"], "label": "slammer", "class": "other", "batch": "mine"})
    sent = toy.command("label", ..., "--file", "-", "--class", "worm", input=message)
    assert sent.stderr == "worm is a new attack class.\nSent 1 label as the batch mine.\n"
    exported = json.loads(toy.command("labels", "export", ..., "--batch", "mine").stdout)
    assert (exported["class"], exported["record"]["rate"]) == ("worm", rows[0]["rate"])


def test_a_file_with_a_bad_label_names_its_line_and_sends_nothing(toy):
    done = toy.command("label", ..., "--file", "-", input="id,label\nC1,scan\n,scan\n", status=1)
    assert done.stderr.startswith("standard input, line 3: ")
    assert "scan" not in toy.command("labels", "list", ...).stdout


@pytest.mark.slow
def test_a_file_of_labels_can_retract(toy):
    first, *rest = toy.command("labels", "export", ...).stdout.splitlines()
    toy.command("label", ..., "--file", "-", input=json.dumps({"id": json.loads(first)["id"], "label": None}))
    assert toy.command("labels", "export", ...).stdout.splitlines() == rest


@pytest.mark.slow
def test_models_are_listed_shown_and_rolled_back(toy):
    toy.command("train", ..., write_table(toy.folder / "more.csv", connections(30, "worm")))
    assert "failures" in toy.command("models", "show", 1).stdout
    assert "30" in toy.command("models", "rollback").stderr
    versions = json.loads(toy.command("models", "list", "--json").stdout)
    assert [(v["version"], v["status"], v["current"]) for v in versions] == [
        (2, "rolled back", False),
        (1, "accepted", True),
    ]
    assert "worm" not in toy.command("train", ...).stdout


@pytest.mark.slow
def test_two_records_with_one_id_are_refused_and_the_same_record_twice_is_not(toy):
    rows = connections(3, "worm")
    toy.command("train", ..., write_table(toy.folder / "t.csv", rows + rows))
    clash = write_table(toy.folder / "t.csv", [rows[0], rows[1] | {"id": rows[2]["id"]}])
    assert f"line 3: the id {rows[2]['id']} is already" in toy.command("train", ..., clash, status=1).stderr


@pytest.mark.slow
def test_more_unlabelled_files_widen_the_baseline(toy):
    def run(command, label):
        rows = [row | {"label": ""} for row in connections(5000, label)]
        return toy.command(
            command, ..., write_table(toy.folder / "t.csv", rows), "--set=novelty.budget=0.01", state=toy.folder / "new"
        )

    run("train", "normal")
    assert run("classify", "worm").stdout.count('"alert"') > 4500
    run("train", "worm")
    assert run("classify", "worm").stdout.count('"alert"') < 200


@pytest.mark.slow
def test_a_file_that_fails_midway_stores_nothing(toy):
    rows = connections(5, "worm") + [connections(1)[0] | {"label": f"class{n}"} for n in range(70)]
    before = toy.command("labels", "list", ...).stdout
    assert (
        "line 68: more than 64 classes"
        in toy.command("train", ..., write_table(toy.folder / "t.csv", rows), status=1).stderr
    )
    assert toy.command("labels", "list", ...).stdout == before


@pytest.mark.parametrize(
    ("words", "says"),
    [
        ("check nothing", "no such file or built-in pipeline"),
        ("check zeek --set retrain.every=soon", "retrain.every"),
        ("check zeek --set retrian.every=1", "retrian"),
        ("check zeek --set train.features=['duraton']", "no sensor has 'duraton'"),
        ("check zeek .", "no connection records"),
        ("train zeek missing.log", "missing.log: no such file"),
        ("train zeek - --set train.device=cuda", "train.device"),
        ("classify zeek -", "no state here yet"),
        ("run zeek", "--brokers HOSTS, or --follow"),
        ("run zeek --brokers a;b", "expected HOST:PORT"),
        ("run zeek --brokers 127.0.0.1:PORT", "no Kafka broker answered"),
        ("run zeek --brokers 127.0.0.1:PORT --role fusion", "share one record"),
        ("run nsl-kdd --brokers 127.0.0.1:PORT --role sensor", "basic, content, traffic"),
        ("label zeek C1", "ID and LABEL"),
        ("label zeek --src 10.0.0.256 scan", "10.0.0.256"),
        ("label zeek \udcff scan", "Not a label"),
        ("models show 100000000000000000000", "one version"),
        ("models list", "--state"),
    ],
)
@pytest.mark.slow
def test_a_mistake_gives_one_clear_line(tmp_path, monkeypatch, words, says):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        done = hullwatch(*words.replace("PORT", str(closed.getsockname()[1])).split(), status=1, cwd=tmp_path, input="")
    (line,) = done.stderr.splitlines()
    assert says in line


def test_every_command_has_an_example_and_help_loads_no_array_library():
    commands = [command for each in app.commands.values() for command in getattr(each, "commands", {"": each}).values()]
    assert all("  hullwatch " in command.callback.__doc__ for command in commands)
    code = "import sys; from hullwatch.cli.main import app; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.daemon
@pytest.mark.parametrize("kafka", [False, pytest.param(True, marks=pytest.mark.broker)])
def test_the_demo_misses_learns_and_catches_an_attack(request, kafka):
    brokers = ["--brokers", request.getfixturevalue("broker").address] if kafka else []
    words = hullwatch("demo", "--seconds", 8, *brokers).stdout.split()
    before, after = (
        float(word.rstrip("%")) for word in words[words.index("Summary:") :] if word.endswith("%") and "." not in word
    )
    assert "simulated;" in words
    assert "192.0.2.77:443" in words
    assert "beaconed to 192.0.2.77 and moved to 10.0.0.13, which uploaded to 192.0.2.140" in " ".join(words)
    assert before < 30 < 70 < after


@pytest.mark.parametrize(
    ("words", "says"),
    [
        ("evaluate zeek conn.log --labels nan", "'--labels': 'nan' is not a valid number."),
        ("simulate --count many", "'--count': 'many' is not a valid integer."),
    ],
)
def test_an_option_that_needs_a_number_takes_nothing_else(words, says):
    done = CliRunner().invoke(app, words.split())
    assert (done.exit_code, says in done.stderr) == (2, True)


def test_check_names_the_topics_and_speaks_of_labels_only_if_there_are_some(tmp_path):
    (log := tmp_path / "conn.log").write_bytes(b"\n".join(Simulator().take(5)[0]) + b"\n")
    said = hullwatch("check", "zeek", log).stdout.splitlines()
    assert "  Kafka topic for incidents: hullwatch.zeek.incidents" in said
    assert "  Read 5 records." in said
