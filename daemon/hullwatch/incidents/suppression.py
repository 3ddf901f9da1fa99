"""The pipeline's rules that silence alerts, such as an authorised scanner's."""

from collections.abc import Sequence
from datetime import UTC, datetime

import numpy as np

from hullwatch.config.pipeline import normalize_label
from hullwatch.config.sections import Suppression
from hullwatch.data.arrays import Bools, Strings
from hullwatch.data.flows import Flows


def suppressed(rules: Sequence[Suppression], flows: Flows, classes: Strings, now: float) -> Bools:
    """A rule's class is one that the model gives, or a kind of behaviour."""
    silenced = np.zeros(len(flows), dtype=bool)
    for rule in rules:
        if rule.until and rule.until < datetime.fromtimestamp(now, UTC).date():
            continue
        matches = np.ones(len(flows), dtype=bool)
        if rule.class_:
            name = normalize_label(rule.class_)
            matches &= (classes == rule.class_) | (classes == name) | flows.behaviour.equals(name)
        if rule.port is not None:
            matches &= flows.destination_port == rule.port
        for addresses, network in ((flows.source_ip, rule.source), (flows.destination_ip, rule.destination)):
            if network:
                matches &= addresses.within(network)
        silenced |= matches
    return silenced
