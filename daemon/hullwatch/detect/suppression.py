"""Rules that silence alerts, such as an authorised scanner's."""

from collections.abc import Sequence
from datetime import UTC, datetime

import numpy as np

from hullwatch.arrays import Bools
from hullwatch.detect.addresses import within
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
