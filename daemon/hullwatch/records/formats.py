"""The format that a pipeline names."""

from collections.abc import Collection

from hullwatch.pipeline.settings import Pipeline
from hullwatch.records.suricata import Suricata
from hullwatch.records.table import Table
from hullwatch.records.zeek import Zeek

FORMATS: dict[str, type[Table]] = {"table": Table, "zeek": Zeek, "suricata": Suricata}


def format_for(pipeline: Pipeline, sensors: Collection[str] = ()) -> Table:
    """A reader of these sensors' features, or else of whole records. It holds one stream's traffic windows."""
    return FORMATS[pipeline.records.format](pipeline, sensors or tuple(pipeline.sensors))
