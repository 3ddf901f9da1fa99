"""Real captures, with default settings but for `network.home`."""

from dataclasses import dataclass

from benchmarks import DATA
from benchmarks.hunting import rita
from benchmarks.hunting.intrusions import cases_in
from benchmarks.papers.results import table
from hullwatch.config.loading import load_pipeline
from hullwatch.data.batch import Batch
from hullwatch.formats.files.file_reader import read_files
from hullwatch.incidents.incident import MEDIUM
from hullwatch.offline.hunting import Hunt
from hullwatch.profiles.home import directions
from hullwatch.text import duration


@dataclass(frozen=True)
class Capture:
    name: str
    home: tuple[str, ...] = ()
    intruders: tuple[tuple[str, str], ...] = ()
    """The source of each intrusion, and its destination if it has one."""
    held_out: bool = False
    """Whether it was first run after the thresholds were set."""

    def pipeline(self):
        return load_pipeline("zeek", [f"network.home={list(self.home)}"])

    @property
    def path(self):
        return self.name if "/" in self.name else f"captures/{self.name}"

    def cases(self, names):
        return cases_in(self.path, "zeek", " ".join(self.home), "" if names else "conn.*")

    def read(self, names=True):
        path = DATA / self.path
        paths = [path] if names or path.is_file() else sorted(path.rglob("conn.*"))
        chunks = read_files(self.pipeline(), list(map(str, paths)), windows=False)
        return Batch.concatenate([chunk.batch for _, chunk in chunks if chunk.batch])


MALICIOUS = (
    Capture("comfoo", (), (("192.168.99.52", "68.183.138.51"),)),
    Capture("zetaswitch", (), (("192.168.2.115", "172.208.51.75"),), held_out=True),
    Capture("ctu-botnet-4", (), (("10.0.2.19", ""),)),
    Capture("nmap", (), (("172.16.1.11", ""),)),
    Capture(
        "zeek/iot23-34-1.conn.log.labeled.gz",
        (),
        (("192.168.1.195", "185.244.25.235"), ("192.168.1.195", "123.59.209.185")),
    ),
    Capture("vps", ("64.225.56.201",), (("73.54.23.243", "64.225.56.201"),)),
)
BENIGN = (
    Capture("ctu-normal-40", ("147.32.81.167",)),
    Capture("sme-ubuntu"),
    Capture("ctu-normal-42", ("147.32.83.234",), held_out=True),
    Capture("sme-windows", held_out=True),
)


def hunted(pipeline, batch):
    """The incidents that `hunt` would list."""
    hunt = Hunt(pipeline)
    hunt.read(batch.take(slice(first, first + 50_000)) for first in range(0, len(batch), 50_000))
    return [incident for incident in hunt.incidents() if incident.severity >= MEDIUM]


def peer(pipeline, batch):
    return rita.beacons(batch.with_flows(direction=directions(batch.flows, pipeline.network.home)).flows)


def rank(ends, source, destination):
    """The place of the first of these pairs that is the one wanted."""
    places = (place for place, pair in enumerate(ends, 1) if pair[0] == source and destination in ("", pair[1]))
    return next(places, None)


def ends_of(incidents):
    return [(incident.source, incident.destination) for incident in incidents]


def malicious():
    rows = []
    for capture in MALICIOUS:
        for names in (True, False):
            batch = capture.read(names)
            cases, beacons = capture.cases(names), peer(capture.pipeline(), batch)
            for intruder in capture.intruders:
                within = [rank(ends_of(case), *intruder) for case in cases]
                place = next((number for number, at in enumerate(within, 1) if at), None)
                found, peers_place = (
                    place and cases[place - 1][within[place - 1] - 1],
                    rank([b[1:] for b in beacons], *intruder),
                )
                outcome = [found.kind, duration(found.raised - found.start)] if found else ["", ""]
                places = f"{place or '-'} of {len(cases)}", f"{peers_place or '-'} of {len(beacons)}"
                rows.append(
                    [capture.name, "folder" if names else "conn", capture.held_out, places[0], *outcome, places[1]]
                )
    table(
        "Captures with a known intruder",
        ["Capture", "Read", "Held out", "Rank", "Kind", "Raised after", "RITA's rank"],
        rows,
    )


def benign():
    rows = []
    for capture in BENIGN:
        for names in (True, False):
            batch = capture.read(names)
            days, home = (batch.flows.start.max() - batch.flows.start.min()) / 86_400, capture.home
            cases = capture.cases(names)
            own = sum(case[0].direction in ("outbound", "internal") for case in cases)
            peers = sum(not home or source in home for _, source, _ in peer(capture.pipeline(), batch))
            read = "folder" if names else "conn"
            rows.append(
                [capture.name, read, capture.held_out, f"{own / days:.2f}", len(cases) - own, f"{peers / days:.1f}"]
            )
    table(
        "Cases in benign captures",
        ["Capture", "Read", "Held out", "From the home host, a day", "From outside", "RITA, a day"],
        rows,
    )
