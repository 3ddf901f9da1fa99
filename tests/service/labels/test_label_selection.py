"""`label --src HOST NAME` must not teach an infected host's ordinary traffic as its attack."""

import json

import pytest

from hullwatch.demo.simulator import Simulator
from tests.rig import hullwatch


@pytest.fixture(scope="module")
def state(tmp_path_factory):
    """A desk that browses and beacons, and an outside address that guesses passwords and visits the web site."""
    folder = tmp_path_factory.mktemp("selection")
    lines, _, truth = Simulator(0).take(3000, {"beacon": 0.03, "brute_force": 0.03})
    records = [json.loads(line) for line in lines]
    visitors = [record for record in records if record["id.orig_h"].startswith("198.51.")]
    for record, label in zip(records, truth, strict=True):
        record["id.orig_h"] = "10.0.1.10" if label == "beacon" else record["id.orig_h"]
    for record in visitors[:8]:
        record["id.orig_h"] = "192.0.2.251"
    (log := folder / "conn.log").write_text("\n".join(map(json.dumps, records)))
    hullwatch("train", "zeek", log, "--state", folder)
    return folder, {record["uid"]: label for record, label in zip(records, truth, strict=True)}


def labelled(folder, truth, *selection):
    listed = hullwatch("label", "zeek", *selection, "--dry-run", "--state", folder).stdout.splitlines()[1:]
    return {truth[line.split()[0]] for line in listed}


def test_a_mixture_is_refused_with_a_command_that_labels_the_attack_alone(state):
    folder, truth = state
    said = hullwatch("label", "zeek", "--src", "10.0.1.10", "beacon", "--state", folder, status=1).stderr
    (command,) = (line.partition(": ")[2] for line in said.splitlines() if "to 192.0.2.252 port 443" in line)
    assert hullwatch("labels", "export", "zeek", "--state", folder).stdout == ""
    assert labelled(folder, truth, *command.split()[3:]) == {"beacon"}


def test_one_dominant_kind_is_labelled_alone(state):
    assert labelled(*state, "--src", "192.0.2.251", "guessing") == {"brute_force"}
