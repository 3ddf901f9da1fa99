"""Compare each site's clock with the time at which its records were sent."""

import numpy as np

from hullwatch.data.batch import Batch
from hullwatch.data.time_faults import TimeFaults
from hullwatch.engine import Engine
from hullwatch.store.daemon_status import SiteStatus

LATEST_RECORDS = 25


class ClockMonitor:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._at_start = {name: site.time_faults() for name, site in engine.sites.items()}
        self._offsets: dict[str, list[float]] = {}

    def observe(self, batch: Batch) -> None:
        flows = batch.flows
        offsets = np.fmax(flows.end, flows.start) - flows.sent
        for code in np.flatnonzero(np.bincount(flows.site.codes)).tolist():
            site, own = flows.site.values[code], offsets[(flows.site.codes == code) & ~np.isnan(offsets)]
            self._offsets[site] = (self._offsets.get(site, []) + own[-LATEST_RECORDS:].tolist())[-LATEST_RECORDS:]

    def status(self) -> tuple[SiteStatus, ...]:
        """The offset is the upper quartile, since a sensor writes some records long after their end."""
        return tuple(
            SiteStatus(
                name or self._engine.pipeline.name,
                float(np.quantile(offsets, 0.75, method="lower")),
                self._engine.sites[name].time_faults().since(self._at_start.get(name, TimeFaults())),
            )
            for name, offsets in self._offsets.items()
            if offsets and name in self._engine.sites
        )
