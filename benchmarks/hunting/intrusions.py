"""Short intrusions: real ones with all their logs, generated sites, and what each sign is worth."""

import csv
import json
from dataclasses import dataclass
from functools import cache
from itertools import groupby
from unittest.mock import patch

from benchmarks import DATA
from benchmarks.papers.results import table
from hullwatch.config.loading import load_pipeline
from hullwatch.detectors.registry import DETECTORS
from hullwatch.formats.files.file_reader import read_files
from hullwatch.incidents.incident import MEDIUM
from hullwatch.incidents.scorer import PRIOR
from hullwatch.offline.hunting import Hunt
from hullwatch.text import duration

HELD_OUT = ("apt29", "saitama", "icedid", "emotet", "icmp-shell", "psexec")
QUIET = (
    ("captures/ics-lab", "zeek"),
    ("captures/proxy-browsing", "zeek"),
    ("captures/popular-names", "suricata"),
    ("captures/sme-ubuntu", "zeek"),
    ("sites/office", "zeek"),
)


@dataclass(frozen=True)
class Infection:
    folder: str
    pipeline: str
    home: str
    host: str
    others: tuple[str, ...]

    def cases(self):
        return cases_in(f"infections/{self.folder}", self.pipeline, self.home)

    def place(self, cases):
        """Of the first case that names the host and the other end."""
        return next((n for n, case in enumerate(cases, 1) if names(case, [self.host], self.others)), None)


def infections():
    with (DATA / "infections.tsv").open() as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    return [Infection(r["folder"], r["pipeline"], r["home"], r["host"], tuple(r["other_end"].split())) for r in rows]


@cache
def read(path, format, home, pattern=""):
    pipeline = load_pipeline(format, [f"network.home={home.split()}"])
    paths = sorted((DATA / path).rglob(pattern)) if pattern and (DATA / path).is_dir() else [DATA / path]
    return pipeline, [chunk for _, chunk in read_files(pipeline, list(map(str, paths)), windows=False)]


def cases_in(path, format="zeek", home="", pattern=""):
    """As `hunt` lists them, each as its incidents. `pattern` chooses among a folder's files."""
    pipeline, chunks = read(path, format, home, pattern)
    hunt = Hunt(pipeline)

    def batches():
        for chunk in chunks:
            if chunk.events:
                hunt.read_events(chunk.events)
            yield chunk.batch

    hunt.read(batches())
    raised = (incident for incident in hunt.incidents() if incident.severity >= MEDIUM)
    return [list(case) for _, case in groupby(raised, lambda incident: incident.case)]


def names(case, hosts, others):
    """Whether one of its incidents is of one of the hosts, and has one of the other ends if any is known."""
    for incident in case:
        # The truth may give a domain, a name below it, or only how the names begin.
        by_name = (other in name or other.endswith(f".{name}") for other in others for name in incident.names)
        host = incident.destination if incident.direction == "inbound" else incident.source
        if host in hosts and (not others or set(others) & set(incident.related) or any(by_name)):
            return True
    return False


def clinic_steps(cases):
    """For each step of the story, the place of its case."""
    steps = json.loads((DATA / "sites" / "clinic.json").read_text())["intrusions"]
    return {
        step["name"]: next((n for n, case in enumerate(cases, 1) if names(case, step["hosts"], step["others"])), None)
        for step in steps
    }


def intrusions():
    rows = []
    for infection in infections():
        cases = infection.cases()
        found = cases[place - 1] if (place := infection.place(cases)) else []
        kinds = ", ".join(dict.fromkeys(incident.kind for incident in found))
        after = duration(min(i.raised for i in found) - min(i.start for i in found)) if found else ""
        rows.append([infection.folder, infection.folder in HELD_OUT, f"{place or '-'} of {len(cases)}", kinds, after])
    table("Real infections", ["Capture", "Held out", "Case", "Kinds", "Raised after"], rows)
    cases = cases_in("sites/clinic")
    table("The generated clinic", ["Step", f"Case, of {len(cases)}"], clinic_steps(cases).items())
    table("Quiet captures and sites", ["", "Cases"], [(path, len(cases_in(path, format))) for path, format in QUIET])


def signs():
    """Each sign's weight is set to zero in turn. Those that change nothing here are listed together."""

    def outcome():
        found = {
            each.folder for each in infections() if (each.place(cases := each.cases()) or 3) <= 2 and len(cases) <= 3
        }
        clinic = cases_in("sites/clinic")
        found |= {step for step, place in clinic_steps(clinic).items() if place}
        return found, len(clinic) + sum(len(cases_in(path, format)) for path, format in QUIET)

    (found, cases), rows, idle = outcome(), [], []
    for name in dict.fromkeys(sign.name for each in DETECTORS.values() for sign in each.signs if not sign.is_ceiling):
        with patch.dict(PRIOR, {name: 0.0}):
            left, more = outcome()
        if (left, more) == (found, cases):
            idle.append(f"`{name}`")
        else:
            rows.append(
                [f"`{name}`", ", ".join(sorted(found - left)), ", ".join(sorted(left - found)), f"{more - cases:+}"]
            )
    table("Without one sign", ["Sign", "Lost", "Gained", "Cases at the sites and in the quiet captures"], rows)
    print("No change:", ", ".join(idle))
