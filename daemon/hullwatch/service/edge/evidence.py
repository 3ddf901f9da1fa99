"""What an edge sensor sends the fusion centre in place of its records."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hullwatch.config.pipeline import Pipeline
from hullwatch.data.arrays import Floats, strings
from hullwatch.store.connections.msgpack_columns import pack_columns, unpack_columns

RULED_OUT = -30.0
"""The log odds of a class that a sensor's model does not know yet."""


def evidence_topic(pipeline: Pipeline, sensor: str) -> str:
    return f"{pipeline.topic('evidence')}.{sensor}"


@dataclass(frozen=True)
class EvidenceMessage:
    ids: list[str]
    classes: tuple[str, ...]
    """Those of the sensor's model. They differ among sensors while a new model spreads."""
    evidence: Floats
    """For each connection, the log odds of each class and then its distance from normal traffic."""
    behind: float
    """The seconds by which the sensor lags behind its own topic."""

    def evidence_for(self, classes: tuple[str, ...]) -> Floats:
        """The evidence in another model's order of classes."""
        padded = np.column_stack([self.evidence, np.full(len(self.ids), RULED_OUT)])
        return padded[:, [*(self.classes.index(name) if name in self.classes else -1 for name in classes), -2]]

    def encode(self) -> bytes:
        columns = {"classes": strings(self.classes), "behind": np.array([self.behind])}
        return pack_columns(columns | {"ids": strings(self.ids), "evidence": self.evidence})

    @classmethod
    def decode(cls, message: bytes) -> Self:
        """Raises ValueError for anything else."""
        found = unpack_columns(message, ("ids", "classes", "evidence", "behind"))
        if not all(isinstance(each, np.ndarray) for each in found.values()):
            raise ValueError("its columns are not plain arrays")
        ids, classes, evidence = found["ids"], tuple(found["classes"].tolist()), found["evidence"].astype("<f4")
        if ids.dtype != object or ids.ndim != 1 or evidence.shape != (len(ids), len(classes) + 1):
            raise ValueError("its columns do not fit together")
        return cls(ids.tolist(), classes, evidence, float(found["behind"].sum()))
