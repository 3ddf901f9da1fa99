"""Verdicts as Elastic Common Schema documents, built a column at a time."""

from collections.abc import Iterable
from itertools import repeat
from typing import Any

import numpy as np
from msgspec import json

from hullwatch.config.pipeline import UNKNOWN, Pipeline
from hullwatch.data.addresses import Addresses
from hullwatch.data.arrays import Floats, Strings
from hullwatch.data.batch import Batch
from hullwatch.data.flows import Flows
from hullwatch.data.scored_batch import ScoredBatch
from hullwatch.data.verdicts import Verdicts
from hullwatch.incidents.incident import LEAST_RISK
from hullwatch.model.explanations import reasons
from hullwatch.model.model import Model
from hullwatch.output.community_id import community_ids
from hullwatch.output.ecs import (
    CATEGORY,
    ECS,
    ClassFields,
    Endpoint,
    Event,
    HullwatchFields,
    NetworkFields,
    VerdictDocument,
)
from hullwatch.text import LAST_TIME

SEVERITIES = (21, 47, 73)
"""Elastic's low, medium and high, for a confidence below 0.6, below 0.9, and above."""


Document = dict[str, Any]
"""A verdict that has been read back."""


def documents(pipeline: Pipeline, model: Model, scored: ScoredBatch) -> list[bytes]:
    batch = scored.batch
    sites = batch.flows.site.tolist()
    observers = {site: {"name": site or pipeline.name, "product": "Hullwatch", "type": "ids"} for site in set(sites)}
    times = timestamps(scored.times)
    parts = (_events(batch, times), map(observers.get, sites), _own(pipeline, scored.verdicts), *_flow(batch.flows))
    found = list(map(VerdictDocument, times, _messages(scored), repeat(ECS), *parts))
    if len(rows := np.flatnonzero(scored.verdicts.alerts)):
        _add_alerts([found[row] for row in rows], model, scored.take(rows))
    return list(map(json.Encoder().encode, found))


def _messages(scored: ScoredBatch) -> list[str]:
    """What a SIEM shows as an alert's name, such as "dos connection from 10.0.0.1 to 10.0.0.2, port 80"."""
    flows, classes = scored.batch.flows, scored.verdicts.classes
    kinds = np.where((classes == UNKNOWN) & flows.behaviour.known, flows.behaviour.text(), classes)
    kinds[kinds == UNKNOWN] = "unusual"
    if not (flows.source_ip.known.any() or flows.destination_ip.known.any()):
        return [f"{kind} connection" for kind in kinds.tolist()]
    # For ICMP the ports hold type and code.
    ports = np.where(flows.transport.apply(lambda name: "icmp" in name, bool), np.nan, flows.destination_port)
    ends = flows.source_ip, flows.destination_ip
    rows = zip(kinds.tolist(), *(each.text().tolist() for each in ends), _integers(ports), strict=True)
    return [
        f"{kind} connection from {source or '?'} to {destination or '?'}{'' if port is None else f', port {port}'}"
        for kind, source, destination, port in rows
    ]


def _events(batch: Batch, times: list[str]) -> Iterable[Event]:
    """`times` are the starts, where those are known."""
    start, end = batch.flows.start, np.where(batch.flows.end < batch.flows.start, np.nan, batch.flows.end)
    spans = np.full((2, len(batch)), None)
    spans[0], spans[0, np.isnan(start)] = times, None
    spans[1, ~np.isnan(end)] = timestamps(end[~np.isnan(end)])
    nanoseconds = _integers(np.round((end - start) * 1e6) * 1e3)
    return map(Event, batch.ids.tolist(), repeat("event"), repeat(CATEGORY), *spans.tolist(), nanoseconds)


def _own(pipeline: Pipeline, verdicts: Verdicts) -> list[HullwatchFields]:
    names = list(pipeline.sensors)
    decisions = map(
        map, repeat(ClassFields), verdicts.sensor_classes.T.tolist(), _rounded(verdicts.sensor_confidence.T)
    )
    sensors = map(dict, map(zip, repeat(names), zip(*decisions, strict=True)))
    rest = (
        verdicts.model.tolist(),
        sensors,
        verdicts.novel.tolist(),
        verdicts.correction.tolist(),
        verdicts.nearest.tolist(),
    )
    found = list(map(HullwatchFields, verdicts.classes.tolist(), _rounded(verdicts.confidence), *rest))
    for own in (found[row] for row in np.flatnonzero((verdicts.sensor_classes == "").any(axis=1))):
        own.missing = [name for name in names if not own.sensors[name].class_]
        own.sensors = {name: decision for name, decision in own.sensors.items() if decision.class_}
    return found


def _flow(flows: Flows) -> tuple[Iterable[Any], ...]:
    """The source, the destination and the network, if the format has them."""
    if not (flows.source_ip.known.any() or flows.destination_ip.known.any()):
        return ()
    ports = flows.source_port, flows.destination_port
    hashes = community_ids(flows.transport, flows.source_ip, flows.destination_ip, *ports)
    return (
        _endpoints(flows.source_ip, flows.source_port, flows.source_bytes, flows.source_packets),
        _endpoints(flows.destination_ip, flows.destination_port, flows.destination_bytes, flows.destination_packets),
        map(NetworkFields, _or_none(flows.transport.text()), flows.protocol.apply(_services).tolist(), hashes),
    )


def _services(listed: str) -> str | list[str] | None:
    """A SIEM searches an array's items, and not the parts of one keyword."""
    return listed.split(",") if "," in listed else listed or None


def _endpoints(addresses: Addresses, *counts: Floats) -> Iterable[Endpoint]:
    # A SIEM refuses a whole document whose `ip` is not an address.
    ips = np.where(addresses.is_ip, addresses.text(), "")
    return map(Endpoint, _or_none(ips), _or_none(addresses.names.text()), *map(_integers, counts))


def _add_alerts(found: list[VerdictDocument], model: Model, flagged: ScoredBatch) -> None:
    """A connection of a low incident is no alert. A silenced one is, with the severity of its verdict alone."""
    silenced, behaviours = flagged.suppressed, flagged.batch.flows.behaviour
    by_confidence = np.take(SEVERITIES, np.digitize(flagged.verdicts.confidence, (0.6, 0.9)))
    by_risk = np.take(list(LEAST_RISK), np.digitize(flagged.risks, list(LEAST_RISK.values())) - 1)
    explained = behaviours.apply(lambda kind: f"Part of an incident of the kind {kind}.")
    if (by_model := ~behaviours.known | (flagged.verdicts.classes != UNKNOWN)).any():
        explained[by_model] = reasons(model, flagged.batch.take(by_model), flagged.verdicts.take(by_model))
    columns = (
        flagged.incidents,
        flagged.alerts | silenced,
        silenced,
        np.where(silenced, by_confidence, by_risk),
        explained,
    )
    rows = zip(found, *(column.tolist() for column in columns), strict=True)
    for document, incident, alert, is_silenced, severity, reason in rows:
        own, event = document.hullwatch, document.event
        event.kind, event.severity, event.reason = "alert" if alert else "event", severity, reason
        document.rule = {"name": own.class_, "version": str(own.model)}
        own.incident, own.suppressed = incident or None, is_silenced


def timestamps(seconds: Floats) -> list[str]:
    micros = np.round(seconds.clip(0, LAST_TIME) * 1e6).astype("datetime64[us]")
    return list(np.datetime_as_string(micros, timezone="UTC").tolist())


def _integers(values: Floats) -> list[int | None]:
    known = np.abs(values) < 2**63
    integers = np.where(known, values, 0).astype(np.int64).astype(object)
    integers[~known] = None
    return list(integers.tolist())


def _or_none(texts: Strings) -> list[str | None]:
    return [text or None for text in texts.tolist()]


def _rounded(values: Floats) -> list[Any]:
    return list(values.astype(float).round(4).tolist())
