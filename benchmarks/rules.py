"""What a thousand rules cost a hunt of generated traffic, in CPU time. The target is under 10%.

A tenth of the rules match. The others name other networks, names and ports. Reading the log is part of the time.
"""

import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from click.testing import CliRunner

from benchmarks.papers.results import table
from hullwatch.cli.main import app
from tests import planting

HOSTS, CONNECTIONS, BEACONS, RULES, ROUNDS = 200, 100_000, 200, 1000, 3


def rules() -> str:
    fields = [f'source = "10.1.0.{n}"\ndestination = "203.0.113.{n}"' for n in range(RULES // 10)]
    for n in range(RULES * 3 // 10):
        fields += [
            f'destination = "100.{64 + n // 256}.{n % 256}.0/{24 + n % 5}"',
            f'source = "10.1.0.{n % HOSTS}"\nport = {2000 + n}\nkind = "scan"',
            f'name = "*.vendor{n}.example"',
        ]
    return "".join(f"[[suppress]]\n{each}\n" for each in fields)


def timed(*words: object) -> tuple[float, int]:
    """With the number of incidents that it lists."""
    start = time.process_time()
    result = CliRunner().invoke(app, ["hunt", *map(str, words), "--json"], catch_exceptions=False)
    return time.process_time() - start, len(result.stdout.splitlines())


def main() -> None:
    beacons = [planting.beacon(f"10.1.0.{n}", f"203.0.113.{n}", 300, 0.2, name=f"b{n}", seed=n) for n in range(BEACONS)]
    traffic, rows = planting.merged(planting.browsing(HOSTS, CONNECTIONS), *beacons), []
    with TemporaryDirectory() as name:
        (log := Path(name, "conn.log")).write_bytes(b"\n".join(planting.zeek_lines(traffic)) + b"\n")
        (ruled := Path(name, "ruled.toml")).write_text(f'extends = "zeek"\n{rules()}')
        timed("zeek", log)
        for has_state in (False, True):
            runs = [
                [
                    timed(each, log, *["--state", Path(name, f"{n}-{place}")] * has_state)
                    for place, each in enumerate(("zeek", ruled))
                ]
                for n in range(ROUNDS)
            ]
            bare, with_rules = (median(run[place][0] for run in runs) for place in (0, 1))
            listed = " and ".join(str(count) for _, count in runs[0])
            cost = f"{with_rules / bare - 1:+.1%}"
            rows.append(["hunt" + " --state" * has_state, f"{bare:.2f} s", f"{with_rules:.2f} s", cost, listed])
    table("Median CPU time", [f"{len(traffic):,} connections", "No rules", f"{RULES:,} rules", "Cost", "Listed"], rows)


if __name__ == "__main__":
    main()
