"""Incidents as Elastic Common Schema documents."""

from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from typing import Any

from msgspec import json

from hullwatch.config.pipeline import NORMAL, Pipeline
from hullwatch.detectors.detector import TACTICS, Technique
from hullwatch.detectors.registry import DETECTORS
from hullwatch.incidents.incident import LOW, Incident
from hullwatch.output.ecs import CATEGORY, ECS

EPOCH = datetime.fromtimestamp(0, UTC)


def incident_document(pipeline: Pipeline, incident: Incident, published: float | None = None) -> bytes:
    """The daemon gives the time at which it publishes. Elastic's rule for external alerts looks back only two minutes
    by `@timestamp`, and an incident's last connection may be older than that when its record is read.
    """
    quiet = incident.severity == LOW or incident.dismissed_by or incident.decision == NORMAL
    document = {
        "@timestamp": _timestamp(incident.end if published is None else published),
        "ecs": ECS,
        "message": incident.message,
        "event": {
            "id": incident.id,
            "kind": "event" if quiet else "alert",
            "category": CATEGORY,
            "start": _timestamp(incident.start),
            "end": _timestamp(incident.end),
            "severity": incident.severity,
            "risk_score": incident.risk,
            "reason": " ".join(incident.reasons),
        },
        "observer": {"name": incident.site or pipeline.name, "product": "Hullwatch", "type": "ids"},
        "rule": {"name": incident.kind},
        "source": _endpoint(incident.source)
        | {"bytes": incident.sent or None, "mac": incident.mac.upper().replace(":", "-"), "domain": incident.host_name},
        "destination": _endpoint(incident.destination)
        | {"port": incident.port, "domain": incident.domain, "bytes": incident.received or None},
        "network": {"direction": incident.direction, "transport": incident.transport},
        "related": {
            "ip": [address for address in incident.related if _is_ip(address)] or None,
            "hosts": incident.names or None,
        },
        "threat": _threat(DETECTORS[incident.kind].technique),
        "hullwatch": {
            "case": incident.case,
            "kind": incident.kind,
            "class": incident.decision or incident.class_,
            "connections": incident.connections,
            "raised": None if incident.raised is None else _timestamp(incident.raised),
            "signs": [{"name": sign.name, "value": sign.value, "weight": sign.weight} for sign in incident.signs]
            or None,
            "doubts": incident.doubts or None,
            "found_afterwards": incident.afterwards or None,
            "learning": incident.learning,
            "learned_from": list(dict.fromkeys(incident.learned_from)) or None,
            "suppressed": incident.suppressed or None,
            "dismissed": bool(incident.dismissed_by) or None,
            "decision": incident.decision,
            "decided_before": incident.decided_before,
        },
    }
    return json.encode(_without_unset(document))


def _without_unset(part: dict[str, Any]) -> dict[str, Any]:
    nested = {name: _without_unset(value) if isinstance(value, dict) else value for name, value in part.items()}
    return {name: value for name, value in nested.items() if value not in (None, "", {})}


def _threat(technique: Technique | None) -> dict[str, Any]:
    if technique is None:
        return {}
    tactic = {"id": [TACTICS[technique.tactic]], "name": [technique.tactic]}
    return {
        "framework": "MITRE ATT&CK",
        "tactic": tactic,
        "technique": {"id": [technique.id], "name": [technique.name]},
    }


def _endpoint(address: str) -> dict[str, Any]:
    """A SIEM refuses a whole document whose `ip` is not an address."""
    return {"ip" if _is_ip(address) else "address": address}


def _is_ip(text: str) -> bool:
    try:
        ip_address(text)
    except ValueError:
        return False
    return True


def _timestamp(seconds: float) -> str:
    return f"{EPOCH + timedelta(seconds=seconds):%Y-%m-%dT%H:%M:%S.%f}Z"
