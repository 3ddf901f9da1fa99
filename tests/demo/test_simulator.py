import numpy as np
import pytest

from hullwatch.demo.simulator import ATTACKS, Simulator
from tests.formats.samples import ZEEK, decode


def test_the_seed_alone_decides_the_traffic():
    assert Simulator(1).take(50, {"scan": 0.5}) == Simulator(1).take(50, {"scan": 0.5}) != Simulator(2).take(50)


@pytest.mark.parametrize("attack", ATTACKS)
def test_an_attack_makes_up_its_share_of_sound_zeek_records(attack):
    messages, uids, labels = Simulator(0).take(2000, {attack: 0.2})
    assert decode(ZEEK, messages).batch.ids.tolist() == uids
    assert len(set(uids)) == 2000
    assert set(labels) == {"normal", attack}
    assert labels.count(attack) == pytest.approx(400, abs=60)


def test_time_advances_from_call_to_call():
    simulator = Simulator(0)
    first, second = (decode(ZEEK, simulator.take(400)[0]).batch.flows.end for _ in range(2))
    assert np.median(second) - np.median(first) == pytest.approx(10, abs=2)


def test_beacons_show_in_the_traffic_windows():
    messages, _, labels = Simulator(0).take(5000, {"beacon": 0.03})
    regularity = decode(ZEEK, messages).batch.numbers[3000:, ZEEK.numbers.index("gap_regularity")]
    is_beacon = np.array(labels[3000:]) == "beacon"
    assert np.median(regularity[is_beacon]) > 0.9 > 0.5 > np.median(regularity[~is_beacon])
