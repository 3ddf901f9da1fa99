import json

import numpy as np
import pytest

from hullwatch.demo.simulator import Simulator
from hullwatch.store.state import State
from tests.formats.samples import CONN, ZEEK, decode, tsv, zeek_header
from tests.rig import hullwatch


@pytest.mark.slow
def test_a_log_cut_down_to_a_few_columns_is_judged_on_those(tmp_path):
    simulator = Simulator(1)
    messages, _, labels = simulator.take(3000, {"scan": 0.03})
    named = (
        json.loads(each) | {"label": label.replace("normal", "")} for each, label in zip(messages, labels, strict=True)
    )
    (tmp_path / "conn.json").write_text("\n".join(map(json.dumps, named)))
    hullwatch("train", "zeek", tmp_path / "conn.json", "--state", tmp_path / "state")
    with State(tmp_path / "state", ZEEK) as state:
        model = state.models.load(ZEEK)
    messages, _, labels = simulator.take(1000, {"scan": 0.1})
    kept = list(CONN)[:12]
    batch = decode(ZEEK, [*zeek_header(kept), *(tsv(json.loads(each), kept) for each in messages)]).batch
    alerts, is_scan = model.classify(batch).alerts, [label == "scan" for label in labels]
    assert alerts[is_scan].mean() > 0.9
    assert alerts[np.logical_not(is_scan)].mean() < 0.05
