"""The format that a pipeline names."""

from collections.abc import Collection, Iterable, Sequence

from hullwatch.config.pipeline import Pipeline
from hullwatch.data.batch import Batch
from hullwatch.features.bgp_ratios import MinuteRatios, measured
from hullwatch.features.names import Placed
from hullwatch.formats.flow_format import FlowFormat
from hullwatch.formats.netflow import NetFlow
from hullwatch.formats.schema.fields import Field
from hullwatch.formats.schema.rows import Columns, Rows
from hullwatch.formats.suricata import Suricata
from hullwatch.formats.tables.table import Table
from hullwatch.formats.zeek import Zeek


class Bgp(Table):
    """A table of minutes, some of whose features compare a minute with the earlier ones."""

    def __init__(self, pipeline: Pipeline, sensors: Collection[str]) -> None:
        self.trailing = frozenset(pipeline.numbers) - set(measured(pipeline))
        self._ratios = MinuteRatios(pipeline)
        super().__init__(pipeline, sensors)

    def inputs(self) -> Iterable[Field]:
        yield from (field for field in super().inputs() if field.name not in self.trailing)
        yield from (self.field(name, "date") for name in ("start", "end"))

    def details(self, columns: Columns) -> Columns:
        return {name: columns[name] for name in ("start", "end")}

    def in_traffic(self, batch: Batch, rows: Rows, records: Sequence[Placed]) -> Batch:
        return self._ratios.apply(batch)


FORMATS: dict[str, type[Table]] = {"table": Table, "zeek": Zeek, "suricata": Suricata, "netflow": NetFlow, "bgp": Bgp}


def format_for(pipeline: Pipeline, sensors: Collection[str] = (), *, features: bool = True) -> Table:
    """A reader of these sensors' features, or else of whole records. It holds one stream's traffic windows.

    Without `features`, a format that can tell a connection without them gives batches that have none.
    """
    kind = FORMATS[pipeline.records.format]
    return kind(pipeline, (sensors or tuple(pipeline.sensors)) if features or not issubclass(kind, FlowFormat) else ())
