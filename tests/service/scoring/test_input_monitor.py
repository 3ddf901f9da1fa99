import time
from collections import Counter

from hullwatch.service.metrics import Metrics
from hullwatch.service.scoring.input_monitor import InputMonitor
from hullwatch.transport.intake import Arrivals, InputState, StreamCounts
from hullwatch.transport.interfaces import Rejected


def test_an_input_that_worked_is_in_trouble_only_once_it_has_brought_nothing_usable_for_a_while(monkeypatch):
    state = InputState(None, streams=frozenset({"site"}))
    monitor, start = InputMonitor({"site": "zeek"}, Metrics(["site"], [])), time.monotonic()

    def trouble(seconds, **counts):
        monitor.count(Arrivals(state, streams={"site": StreamCounts(**counts)}))
        with monkeypatch.context() as patch:
            patch.setattr(time, "monotonic", lambda: start + seconds)
            return monitor.trouble()

    assert trouble(0, reread=5) is None
    assert trouble(60, others=Counter({"dns records": 99})) is None
    rejected = [Rejected("malformed", "Not JSON.", "zeek", 0, 7, "")]
    assert trouble(5, rejected=rejected) is None
    assert trouble(60) == "no usable record in zeek, only dns records, records rejected as malformed (Not JSON)"
    assert trouble(60, records=1) is None
