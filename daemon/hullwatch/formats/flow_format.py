"""What the records of Zeek, Suricata and flow collectors share: features of the flow schema, windows and names."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from hashlib import blake2b
from typing import Any, ClassVar

import numpy as np

from hullwatch.config.pipeline import Pipeline
from hullwatch.data.arrays import Floats, Ids, id_column
from hullwatch.data.batch import Batch
from hullwatch.data.categorical import Categorical
from hullwatch.data.flows import Flows
from hullwatch.features import windows
from hullwatch.features.names import Names, Placed
from hullwatch.features.pairing import FIRST_EPHEMERAL_PORT
from hullwatch.formats.flow_columns import flows_of, span_of
from hullwatch.formats.schema.fields import Field, Kind
from hullwatch.formats.schema.rows import Columns, Rows
from hullwatch.formats.tables.table import Table

SHARED = ("port", "upload_share", "sent_packet_size", "received_packet_size")
FROM_PROFILES = ("channel_period", "channel_regularity", "destination_rarity")
"""Left unset, for the engine to fill."""

FieldTable = Mapping[str, tuple[Any, ...]]
"""Each field's kind, and then its other spellings, the most trusted first."""


class FlowFormat(Table, ABC):
    required: ClassVar[FieldTable]
    optional: ClassVar[FieldTable]
    derived: ClassVar[tuple[str, ...]]
    """The features that `features` adds to the fields."""
    trailing = frozenset({*windows.FEATURES, *FROM_PROFILES})

    def __init__(self, pipeline: Pipeline, sensors: Collection[str]) -> None:
        super().__init__(pipeline, sensors)
        self._windows = windows.Windows()
        self._names: Names | None = None
        """Made for the first record that has a name, since it takes 37 MB."""

    @abstractmethod
    def features(self, columns: Columns, flows: Flows) -> Columns: ...

    def links(self, columns: Columns) -> Ids:
        """What each connection shares with the other logs' records of it."""
        return columns["flow_id"]  # type: ignore[no-any-return]

    def sizes(self, columns: Columns, flows: Flows) -> tuple[Floats, Floats]:
        """The bytes sent and received, as the features count them."""
        return flows.source_bytes, flows.destination_bytes

    def inputs(self) -> Iterable[Field]:
        """The format's own fields, and any other that the pipeline lists as a feature."""
        yield from (self.field(name, *rest, required=True) for name, rest in self.required.items())
        yield from (self.field(name, *rest) for name, rest in self.optional.items())
        derived = {*self.derived, *SHARED, *self.trailing}
        kinds: list[tuple[list[str], Kind]] = [(self.numbers, "number"), (self.categories, "text")]
        yield from (self.field(name, kind) for names, kind in kinds for name in names if name not in derived)

    def derived_ids(self, columns: Columns) -> Ids:
        """A digest of the start and the endpoints, which is the same however the record arrives."""
        flows = flows_of(len(columns[self.id]), self.details(columns))
        numbers = (
            np.nan_to_num([flows.start * 1e6, flows.source_port, flows.destination_port]).round().astype(np.uint64)
        )
        table = np.column_stack([*numbers, flows.source_ip.keys, flows.destination_ip.keys]).astype("<u8")
        facts = zip(table.view("V40").ravel().tolist(), flows.transport.apply(str.encode).tolist(), strict=True)
        return id_column([blake2b(row + transport, digest_size=10).hexdigest() for row, transport in facts])

    def with_report_ids(self, rows: Rows) -> Rows:
        """Give each report on a connection that is still open an id of its own, so that none hides the final one."""
        ids, ongoing = rows.columns[self.id].copy(), self.are_ongoing(rows)
        start, end = span_of(self.details(rows.take(ongoing).columns))
        ids[ongoing] += id_column([f"-open-{seconds:.0f}" for seconds in np.nan_to_num(end - start).tolist()])
        return replace(rows, columns=rows.columns | {self.id: ids})

    def batch(self, rows: Rows) -> Batch:
        flows = flows_of(len(rows), self.details(rows.columns))
        if not self.sensors:
            return self.assemble(rows, {}, flows)
        sent, received = self.sizes(rows.columns, flows)
        with np.errstate(all="ignore"):
            shared = {
                "port": _port_names(flows.destination_port),
                "upload_share": ratio(sent, sent + received),
                "sent_packet_size": ratio(sent, flows.source_packets),
                "received_packet_size": ratio(received, flows.destination_packets),
            }
            return self.assemble(rows, rows.columns | shared | self.features(rows.columns, flows), flows)

    def in_traffic(self, batch: Batch, rows: Rows, records: Sequence[Placed]) -> Batch:
        flows, self._names = batch.flows, self._names or (Names() if records else None)
        if self._names:
            flows = self._names.add(records, flows, self.links(rows.columns), rows.places)
        if self.sensors:
            traffic = self._windows.add(replace(flows, source_bytes=self.sizes(rows.columns, flows)[0]))
            for column, name in enumerate(self.pipeline.numbers):
                if name in traffic and name in self.numbers:
                    known = True if batch.absent is None else ~batch.absent[:, column]
                    np.copyto(batch.numbers[:, column], traffic[name], where=known)
            flows = replace(flows, delay=traffic["delay"])
        return replace(batch, flows=flows)


def needs_of(source_bytes: str, source_packets: str, destination_bytes: str, destination_packets: str) -> FieldTable:
    """The fields behind the features that all flow formats have."""
    return {
        "upload_share": (source_bytes, destination_bytes),
        "sent_packet_size": (source_bytes, source_packets),
        "received_packet_size": (destination_bytes, destination_packets),
        "same_size_rate": (source_bytes,),
        "source_unanswered_rate": (destination_packets,),
        "destination_unanswered_rate": (destination_packets,),
    }


def ratio(part: Floats, whole: Floats) -> Floats:
    """Zero where there is nothing to divide."""
    quotient = np.divide(part, whole, out=np.zeros(len(part)), where=whole > 0)
    return np.where(np.isfinite(quotient), quotient, 0)


def _port_names(ports: Floats) -> Categorical:
    """A port names a service; its size means nothing."""
    known, codes = np.unique(
        np.nan_to_num(ports, nan=-1).clip(max=FIRST_EPHEMERAL_PORT).astype(int), return_inverse=True
    )
    names = {-1: "", FIRST_EPHEMERAL_PORT: "ephemeral"}
    return Categorical.of([names.get(port, str(port)) for port in known.tolist()])[codes]
