"""A home host's role, from the services that other home hosts ask it for."""

import numpy as np

from hullwatch.data.addresses import Addresses
from hullwatch.data.keys import mix
from hullwatch.profiles.memory import Memory
from hullwatch.profiles.prevalence import stored_users

MIN_CLIENTS = 5
"""More than a site's few scanners, which ask every host for everything."""
ROLES = {
    "domain controller": (88,),
    "resolver": (53,),
    "mail server": (25, 587, 993),
    "proxy": (3128,),
    "database server": (1433, 1521, 3306, 5432),
    "file server": (445, 2049),
    "web server": (80, 443, 8080),
}
"""A host has the first of these that fits."""
NAMES, PORTS = zip(*((role, port) for role, ports in ROLES.items() for port in ports), strict=True)


def roles_of(memory: Memory, hosts: list[str]) -> list[str]:
    """Empty for a host that serves no others. It reads what the channels count anyway, so it costs nothing a record."""
    if not (distinct := list(dict.fromkeys(hosts))):
        return []
    services = mix(Addresses.of(distinct).keys.repeat(len(PORTS)), np.tile(PORTS, len(distinct)))
    serves = stored_users(memory, "destinations", services).reshape(len(distinct), -1) >= MIN_CLIENTS
    roles = {host: NAMES[row.argmax()] if row.any() else "" for host, row in zip(distinct, serves, strict=True)}
    return [roles[host] for host in hosts]
