"""The format that a pipeline names."""

from collections.abc import Collection

from hullwatch.pipeline.settings import Pipeline
from hullwatch.records.table import Table

FORMATS: dict[str, type[Table]] = {"table": Table}


def format_for(pipeline: Pipeline, sensors: Collection[str] = ()) -> Table:
    """A reader of these sensors' features, or else of whole records. It holds one stream's traffic windows."""
    return FORMATS[pipeline.records.format](pipeline, sensors or tuple(pipeline.sensors))
