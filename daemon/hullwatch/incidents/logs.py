"""The records of a sensor's other logs as flows, so that detectors key and count them as they do connections."""

import numpy as np

from hullwatch.data.categorical import Categorical
from hullwatch.data.events import Events, EventTable, Handshakes, Lookups, Requests
from hullwatch.data.flows import Flows
from hullwatch.features.names import domain_of

ORDER = ("tls", "http", "files", "dns", "logins", "smb", "rpc", "ssh", "dhcp", "alerts")
"""Of the tables of one batch. What shows a name in use, or a host's role, comes before what asks about it."""
HEADER_BYTES = 400
"""Of a usual HTTP request. Sensors log only the body's size."""


def in_order(events: Events) -> list[tuple[str, EventTable]]:
    tables = events.tables()
    return [(name, tables[name].take(np.argsort(tables[name].time, kind="stable"))) for name in ORDER if tables[name]]


def as_flows(table: EventTable) -> Flows:
    """Each is marked as ongoing, so that it counts as no connection."""
    ends = ("site", "source_ip", "source_port", "destination_ip", "destination_port")
    columns = {name: getattr(table, name) for name in ends} | {"start": table.time, "ongoing": np.ones(len(table))}
    columns["transport"] = Categorical.full(len(table), "udp" if isinstance(table, Lookups) else "tcp")
    if isinstance(table, Lookups):
        columns["query"] = table.query
    elif isinstance(table, Handshakes):
        columns["domain"] = table.server_name.map(domain_of)
    elif isinstance(table, Requests):
        columns |= {
            "domain": table.host.map(domain_of),
            "source_bytes": HEADER_BYTES + np.nan_to_num(table.request_bytes),
            "destination_bytes": table.response_bytes,
        }
    return Flows.of(len(table), columns)
