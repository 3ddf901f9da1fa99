import argparse
import sys
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from benchmarks import DATA
from benchmarks.chaos.capture import Capture
from benchmarks.chaos.scorers import MovingSite, first_model
from benchmarks.chaos.sites import FileSite, KafkaSite, Site
from hullwatch.data.label import Label
from hullwatch.incidents.incident import Incident
from hullwatch.store.incidents.incident_store import IncidentFilter
from hullwatch.store.state import State
from tests.histories import ids_in_files
from tests.rig import Broker

LABELS_PER_SLICE = 2
BY_MODEL = ("learned", "anomaly")
"""Which connections these kinds hold depends on the second in which a retrain on live labels ends."""
LEARNING = ("retrain.every=10", "baseline.every=14400")
BASELINE_ONLY = ("retrain.min_labels=1000000", "retrain.corrections=false")
ONE_MODEL = (*BASELINE_ONLY, "baseline.every=1000000000")
HOMES = {"vps/2024-04-20": ["network.home=['64.225.56.201']"]}

MakeSite = Callable[[Path, Sequence[str], Random, Capture], Site]


@dataclass(frozen=True)
class Outcome:
    faults: Counter[str]
    verdicts: Counter[str]
    labels: Counter[str]
    """How often each is stored with its connection."""
    sent_labels: list[str]
    incidents: dict[str, Incident]
    history: Counter[str]
    """How often DuckDB finds each connection in the history's files."""


def live(site: Site, capture: Capture, count: int, disturbed: bool, labels: int = LABELS_PER_SLICE) -> Outcome:
    """The capture and its labels arrive in slices, and a fault follows each."""
    weights, faults, labelled = site.faults(), Counter[str](), list[str]()
    deck = [fault for fault, weight in weights.items() for _ in range(weight)]
    deck = (deck * (count // len(deck) + 1))[:count] if count >= len(deck) else site.random.sample(deck, count)
    site.random.shuffle(deck)
    site.start()
    written = 0
    for number, (rows, fault) in enumerate(zip(capture.slices(count), deck, strict=True)):
        site.write(rows)
        ids = Random(number).sample(capture.connection_ids(rows), labels)
        site.label([Label(id_, "normal") for id_ in ids])
        labelled += ids
        written += len(capture.connection_ids(rows))
        if disturbed:
            if written > site.pipeline.baseline.connections:  # Or the faults would keep it from ever starting work.
                site.daemon.reaches("verdicts_total", 1, 300)
            time.sleep(site.random.uniform(0, 0.5))
            fault()
            faults[fault.__name__.replace("_", " ")] += 1
    return outcome(site, capture, faults, labelled)


def backlog(site: Site, capture: Capture, count: int, disturbed: bool) -> Outcome:
    """The whole capture waits, and the daemon is killed all along its way through it."""
    faults, ids = Counter[str](), capture.connection_ids(capture.rows)

    def has_scored(connections: float) -> bool:
        return len(set(site.verdict_ids())) >= connections

    site.write(capture.rows)
    site.start()
    for number in range(count * disturbed):
        site.daemon.until(partial(has_scored, len(ids) * number / count), 300)
        time.sleep(site.random.uniform(0, 1))
        site.daemon_killed()
        faults["daemon killed"] += 1
    return outcome(site, capture, faults, [])


def outcome(site: Site, capture: Capture, faults: Counter[str], labelled: list[str]) -> Outcome:
    ids, daemon, deadline = set(capture.connection_ids(capture.rows)), site.daemon, time.monotonic() + 300

    def stored_labels() -> Counter[str]:
        with State(site.state) as state:
            return Counter(label.id for label in state.labels.listed() if label.matched)

    while time.monotonic() < deadline and not (ids <= set(site.verdict_ids()) and {*labelled} <= {*stored_labels()}):
        time.sleep(1)
    # The last verdicts may date from before a kill, so the daemon must also have read to the end.
    daemon.ready().until(lambda: daemon.metric("last_progress_timestamp_seconds") > time.time() - 2, 300)
    time.sleep(3)
    daemon.until(lambda: not daemon.metric("lag_messages"), 300)
    time.sleep(2)  # The history waits until the last checkpoint is in the state topic.
    site.finish()
    if "Traceback" in daemon.log():
        raise RuntimeError(daemon.log())
    with State(site.state) as state:
        incidents = {each.id: each for each in state.incidents.find(IncidentFilter())}
    history = Counter(ids_in_files(site.history))
    return Outcome(faults, Counter(site.verdict_ids()), stored_labels(), labelled, incidents, history)


def compare(name: str, capture: Capture, calm: Outcome, rough: Outcome, *, all_kinds: bool) -> bool:
    def facts(run: Outcome) -> dict[str, tuple[object, ...]]:
        compared = (each for each in run.incidents.values() if all_kinds or each.kind not in BY_MODEL)
        return {it.id: (it.kind, it.connections, it.start, it.end, it.raised, it.risk, it.message) for it in compared}

    def cases(run: Outcome) -> dict[str, set[str]]:
        members: dict[str, set[str]] = {}
        for each in run.incidents.values() if all_kinds else ():
            members.setdefault(each.case_id, set()).add(each.id)
        return members

    ids, expected, found = set(capture.connection_ids(capture.rows)), facts(calm), facts(rough)
    lost, repeated = len(ids - rough.verdicts.keys()), rough.verdicts.total() - len(rough.verdicts)
    labels = sum(rough.labels[id_] != count for id_, count in Counter(rough.sent_labels).items())
    differing = [id_ for id_ in expected.keys() | found.keys() if expected.get(id_) != found.get(id_)]
    calm_cases, rough_cases = cases(calm), cases(rough)
    other_cases = [id_ for id_ in calm_cases | rough_cases if calm_cases.get(id_) != rough_cases.get(id_)]
    stored = sum(rough.history[id_] != 1 for id_ in ids | rough.history.keys())
    faults = ", ".join(f"{count} {fault}" for fault, count in rough.faults.most_common())
    print(
        f"| {name} | {rough.faults.total()}: {faults} | {lost} of {len(ids):,} | {repeated:,}"
        f" | {labels} of {len(rough.sent_labels)} | {len(differing)} of {len(expected)}"
        f" | {f'{len(other_cases)} of {len(calm_cases)}' if all_kinds else ''} | {stored} |",
        flush=True,
    )
    for id_ in differing[:5]:
        print(f"{id_}: {expected.get(id_)}, but under faults {found.get(id_)}", file=sys.stderr)
    return not (lost or labels or differing or other_cases or stored)


def main() -> None:
    parser = argparse.ArgumentParser(description="Exits with 1 if anything is lost or differs.")
    parser.add_argument("runs", nargs="*", default=["files", "kafka", "backlog", "scorers"])
    parser.add_argument(
        "--faults", type=int, default=200, help="in the first three runs together; `scorers` has a tenth as many"
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave the states and the logs")
    arguments = parser.parse_args()
    passed = True

    def run(
        name: str,
        make: MakeSite,
        capture_name: str,
        share: float,
        play: Callable[..., Outcome] = live,
        learning: Sequence[str] = LEARNING,
    ) -> None:
        nonlocal passed
        capture, outcomes = Capture.read(DATA / "captures" / capture_name), []
        for disturbed in (False, True):
            settings = [*learning, *HOMES.get(capture_name, ())]
            random = Random(arguments.seed)
            with closing(
                make(folder / f"{name}-{'rough' if disturbed else 'calm'}", settings, random, capture)
            ) as site:
                outcomes.append(play(site, capture, max(round(share * arguments.faults), 1), disturbed))
        passed &= compare(f"{name}, `{capture_name}`", capture, *outcomes, all_kinds=learning is not LEARNING)

    print(
        "| Run | Faults | Verdicts lost | Repeated | Labels lost or doubled | Incidents that differ |"
        " Cases that differ | Not once in the history |\n" + "|---" * 8 + "|"
    )
    with TemporaryDirectory() as scratch:
        (folder := arguments.keep or Path(scratch)).mkdir(exist_ok=True)
        if "files" in arguments.runs:
            run("files", FileSite, "zetaswitch", 0.55)
        if "kafka" in arguments.runs:
            with Broker(folder / "broker") as broker:
                run("kafka", partial(KafkaSite, broker=broker), "vps/2024-04-20", 0.4)
        if "backlog" in arguments.runs:
            run("backlog", FileSite, "zetaswitch", 0.05, backlog, BASELINE_ONLY)
        if "scorers" in arguments.runs:
            model = first_model(folder / "model", ONE_MODEL, Capture.read(DATA / "captures" / "zetaswitch"))
            with Broker(folder / "scorers-broker") as broker:
                make = partial(MovingSite, broker=broker, model=model)
                run("scorers", make, "zetaswitch", 0.1, partial(live, labels=0), ONE_MODEL)
    sys.exit(not passed)


main()
