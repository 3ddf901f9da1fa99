"""The packed connections and the model files of format 1, for the migrations. Nothing else reads them."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from hullwatch.data.arrays import id_column, strings
from hullwatch.data.batch import Batch
from hullwatch.data.categorical import Categorical
from hullwatch.data.flows import COLUMN_TYPES, Flows
from hullwatch.data.scored_batch import ALERT_RISK
from hullwatch.errors import HullwatchError
from hullwatch.model import serialization
from hullwatch.model.model_file import MARK
from hullwatch.store.connections.msgpack_columns import unpack_columns
from hullwatch.store.connections.packing import BATCH_COLUMNS, FLOWS, pack_batch, record_batch
from hullwatch.store.database import AMONG, Database, among, write_whole


def convert_blocks(recent_db: Database) -> None:
    """Format 1 had no risks and no nearest classes, and gave only alerts an incident. Its blocks are the oldest."""
    for table in recent_db.values(f"SELECT name FROM sqlite_master WHERE name {AMONG}", among(["alerts", "others"])):
        with recent_db.transaction():
            for block in recent_db.values(f"SELECT block FROM {table} ORDER BY block"):
                data = recent_db.value(f"SELECT data FROM {table} WHERE block = ?", block)
                if record_batch(data) is not None or "risks" in (old := unpack_columns(data, BATCH_COLUMNS)):
                    break
                rest = {name: old[name] for name in old if name not in BATCH_COLUMNS and not name.startswith(FLOWS)}
                risks, nearest = np.where(old["incidents"] != "", ALERT_RISK, 0), np.full(len(old["ids"]), "", object)
                data = pack_batch(_batch(old), **rest, risks=risks, nearest=nearest)
                recent_db.execute(f"UPDATE {table} SET data = ? WHERE block = ?", (data, block))


def convert_models(folder: Path) -> None:
    """A file that is of a later format, or damaged, stays as it is."""
    for path in folder.glob("*.model"):
        with suppress(HullwatchError):
            fields = serialization.unpack(path.read_bytes(), dict, MARK, 1)
            write_whole(path, serialization.pack(_model_fields(fields), MARK, 2))


def packed_sample(data: bytes) -> Batch:
    return _batch(unpack_columns(data, BATCH_COLUMNS))


def sample_in_model(path: Path) -> Batch:
    rows = serialization.unpack(path.read_bytes(), dict, MARK, 1)["memory"]["presumed"]["sample"]
    return _batch(rows | {FLOWS + name: column for name, column in rows["context"].items()})


def _batch(columns: Mapping[str, Any]) -> Batch:
    """Addresses and categories were plain text."""
    ids = id_column(columns["ids"])
    flows = Flows.of(len(ids), {name: columns[FLOWS + name] for name in COLUMN_TYPES if FLOWS + name in columns})
    return Batch(ids, columns["numbers"], Categorical.of(columns["categories"]), columns["reported"], flows)


def _model_fields(fields: dict[str, Any]) -> dict[str, Any]:
    """Format 1 left its constants to the code. They are given here, so that a new default changes no old model."""
    old = fields["atlas"]
    normal = old["normal"] | {"floor": 3e-3, "freedom": 24.0, "power": 0.75}
    scores = {
        view: {"columns": each["columns"], "scores": each["surprises"], "leeway": 9.0}
        for view, each in old["usual"].items()
    }
    classes = strings(fields["classes"])[old["attack_classes"]]
    attacks = {"centres": old["attacks"], "classes": classes, "radii": np.full(len(classes), np.inf)}
    return fields | {
        "encoder": fields["encoding"] | {"hot": 0.5**0.5, "farthest": 8.0},
        "novelty": {"normal": normal, "distributions": scores},
        "attacks": attacks | {"reach": old["reach"]},
        "reference": None,
        "novel_confidence": (0.25, 0.5),
    }
