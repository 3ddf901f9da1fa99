"""The generated logs behind the output in the README and in docs/first-week.md, laid out as zeekctl leaves them."""

import gzip
import json

from hullwatch.demo.simulator import FIRST_SECOND, Simulator
from hullwatch.demo.site import last_night
from tests import planting
from tests.planting import HOUR


def write_first_night(logs):
    """The demo's intrusion, beside an authorised scanner and an agent that reports to its vendor."""
    scanner = planting.scan("10.9.0.5", [f"10.0.0.{host}" for host in range(1, 41)], [22, 445], 2, start=7.5 * HOUR)
    agent = planting.beacon("10.0.2.12", "198.51.100.8", 60, 0.1, start=HOUR, length=7.5 * HOUR, name="agent")
    lines = last_night().splitlines() + planting.zeek_lines(planting.merged(scanner, agent))
    for folder in ("2026-01-05", "current"):
        (logs / folder).mkdir(parents=True)
    (logs / "2026-01-05" / "conn.00:00:00-09:00:00.log.gz").write_bytes(gzip.compress(_as_written(lines)))
    (logs / "current" / "conn.log").touch()


def write_morning(logs):
    """Ten minutes in which a second desk calls the controller, and the scanner runs again."""
    calls = planting.beacon("10.0.1.44", "192.0.2.77", 30, start=9 * HOUR, length=120, name="second")
    scanner = planting.scan(
        "10.9.0.5", [f"10.0.1.{host}" for host in range(1, 41)], [3389], 2, start=9 * HOUR, name="re"
    )
    lines = Simulator(2, start=FIRST_SECOND, rate=1).take(600)[0] + planting.zeek_lines(planting.merged(calls, scanner))
    (logs / "current" / "conn.log").write_bytes(_as_written(lines))


def _as_written(lines):
    def end(line):
        record = json.loads(line)
        return record["ts"] + record.get("duration", 0)

    return b"".join(line + b"\n" for line in sorted(lines, key=end))
