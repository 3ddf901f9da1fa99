"""Two days through the real daemon and commands: how many decisions clear the first, and what the second brings.

A day is the `comfoo` capture among the four benign ones, each at several addresses and shifted in time. The captures
last a day, so the second is the first again, with other ids and with each host at other hours.
"""

import gzip
import json
import sys
from collections import Counter
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from benchmarks import DATA
from benchmarks.papers.results import table
from tests.planting import DAY, MIDNIGHT
from tests.rig import Daemon, hullwatch

BENIGN = ("ctu-normal-40", "ctu-normal-42", "sme-ubuntu", "sme-windows")
CONTROLLER = "68.183.138.51"
FIELDS = {"id.orig_p": int, "id.resp_h": str, "id.resp_p": int, "proto": str, "service": str, "duration": float}
FIELDS |= {"conn_state": str, "history": str}
FIELDS |= {f"{side}_{count}": int for side in ("orig", "resp") for count in ("bytes", "pkts", "ip_bytes")}


def host_day(capture):
    """The first day of the connections that the capture's busiest host began."""
    with gzip.open(next((DATA / "captures" / capture).glob("conn.*")), "rt") as file:
        lines = [line.rstrip("\n").split("\t") for line in file]
    names = next(line[1:] for line in lines if line[0] == "#fields")
    rows = [dict(zip(names, line, strict=False)) for line in lines if not line[0].startswith("#")]
    ((host, _),) = Counter(row["id.orig_h"] for row in rows).most_common(1)
    start = min(float(row["ts"]) for row in rows)
    return [
        {"ts": float(row["ts"]) - start} | {name: kind(row[name]) for name, kind in FIELDS.items() if row[name] != "-"}
        for row in rows
        if row["id.orig_h"] == host and float(row["ts"]) - start < DAY
    ]


def day(number, copies):
    random, records = Random(number), []
    hosts = {"10.9.0.10": host_day("comfoo")}
    hosts |= {f"10.{n}.0.{10 + copy}": host_day(name) for n, name in enumerate(BENIGN) for copy in range(copies)}
    for host, rows in hosts.items():
        shift = random.uniform(0, DAY)
        for n, row in enumerate(rows):
            start = MIDNIGHT + number * DAY + (row["ts"] + shift) % DAY
            records.append(row | {"ts": round(start, 6), "uid": f"C{number}-{host}-{n}", "id.orig_h": host})
    records.sort(key=lambda record: min(record["ts"] + record.get("duration", 0), MIDNIGHT + (number + 1) * DAY))
    return records


def main(copies=2):
    with TemporaryDirectory() as temporary:
        log, state = Path(temporary) / "conn.log", Path(temporary) / "state"
        log.touch()
        daemon = Daemon("zeek", state, "--follow", log, "--set", "retrain.every=2", "--set", "baseline.every=21600")

        def command(*words):
            return hullwatch(words[0], "zeek", *words[1:], "--state", state).stdout

        def listed(*words):
            return list(map(json.loads, command(*words, "--json").splitlines()))

        def read(records):
            with log.open("a") as file:
                file.writelines(json.dumps(record) + "\n" for record in records)
            daemon.reaches("verdicts_total", len(records), 600)

        with daemon:
            read(first := day(0, copies))
        with daemon:
            incidents, decisions = len(listed("incidents")), 0
            while undecided := listed("incidents"):
                worst, decisions = undecided[0], decisions + 1
                print(worst["message"], file=sys.stderr)
                if CONTROLLER in worst["related"]["ip"]:
                    command("confirm", worst["event"]["id"], "--as", "comfoo")
                else:
                    scope = "destination" if worst["hullwatch"]["kind"] in ("beacon", "persistent") else "channel"
                    command("dismiss", worst["event"]["id"], "--scope", scope)
            daemon.until(lambda: all(each["stage"] != "pending" for each in listed("decisions")), 600)
            stages = Counter(each["stage"] for each in listed("decisions"))
            dismissed = {each["event"]["id"] for each in listed("incidents", "--decision", "dismissed")}
        with daemon:
            read(second := day(1, copies))

        beacon = {record["uid"] for record in second if record["id.resp_h"] == CONTROLLER}
        named = {each["event"]["id"] for each in daemon.verdicts() if each["hullwatch"]["class"] == "comfoo"}
        undecided = listed("incidents")
        print(*(f"New: {each['message']}" for each in undecided), sep="\n", file=sys.stderr)
        rows = {
            "Hosts, and connections a day": f"{1 + copies * len(BENIGN)}, {len(first):,}",
            "Incidents on the first day": incidents,
            "Decisions that cleared the list (target: at most 6)": decisions,
            "Their stages": ", ".join(f"{count} {stage}" for stage, count in stages.items()),
            "Second day: the beacon's connections that have its name": f"{len(beacon & named):,} of {len(beacon):,}",
            "Other connections that have it": sum(id_.startswith("C1-") for id_ in named - beacon),
            "Dismissed incidents that returned (target: 0)": sum(i["event"]["id"] in dismissed for i in undecided),
            "New incidents": len(undecided),
        }
        table("A beacon among benign hosts, with a restart between the days", ["", "Measured"], rows.items())


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
