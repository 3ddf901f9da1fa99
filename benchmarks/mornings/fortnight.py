"""Fourteen mornings. Each morning the analyst decides all that waits, and is wrong one time in twenty."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

import numpy as np

from benchmarks.mornings.casts import Cast
from benchmarks.mornings.peers import bag_of, boosting, incremental, measures
from benchmarks.mornings.site import Episode, Site
from benchmarks.mornings.watch import RANKING_ONLY, is_shown, watching
from benchmarks.papers.results import table
from hullwatch.config.pipeline import NORMAL, UNKNOWN
from hullwatch.data.batch import Batch
from hullwatch.engine import Engine
from hullwatch.incidents.incident import Incident
from hullwatch.incidents.rulebook import Rulebook
from hullwatch.incidents.scopes import dismissal
from tests.campus import ZEEK

MORNINGS, FROM_MORNING, STEPS = 14, 5, 3
WRONG_ONE_IN, RETURNS_A_DAY = 20, 1.3
PRIOR, RULES, RANKING = "The prior", "Rules alone", "The ranking"
PEERS = {"Gradient boosting": boosting, "`IncrementalSVM`": incremental}


@dataclass
class Tally:
    harmless: list[int] = field(default_factory=lambda: [0] * MORNINGS)
    habits: Counter = field(default_factory=Counter)
    found: set[Episode] = field(default_factory=set)

    def add(self, site: Site, day: int, shown: list[Incident]) -> None:
        for incident in shown:
            episodes = site.episodes_of(incident)
            self.found |= {each for each in episodes if each.is_attack}
            if not site.is_attack(incident):
                self.harmless[day] += 1
                self.habits[min((each.title for each in episodes), default="browsing")] += day >= FROM_MORNING - 1


class Untaught:
    """The engine with no model. Each incident is shown once, and rules are applied to it afterwards."""

    def __init__(self) -> None:
        self.engine, self.rules, self._seen = Engine(ZEEK), [], set()

    def read(self, steps) -> list[Incident]:
        latest = {}
        for events, batch in steps:
            self.engine.observe_events(events, 0)
            self.engine.process(batch, 0)
            latest |= {update.incident.id: update.incident for update in self.engine.updates()}
        new = [each for each in latest.values() if is_shown(each) and each.id not in self._seen]
        self._seen |= {each.id for each in new}
        return new

    def uncovered(self, incidents: list[Incident]) -> list[Incident]:
        rulebook = Rulebook(self.rules)
        return [each for each in incidents if is_shown(rulebook.apply(each, self.engine.findings_of(each)))]

    def dismiss(self, incident: Incident) -> None:
        self.rules.append(dismissal(incident.id, "channel", incident, self.engine.findings_of(incident)))


def plant(site: Site, cast: Cast, day: int) -> None:
    """From the fifth day, an intruder copies a habit each day. On the last days each habit also gets an impostor."""
    site.browse(day)
    for habit in cast.habits:
        for _ in range(site.random.poisson(RETURNS_A_DAY)):
            site.run(habit, day, is_attack=False)
    if day:
        site.run(cast.intrusions[day % len(cast.intrusions)], day, is_attack=True)
    if day >= FROM_MORNING - 1:
        beacons = [each for each in cast.habits if each.jitter < 0.5]
        site.run(beacons[day % len(beacons)].mimic(), day, is_attack=True)
    if day >= MORNINGS - len(cast.habits):
        site.run(cast.habits[day % len(cast.habits)].impostor(), day, is_attack=True)


def one_site(cast: Cast, seed: int, *, with_peers: bool) -> tuple[dict[str, Tally], Counter]:
    site, untaught, mistakes = Site(seed), Untaught(), np.random.default_rng(seed)
    tallies, counts, bags = defaultdict(Tally), Counter(), {}

    def seems_attack(incident: Incident) -> bool:
        return site.is_attack(incident) != (mistakes.random() < 1 / WRONG_ONE_IN)

    with watching(RANKING_ONLY if with_peers else ZEEK) as watch:
        for day in range(MORNINGS):
            plant(site, cast, day)
            steps = site.day(day, STEPS)
            raised, new, examples = watch.read(steps), untaught.read(steps), watch.state.decisions.examples()
            left, waiting = untaught.uncovered(new), watch.undecided()
            shown = {PRIOR: new, RULES: left, RANKING: waiting}
            if with_peers:
                flows = Batch.concatenate([batch for _, batch in steps]).flows
                bags |= {each.id: bag for each in (*new, *waiting) if len(bag := bag_of(flows, each))}
                shown |= {name: peer(examples, left) for name, peer in PEERS.items()}
                shown["`MeasureSVC`"] = measures(examples, left, bags)
                shown["The ranking, then `MeasureSVC`"] = measures(examples, waiting, bags)
            for name, incidents in shown.items():
                tallies[name].add(site, day, incidents)
            if day >= FROM_MORNING - 1:
                counts["raised in the day, and lowered by the morning"] += sum(
                    watch.review.incident(id_).lowered for id_ in raised
                )
                counts["harmless, and shown with an attack's name"] += sum(
                    each.class_ != UNKNOWN and not site.is_attack(each) for each in waiting
                )
            for incident in waiting:
                is_attack, titles = seems_attack(incident), sorted(e.title for e in site.episodes_of(incident))
                watch.decide(
                    [incident], (titles[0] if site.is_attack(incident) else "suspect") if is_attack else NORMAL
                )
                counts["decided"] += 1
                counts["decided wrongly"] += is_attack != site.is_attack(incident)
            for incident in left:
                if not seems_attack(incident):
                    untaught.dismiss(incident)
            watch.learn()
    return tallies, counts


def fortnight(cast: Cast, *, with_peers: bool) -> None:
    """The peers have no connection SVMs, so beside them the ranking has none either."""
    for seed in cast.seeds:
        report(seed, *one_site(cast, seed, with_peers=with_peers))


def report(seed: int, tallies: dict[str, Tally], counts: Counter) -> None:
    rows, alone, raised = [], sum(tallies[RULES].harmless[FROM_MORNING - 1 :]), tallies[PRIOR].found
    for name, tally in tallies.items():
        later, lost = sum(tally.harmless[FROM_MORNING - 1 :]), sorted(each.title for each in raised - tally.found)
        mornings = " ".join(map(str, tally.harmless))
        rows.append([name, mornings, later, f"{1 - later / alone:.0%}", dict(Counter(lost)), len(tally.found - raised)])
    header = [
        "",
        "Harmless incidents",
        "From the fifth morning",
        "Fewer",
        f"Intrusions lost, of {len(raised)}",
        "Gained",
    ]
    table(f"Site {seed}", header, rows)
    habits = [[title, count, tallies[RANKING].habits[title]] for title, count in tallies[RULES].habits.items()]
    table("From the fifth morning", ["Habit", RULES, RANKING], habits)
    print("Incidents:", *(f"{count} {what};" for what, count in counts.items()))
    print("The prior raised:", dict(Counter(each.title for each in raised)), "\n")
