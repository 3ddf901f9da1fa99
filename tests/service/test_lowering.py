"""An incident that was published is lowered, and that is undone: the list, the output, the webhook and the metrics."""

import json

from hullwatch.config.pipeline import NORMAL
from hullwatch.service.metrics import Metrics
from hullwatch.service.scoring.publishing import Publisher
from hullwatch.service.training.incident_monitor import IncidentMonitor
from hullwatch.transport.file.sink import FileSink
from tests.campus import ZEEK
from tests.learning.test_ranking import habit
from tests.service.test_webhook import drain, notifier, receiver

__all__ = ["receiver"]


def test_all_agree_and_nothing_is_announced_or_counted_twice(campus, receiver, tmp_path):
    first, second, third = (habit(campus, number)[0] for number in (1, 2, 4))
    metrics, output, sender = Metrics([], []), tmp_path / "incidents", notifier(campus, receiver, "per_minute=100")
    drain(sender, 0)
    told = len(receiver.received)
    with (tmp_path / "verdicts").open("wb") as verdicts:
        publisher = Publisher(ZEEK, campus.daemon.engine, FileSink(verdicts.fileno(), output), campus.state, metrics)

        def settle():
            campus.retrain()
            publisher.flush()
            publisher.save()
            drain(sender, 0)
            IncidentMonitor(ZEEK, campus.state, lambda *_: None, metrics).step()
            last = [
                each for each in map(json.loads, output.read_text().splitlines()) if each["event"]["id"] == third.id
            ][-1]
            lowered = metrics.registry.get_sample_value("hullwatch_incidents_learning", {"effect": "lowered"})
            listed = third.id in campus.state.incidents.waiting()
            return listed, last["event"]["kind"], last["hullwatch"].get("learning"), lowered

        decisions = campus.decide([first, second], NORMAL)
        assert settle() == (False, "event", "lowered", 1)
        campus.review.undo([decisions[0].id])
        assert settle() == (True, "alert", None, 0)
    assert (len(receiver.received), metrics.registry.get_sample_value("hullwatch_incidents_total")) == (told, 0)
