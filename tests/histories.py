"""Made-up connections in a state folder's history, and DuckDB as a second reader of its files."""

import duckdb
import numpy as np

from hullwatch.data.scored_batch import ScoredBatch
from hullwatch.data.verdicts import Verdicts
from hullwatch.triage.history_search import Search, query_of
from tests.planting import ZEEK


def as_normal(batch):
    blank = np.full(len(batch), "", object)
    return ScoredBatch(batch, Verdicts.normal(batch.reported.shape), batch.flows.start, blank, np.zeros(len(batch)))


def store(state, batch, checkpoint_rows=1 << 20, megabytes=ZEEK.store.megabytes):
    for first in range(0, len(batch), checkpoint_rows):
        state.recent.add(as_normal(batch.take(slice(first, first + checkpoint_rows))), megabytes, state.history.spool)


def searched(state, text="", **fields):
    return Search(ZEEK, state, query_of(text, **fields))


def found_ids(state, text="", **fields):
    return sorted(id_ for table in searched(state, text, **fields).tables() for id_ in table["event.id"].to_pylist())


def duck():
    """It fetches nothing."""
    return duckdb.connect(config={"autoinstall_known_extensions": False, "autoload_known_extensions": False})


def ids_in_files(folder):
    rows = duck().execute('SELECT "event.id" FROM read_parquet(?)', [f"{folder}/*/*/*.parquet"]).fetchall()
    return sorted(id_ for (id_,) in rows)
