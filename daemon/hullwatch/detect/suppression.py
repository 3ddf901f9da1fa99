"""Rules that silence alerts, such as an authorised scanner's."""

from collections.abc import Sequence
from datetime import UTC, datetime
from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

import numpy as np

from hullwatch.arrays import Bools, Strings
from hullwatch.detect.verdicts import Verdicts
from hullwatch.pipeline.serving import Suppression
from hullwatch.pipeline.settings import spelling
from hullwatch.records.batch import Batch


def suppressed(rules: Sequence[Suppression], batch: Batch, verdicts: Verdicts) -> Bools:
    silenced = np.zeros(len(batch), dtype=bool)
    for rule in rules:
        if rule.until and rule.until < datetime.now(UTC).date():
            continue
        matches = verdicts.alerts
        if rule.class_:
            matches &= (verdicts.classes == rule.class_) | (verdicts.classes == spelling(rule.class_))
        if rule.port is not None:
            matches &= batch.column("destination_port", np.nan) == rule.port
        for column, network in (("source_ip", rule.source), ("destination_ip", rule.destination)):
            if network:
                matches[matches] = within(batch.column(column, "")[matches], network)
        silenced |= matches
    return silenced


def within(addresses: Strings, network: str) -> Bools:
    """Which addresses lie in a network.

    >>> within(np.array(["10.1.2.3", "::1", "", "11.0.0.1"], dtype=object), "10.0.0.0/8").tolist()
    [True, False, False, False]
    """
    block = ip_network(network, strict=False)
    return np.array([(address := parsed(text)) is not None and address in block for text in addresses], dtype=bool)


@lru_cache(maxsize=1 << 14)
def parsed(address: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(address)
    except ValueError:
        return None
