"""Rows of the history as ECS documents and as CSV."""

import csv
import io
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa
from msgspec import json

from hullwatch.config.pipeline import Pipeline
from hullwatch.output.community_id import community_ids
from hullwatch.output.ecs import ECS
from hullwatch.output.verdict_documents import timestamps
from hullwatch.store.history.ecs_columns import SCHEMA, SITE, TIME, seconds_of, to_flows
from hullwatch.triage.connection_lists import inert

FIELDS = [*SCHEMA.names, "source.address", "destination.address", "network.community_id"]
ROWS_AT_ONCE = 8192


def rows_of(pipeline: Pipeline, table: pa.Table) -> Iterator[dict[str, Any]]:
    """By the names in `FIELDS`."""
    for first in range(0, len(table), ROWS_AT_ONCE):
        flows = to_flows(part := table.slice(first, ROWS_AT_ONCE))
        columns = {TIME: timestamps(seconds_of(part))} | part.drop_columns(TIME).to_pydict()
        columns[SITE] = [site or pipeline.name for site in columns[SITE]]
        for end, addresses in (("source", flows.source_ip), ("destination", flows.destination_ip)):
            # A SIEM refuses a whole document whose `ip` is not an address.
            columns[f"{end}.ip"] = [each or None for each in (addresses.text() * addresses.is_ip).tolist()]
            columns[f"{end}.address"] = [each or None for each in addresses.names.tolist()]
        ends = flows.source_ip, flows.destination_ip, flows.source_port, flows.destination_port
        columns["network.community_id"] = community_ids(flows.transport, *ends)
        yield from (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))


def json_lines(pipeline: Pipeline, tables: Iterable[pa.Table]) -> Iterator[bytes]:
    paths = {name: name.split(".") for name in FIELDS}
    for row in (row for table in tables for row in rows_of(pipeline, table)):
        document: dict[str, Any] = {"ecs": ECS, "event": {"kind": "event"}}
        if "," in (services := row["network.protocol"] or ""):
            row["network.protocol"] = services.split(",")
        for name, value in row.items():
            if value is not None and value is not False:
                fields = document
                for parent in paths[name][:-1]:
                    fields = fields.setdefault(parent, {})
                fields[paths[name][-1]] = value
        yield json.encode(document) + b"\n"


def csv_lines(pipeline: Pipeline, tables: Iterable[pa.Table]) -> Iterator[str]:
    yield ",".join(FIELDS) + "\n"
    for row in (row for table in tables for row in rows_of(pipeline, table)):
        csv.writer(text := io.StringIO(), lineterminator="\n").writerow(inert(row[name]) for name in FIELDS)
        yield text.getvalue()
