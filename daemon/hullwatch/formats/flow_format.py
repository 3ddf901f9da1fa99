"""What Zeek's and Suricata's records share: features worked out from the fields, and traffic windows."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable
from typing import ClassVar

import numpy as np

from hullwatch.config.pipeline import Pipeline
from hullwatch.data.arrays import Bools, Floats, Strings
from hullwatch.data.batch import Batch
from hullwatch.features import windows
from hullwatch.formats.context import respelled
from hullwatch.formats.fields import Field, Kind
from hullwatch.formats.rows import Columns
from hullwatch.formats.tables.table import Table

FIRST_EPHEMERAL_PORT = 32768
SHARED = ("port", "upload_share", "sent_packet_size", "received_packet_size")


class FlowFormat(Table, ABC):
    required: ClassVar[dict[str, Kind]]
    optional: ClassVar[dict[str, Kind]]
    derived: ClassVar[tuple[str, ...]]
    """The features that `features` adds to the fields."""
    details_from: ClassVar[dict[str, str]]
    """The field behind each column of the context."""
    trailing = frozenset(windows.FEATURES)

    def __init__(self, pipeline: Pipeline, sensors: Collection[str]) -> None:
        super().__init__(pipeline, sensors)
        self._windows = windows.Windows()

    @abstractmethod
    def features(self, columns: Columns, context: Columns) -> Columns: ...

    @abstractmethod
    def refused(self, columns: Columns) -> Bools: ...

    def inputs(self) -> Iterable[Field]:
        """The format's own fields, and any other that the pipeline lists as a feature."""
        yield from (self.field(name, kind, required=True) for name, kind in self.required.items())
        yield from (self.field(name, kind) for name, kind in self.optional.items())
        derived = {*self.derived, *SHARED, *self.trailing}
        yield from (self.field(name, "number") for name in self.numbers if name not in derived)
        yield from (self.field(name, "text") for name in self.categories if name not in derived)

    def details(self) -> dict[str, str]:
        return self.details_from

    def batch(self, columns: Columns) -> Batch:
        context: Columns = self.context(columns) | {"refused": self.refused(columns)}
        sent, received = context["source_bytes"], context["destination_bytes"]
        with np.errstate(all="ignore"):
            shared = {"port": _port_names(context["destination_port"]), "upload_share": ratio(sent, sent + received)}
            batch = self.assemble(columns | shared | self.features(columns, context), context)
        batch.numbers[np.isinf(batch.numbers)] = np.nan
        return batch

    def in_traffic(self, batch: Batch, columns: Columns) -> Batch:
        traffic = self._windows.add(batch.flows)
        for column, name in enumerate(self.pipeline.numbers):
            if name in traffic and name in self.numbers:
                batch.numbers[:, column] = traffic[name]
        return batch.with_flows(delay=traffic["delay"])


def ratio(part: Floats, whole: Floats) -> Floats:
    """Zero where there is nothing to divide."""
    quotient = np.divide(part, whole, out=np.zeros(len(part)), where=whole > 0)
    return np.where(np.isfinite(quotient), quotient, 0)


def _port_names(ports: Floats) -> Strings:
    """A port names a service; its size means nothing."""
    known = np.nan_to_num(ports, nan=-1).clip(max=FIRST_EPHEMERAL_PORT).astype(int)
    return respelled(known, lambda port: {-1: "", FIRST_EPHEMERAL_PORT: "ephemeral"}.get(port, str(port)))
