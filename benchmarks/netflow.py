"""Two captures turned into a router's one-way flow records, and hunted: `python -m benchmarks.netflow`."""

import json
from math import ceil
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks import DATA
from benchmarks.hunting.captures import MALICIOUS
from benchmarks.papers.results import table
from hullwatch.config.loading import load_pipeline
from hullwatch.data.batch import Batch
from hullwatch.features.one_way import ACK, FIN, PSH, RST, SYN
from hullwatch.formats.files.file_reader import read_files
from hullwatch.incidents.incident import MEDIUM
from hullwatch.offline.hunting import Hunt

ZEEK, NETFLOW = load_pipeline("zeek"), load_pipeline("netflow")
ACTIVE_TIMEOUT = 60


def one_way(batch):
    """As goflow2 would write them, with whole milliseconds. A long connection's packets are spread evenly."""
    columns = {name: column.tolist() for name, column in batch.flows.columns().items()}
    for row, numbers in enumerate(np.nan_to_num(batch.numbers).tolist()):
        flow, seen = (
            {name: column[row] for name, column in columns.items()},
            dict(zip(ZEEK.numbers, numbers, strict=True)),
        )
        if flow["transport"] not in ("tcp", "udp"):
            continue
        for own, far, end in (("source", "destination", "orig"), ("destination", "source", "resp")):
            packets, seconds = flow[f"{own}_packets"], flow["end"] - flow["start"]
            pieces = int(min(max(ceil(seconds / ACTIVE_TIMEOUT), 1), packets))
            for piece in range(pieces):
                start = flow["start"] + piece * seconds / pieces
                flags = SYN * seen[f"{end}_syn"] * (piece == 0) + PSH * seen[f"{end}_data"]
                flags += (FIN * seen[f"{end}_fin"] + RST * seen[f"{end}_reset"]) * (piece == pieces - 1)
                flags += ACK * (end == "resp" or flags != SYN)
                yield {
                    "time_flow_start_ns": round(start * 1e3) * 10**6,
                    "time_flow_end_ns": round((start + min(seconds / pieces, ACTIVE_TIMEOUT)) * 1e3) * 10**6,
                    "src_addr": flow[f"{own}_ip"],
                    "src_port": int(flow[f"{own}_port"]),
                    "dst_addr": flow[f"{far}_ip"],
                    "dst_port": int(flow[f"{far}_port"]),
                    "proto": flow["transport"].upper(),
                    "tcp_flags": int(flags) * (flow["transport"] == "tcp"),
                    "packets": round(packets / pieces),
                    "bytes": round(flow[f"{own}_bytes"] / pieces),
                }


def measure(capture, path):
    logs = read_files(ZEEK, [DATA / "captures" / capture.name / "conn.log.gz"])
    zeek = Batch.concatenate([chunk.batch for _, chunk in logs])
    records = sorted(one_way(zeek), key=lambda record: record["time_flow_end_ns"])
    path.write_text("\n".join(map(json.dumps, records)))
    batches = [chunk.batch for _, chunk in read_files(NETFLOW, [path], windows=False) if chunk.batch]
    hunt = Hunt(NETFLOW)
    hunt.read(iter(batches))
    incidents = [incident for incident in hunt.incidents() if incident.severity >= MEDIUM]
    ((source, destination),) = capture.intruders
    places = (
        place for place, each in enumerate(incidents, 1) if source in each.message and destination in each.message
    )
    counts = len(zeek), len(records), sum(map(len, batches))
    return [capture.name, *(f"{count:,}" for count in counts), next(places, "not found"), len(incidents)]


def main():
    with TemporaryDirectory() as folder:
        rows = [measure(capture, Path(folder, "flows.json")) for capture in MALICIOUS[:2]]
    names = [
        "Capture",
        "Zeek's connections",
        "Flow records",
        "Paired connections",
        "The controller's rank",
        "Incidents",
    ]
    table("Hunting on one-way flow records", names, rows)


if __name__ == "__main__":
    main()
