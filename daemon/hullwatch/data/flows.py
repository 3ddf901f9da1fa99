"""The flow schema: what every format says about a connection, apart from a model's features."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from math import isnan
from typing import Any, Self, TypeAlias

import numpy as np

from hullwatch.data.addresses import Addresses
from hullwatch.data.arrays import Bools, Floats, Ints
from hullwatch.data.categorical import Categorical

FlowColumn: TypeAlias = Floats | Categorical | Addresses
SAME_RECORD, SECOND_REPORT = 1, 2
"""A second report has its own id, as another sensor's has. It may be another connection after all, so it is kept."""


@dataclass(frozen=True, eq=False)
class Flows:
    """A column that a format lacks is unset. An unset number is NaN, and times are epoch seconds."""

    site: Categorical
    """The network that the record is from. An input keeps its site's name, whatever inputs are added later.

    A topic's site is the name that it was given, or else the topic. A followed path's is the path as first given,
    unless it was then the only one.
    The default site is the empty string, shown as the pipeline's name. It holds joined sensors, the pipeline's own
    `records` topic, and the files of `hunt`, unless its state folder has just one site or `--site` names one.
    In a folder that `hunt` began, or a release before 0.3.0, the first `run` goes on with the folder's site if it has
    one input and gives that no name. `store/site_names.py` keeps the names.
    """
    sent: Floats
    """When the record was sent to Kafka, or read from a followed file."""
    start: Floats
    end: Floats
    delay: Floats
    """Seconds from the connection's start until the sensor wrote its record, judged by the records before it."""
    source_ip: Addresses
    source_port: Floats
    source_bytes: Floats
    source_packets: Floats
    source_local: Floats
    """1 if the sensor marks the address as local, and 0 if it marks it as not."""
    destination_ip: Addresses
    destination_port: Floats
    destination_bytes: Floats
    destination_packets: Floats
    destination_local: Floats
    transport: Categorical
    protocol: Categorical
    refused: Floats
    """1 if the destination reset the attempt, and else 0."""
    ongoing: Floats
    """1 if the record describes a connection that is still open. A later one may give its totals again."""
    domain: Categorical
    """The destination's name, from TLS, HTTP or the DNS answer that gave its address."""
    query: Categorical
    """For a DNS connection, the last name that it asked for."""
    queries: Floats
    """For a DNS connection, how many distinct names it asked for."""
    source_mac: Categorical
    """As the sensor saw it. `Engine.observe` puts the device's in its place, where that is known."""
    direction: Categorical
    """ECS's inbound, outbound, internal or external. This column and those below are filled by `Engine.observe`."""
    device: Categorical
    """The id of the source's device, where the logs tell. See `profiles/devices.py`."""
    source_domain: Categorical
    """That device's name."""
    repeated: Floats
    """`SAME_RECORD` or `SECOND_REPORT` if its connection came before, and else 0. Either counts as no connection."""
    behaviour: Categorical
    """The kind of behaviour that the connection is part of."""
    finding: Categorical
    """The id of that behaviour's finding."""
    risk: Floats
    """From 0 to 100: that of the behaviour's incident. No label and no dismissal changes it."""

    def __len__(self) -> int:
        return len(self.start)

    def __reduce__(self) -> tuple[Any, ...]:
        """A third of the columns are unset, and need not pass between processes."""
        return self.of, (len(self), self.set_columns())

    def columns(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in COLUMN_TYPES}

    def set_columns(self, among: Iterable[str] | None = None) -> dict[str, Any]:
        """The columns that have a value in some row."""
        return {name: column for name in among or COLUMN_TYPES if _has_values(column := getattr(self, name))}

    def take(self, rows: Ints | Bools | slice) -> Self:
        return type(self)(*(column[rows] for column in self.columns().values()))

    def times(self, now: float) -> Floats:
        """When each connection began, or else when its record was sent, or else now."""
        return np.where(np.isnan(self.start), np.nan_to_num(self.sent, nan=now), self.start)

    @classmethod
    def of(cls, count: int, columns: Mapping[str, Any] | None = None) -> Self:
        """From columns by name, each of its own type or as plain text or numbers. The others are unset."""
        given = {name: _typed(COLUMN_TYPES[name], column) for name, column in (columns or {}).items()}
        missing = [name for name in COLUMN_TYPES if name not in given]
        numbers = [name for name in missing if COLUMN_TYPES[name] is None]
        given |= zip(numbers, np.full((len(numbers), count), np.nan), strict=True)  # One allocation for them all.
        return cls(**given, **{name: unset(name, count) for name in missing if COLUMN_TYPES[name]})

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        return cls(
            *((kind or np).concatenate([getattr(part, name) for part in parts]) for name, kind in COLUMN_TYPES.items())
        )


COLUMN_TYPES: dict[str, Any] = {field.name: None if field.type is Floats else field.type for field in fields(Flows)}
"""None stands for numbers."""


def known(column: FlowColumn) -> Bools:
    return ~np.isnan(column) if isinstance(column, np.ndarray) else column.known


def _has_values(column: FlowColumn) -> bool:
    """`known(column).any()`, in fewer calls. It runs on every column of every batch that is joined or stored."""
    if isinstance(column, np.ndarray):
        return not isnan(np.fmax.reduce(column, initial=np.nan))
    if isinstance(column, Categorical):
        return len(column.values) > 1 and bool(column.codes.any())
    return bool(np.count_nonzero(column.known))


def unset(name: str, count: int) -> Any:
    return kind.full(count) if (kind := COLUMN_TYPES[name]) else np.full(count, np.nan)


def _typed(kind: Any, column: Any) -> Any:
    if kind is None:
        return np.asarray(column, float)
    return column if isinstance(column, kind) else kind.of(column)
