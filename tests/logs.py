"""Made-up records of a sensor's other logs. Times count from `MIDNIGHT`, and any column may be one value for all."""

import numpy as np

from hullwatch.data.events import Events
from hullwatch.engine import Engine
from hullwatch.incidents.incident import MEDIUM, by_case
from tests.planting import DAY, HOUR, MIDNIGHT, ZEEK, browsing, merged


def records(kind, times, source, destination, port, **columns):
    count = len(times)
    columns |= {"source_ip": source, "destination_ip": destination, "destination_port": port}
    columns = {name: [value] * count if np.ndim(value) == 0 else list(value) for name, value in columns.items()}
    return kind.of(count, columns | {"time": MIDNIGHT + np.asarray(times, float)})


def hunted(*parts, days=1, hosts=20, step=6 * HOUR, engine=None):
    """Every incident in these tables and batches among some days of browsing, fed in steps of time, case by case."""
    engine, incidents = engine or Engine(ZEEK), {}
    events = Events.of([part for part in parts if hasattr(part, "link")])
    web = browsing(hosts, 200 * hosts * days, length=days * DAY, sites=300)
    batch = merged(web, *(part for part in parts if not hasattr(part, "link")))
    for start in MIDNIGHT + np.arange(0, days * DAY + step, step):
        if due := events.take(lambda table: (start <= table.time) & (table.time < start + step)):  # noqa: B023
            engine.observe_events(due, 0)
        if len(piece := batch.take((start <= batch.flows.end) & (batch.flows.end < start + step))):
            engine.process(piece, 0)
        incidents |= {update.incident.id: update.incident for update in engine.updates()}
    return by_case(incidents.values())


def raised(*parts, **settings):
    return [incident for incident in hunted(*parts, **settings) if incident.severity >= MEDIUM]


def signs(incident):
    return {sign.name for sign in incident.signs}
