"""Verdicts as Elastic Common Schema documents."""

from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np

from hullwatch.arrays import Floats
from hullwatch.detect.community_id import community_id
from hullwatch.detect.decided import Decided
from hullwatch.detect.model import Model
from hullwatch.detect.reasons import reasons
from hullwatch.detect.suppression import parsed
from hullwatch.pipeline.settings import Pipeline
from hullwatch.records.batch import Batch

ECS = {"version": "8.17.0"}
CATEGORY = ("intrusion_detection", "network")
SEVERITIES = (21, 47, 73)
"""Elastic's low, medium and high, for a confidence below 0.6, below 0.9, and above."""
LAST_TIME = 253_402_300_799
"""The end of the year 9999, after which RFC 3339 has no spelling."""

Document = dict[str, Any]


def documents(pipeline: Pipeline, model: Model, decided: Decided) -> list[bytes]:
    found = list(_verdicts(pipeline, decided))
    if "source_ip" in decided.batch.context:
        _add_endpoints(found, decided.batch)
    _add_times(found, decided.batch)
    if len(rows := np.flatnonzero(decided.verdicts.alerts)):
        _add_alerts([found[row] for row in rows], model, decided.take(rows))
    return list(map(msgspec.json.Encoder().encode, found))


def _verdicts(pipeline: Pipeline, decided: Decided) -> Iterator[Document]:
    verdicts = decided.verdicts
    for id_, time, site, class_, confidence, novel, version, correction, decisions, beliefs in zip(
        decided.batch.ids,
        _timestamps(decided.times),
        decided.batch.column("site", ""),
        verdicts.classes,
        _rounded(verdicts.confidence),
        verdicts.novel.tolist(),
        verdicts.model.tolist(),
        verdicts.correction.tolist(),
        verdicts.sensor_classes.tolist(),
        _rounded(verdicts.sensor_confidence),
        strict=True,
    ):
        sensors = {
            name: {"class": decision, "confidence": belief}
            for name, decision, belief in zip(pipeline.sensors, decisions, beliefs, strict=True)
            if decision
        }
        own = {"class": class_, "confidence": confidence, "model": version, "sensors": sensors, "novel": novel}
        if len(sensors) < len(decisions):
            own["missing"] = [name for name in pipeline.sensors if name not in sensors]
        if correction:
            own["correction"] = correction
        yield {
            "@timestamp": time,
            "ecs": ECS,
            "event": {"id": id_, "kind": "event", "category": CATEGORY},
            "observer": {"name": site or pipeline.name, "product": "Hullwatch", "type": "ids"},
            "hullwatch": own,
        }


def _add_alerts(found: list[Document], model: Model, alerts: Decided) -> None:
    levels = np.digitize(alerts.verdicts.confidence, (0.6, 0.9)).tolist()
    explained = reasons(model, alerts.batch, alerts.verdicts)
    for document, incident, level, reason in zip(found, alerts.incidents, levels, explained, strict=True):
        own = document["hullwatch"]
        document["event"].update(kind="alert", severity=SEVERITIES[level], reason=reason)
        document["rule"] = {"name": own["class"], "version": str(own["model"])}
        own.update({"incident": incident} if incident else {"suppressed": True})


def _add_endpoints(found: list[Document], batch: Batch) -> None:
    for side in ("source", "destination"):
        counts = (_integers(batch.column(f"{side}_{name}", np.nan)) for name in ("port", "bytes", "packets"))
        for document, ip, port, size, packets in zip(found, batch.column(f"{side}_ip", ""), *counts, strict=True):
            # A SIEM refuses a whole document whose `ip` is not an address.
            fields = (
                ("ip" if parsed(ip) else "address", ip or None),
                ("port", port),
                ("bytes", size),
                ("packets", packets),
            )
            document[side] = {name: value for name, value in fields if value is not None}
    for document, transport, protocol in zip(
        found, batch.column("transport", ""), batch.column("protocol", ""), strict=True
    ):
        a, b = document["source"], document["destination"]
        flow = community_id(transport, a.get("ip", ""), b.get("ip", ""), a.get("port", -1), b.get("port", -1))
        network = (("transport", transport), ("protocol", protocol), ("community_id", flow))
        document["network"] = {name: value for name, value in network if value}


def _add_times(found: list[Document], batch: Batch) -> None:
    start, end = batch.column("start", np.nan), batch.column("end", np.nan)
    rows = np.flatnonzero(~np.isnan(start + end))
    nanoseconds = _integers(np.round((end[rows] - start[rows]) * 1e6) * 1e3)
    for row, first, last, duration in zip(
        rows, _timestamps(start[rows]), _timestamps(end[rows]), nanoseconds, strict=True
    ):
        found[row]["event"].update(start=first, end=last, duration=duration)


def _timestamps(seconds: Floats) -> list[str]:
    micros = np.round(seconds.clip(0, LAST_TIME) * 1e6).astype("datetime64[us]")
    return list(np.datetime_as_string(micros, timezone="UTC").tolist())


def _integers(values: Floats) -> list[int | None]:
    return [int(value) if abs(value) < 2**63 else None for value in values.tolist()]


def _rounded(values: Floats) -> list[Any]:
    return list(values.astype(float).round(4).tolist())
