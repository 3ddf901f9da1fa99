"""Run an engine as `hunt` does."""

import msgspec

from hullwatch.config.network import NetworkSettings
from hullwatch.engine import Engine
from hullwatch.incidents.incident import MEDIUM
from tests.planting import ZEEK, browsing, merged


def at_home(*home, **sections):
    return msgspec.structs.replace(ZEEK, network=NetworkSettings(home), **sections)


def ranked(engine):
    return sorted((update.incident for update in engine.updates()), key=lambda incident: (-incident.risk, incident.id))


def raised(*batches, hosts=20, engine=None):
    """The incidents of medium severity or worse, in these connections among a day of browsing."""
    engine = engine or Engine(ZEEK)
    engine.process(merged(browsing(hosts, 200 * hosts), *batches), 0)
    return [incident for incident in ranked(engine) if incident.severity >= MEDIUM]


def hunted(batch):
    engine = Engine(ZEEK)
    engine.process(batch, 0)
    return ranked(engine)
