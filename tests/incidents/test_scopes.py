import numpy as np

from hullwatch.engine import Engine
from hullwatch.incidents.scopes import dismissal, scopes_of
from tests.planting import DAY, ZEEK, beacon, flood

HOST, SHARED = "10.1.0.7", "203.0.113.9"


def dismissed(batch):
    engine = Engine(ZEEK)
    engine.process(batch, 0)
    (update,) = engine.updates()
    engine.follow([dismissal("rule", "channel", update.incident, update.findings)])
    return engine, scopes_of(update.incident, update.findings)


def test_a_named_channel_stays_dismissed_when_the_sensor_misses_its_name():
    engine, _ = dismissed(beacon(HOST, SHARED, 30, domain="chat.example"))
    names = np.random.default_rng(0).choice(["chat.example", ""], 2880).tolist()
    assert not engine.process(beacon(HOST, SHARED, 30, start=DAY, name="later", domain=names), 0).alerts.any()


def test_another_name_at_a_dismissed_names_address_is_still_raised():
    engine, _ = dismissed(beacon(HOST, SHARED, 30, domain="chat.example"))
    assert engine.process(beacon(HOST, SHARED, 10, start=DAY, name="later", domain="c2.example"), 0).alerts.any()


def test_a_flood_from_many_has_no_host_to_dismiss_and_its_rule_spares_other_targets():
    engine, scopes = dismissed(flood("10.9.0.1", 2000, 10))
    assert scopes == ["channel", "destination"]
    again = [engine.process(flood(target, 2000, 10, start=DAY, name=target), 0) for target in ("10.9.0.1", "10.9.0.2")]
    assert [scored.alerts.any() for scored in again] == [False, True]
