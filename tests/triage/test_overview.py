import time
from contextlib import closing

import pytest

from hullwatch.store.daemon_status import DaemonStatus, InputStatus, Role, StatusWriter
from hullwatch.triage.overview import Overview

LEARNING = {"trouble": "learning the baseline: 90 of 2,000 connections", "learning": True}


@pytest.mark.parametrize(
    ("records", "silence", "stuck", "more", "works", "says"),
    [
        (90, 0, 0, {}, True, "runs, reads and keeps up"),
        (90, 7200, 0, {}, True, "nothing has come from conn.log for 2 hours"),
        (90, 0, 100, {}, False, "stuck"),
        (90, 0, 0, {"trouble": "Kafka does not answer"}, False, "not ready: Kafka does not answer"),
        (90, 0, 0, LEARNING, True, "runs, and is learning the baseline"),
        (0, 0, 0, LEARNING, False, "not ready: learning the baseline"),
        (90, 0, 100, LEARNING, False, "stuck"),
    ],
)
def test_the_headline_tells_working_from_silent_and_from_broken(campus, records, silence, stuck, more, works, says):
    now = time.time()
    inputs = (InputStatus("records", "conn.log", records, 0, now - silence),)
    with closing(StatusWriter(campus.folder)) as writer:
        writer.write(DaemonStatus(Role.ALL, None, now - 10_000, now - stuck, inputs, **more))
        overview = Overview.of(campus.state)
    assert (overview.outage is None) == works
    assert says in overview.headline
    assert Overview.of(campus.state).outage.startswith(("The daemon is not running", "The daemon is stopped"))
