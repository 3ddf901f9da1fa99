"""A generated intrusion on the campus's second day, in parts that can be fed one after the other."""

import numpy as np

from hullwatch.store.incidents.incident_store import IncidentFilter
from tests import planting
from tests.planting import DAY, HOUR

DESK, SERVER, C2, DROP = "10.1.0.2", "10.1.0.9", "203.0.113.50", "203.0.113.60"


def calls(host=DESK, controller=C2, hour=0.0, hours=1, **more):
    when = {"start": DAY + hour * HOUR, "length": hours * HOUR}
    return planting.beacon(host, controller, 20, 0.2, name=f"calls-{host}-{controller}", **when, **more)


def hop():
    return planting.connections("hop", np.array([DAY + 1.1 * HOUR]), DESK, SERVER, 3389, 400_000, 6_000_000, 300.0)


def upload():
    return planting.upload(SERVER, DROP, 300, 4, start=DAY + 1.5 * HOUR, length=600, name="theft")


def case_of(campus, host=DESK):
    (id_,) = campus.state.cases.ranked(IncidentFilter(address=host, severity=47))
    return campus.state.cases.get(id_)


def intrude(campus, **more):
    campus.feed(planting.merged(calls(**more), hop(), upload()))
    return case_of(campus)
