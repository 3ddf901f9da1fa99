"""The ways in which a candidate can be worse than the current model. A check yields results, and `CHECKS` lists it."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from hullwatch.config.pipeline import NORMAL
from hullwatch.data.arrays import Bools
from hullwatch.data.batch import Batch
from hullwatch.data.examples import Examples
from hullwatch.data.label import SEVERAL
from hullwatch.data.snapshot import Snapshot
from hullwatch.incidents.learned import SOURCES
from hullwatch.learning.attribution import coherent, unexplained
from hullwatch.learning.baseline import BaselineSample
from hullwatch.learning.fitting.dataset import CLASS_RESERVE, held_out, numbered
from hullwatch.learning.sampling import among, id_hashes, ranks
from hullwatch.model.geometry import ALIKE, NEAR, REACH, SAME, distances, evenly, nearest, spread_out
from hullwatch.model.model import Model
from hullwatch.model.ranking import Ranking

SAMPLE = 2000
"""The most labels of a class, or unlabelled connections, that a check uses."""
FALSE_ALARMS, RECALL = 0.02, 0.05
"""What a candidate may give up beyond noise, since honest labels too can contradict old ones."""
NOISE = 2.5
"""Standard deviations of McNemar's statistic. There are many checks, and a refusal quarantines labels."""
CONFIDENT = 2 / 3
"""Less confident verdicts do not count: where labels disagree, an honest batch may flip many equal rows at once."""
SMALL_COUNT = 8
"""Added to an allowance, since a few rows may change by chance."""
ORDINARY, NEW_TRAFFIC = 0.01, 0.05
"""The share of ordinary traffic that may become alerts; and of later traffic, if the baseline is spared."""
SAMPLING_NOISE = 1.645
"""Standard deviations by which a sample must exceed that share, if the labels are about one thing: a test at 5%."""
LARGE = 0.2
"""The share of new labels that may contradict, of a named attack that may fall silent, or of unrelated new alerts."""
FEED_ERRORS = 0.25
"""The share of an attack that a batch may call normal, and still be a noisy feed and no dismissal."""
SPREAD = 0.75
"""The quantile of the distances between an attack's labels that says how much the attack varies."""


@dataclass(frozen=True)
class CheckResult:
    """One figure of a check, with a name of its own. With no rows it is left out."""

    name: str
    count: int
    allowed: int
    rows: int
    what: str
    """Ends the sentence "count of rows ...", for an analyst."""
    examples: list[str] = field(default_factory=list)
    opposed: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Trial:
    current: Model
    candidate: Model
    examples: Examples
    """All that the candidate learned, in its order."""
    baseline: BaselineSample
    """Empty if the models have none."""
    recent: Batch
    batches: Mapping[str, str] = field(default_factory=dict)
    """The batch of each new label, by its connection's id."""

    @cached_property
    def new(self) -> Examples:
        rows = np.flatnonzero(self.examples.new)
        return self.examples.take(rows[evenly(len(rows), SAMPLE)])

    @cached_property
    def earlier(self) -> Examples:
        return self.latest(~self.examples.new)

    def latest(self, chosen: Bools) -> Examples:
        rows = np.flatnonzero(chosen)[::-1]
        return self.examples.take(rows[ranks(numbered(self.examples)[1][rows]) < SAMPLE])


def lost_labels(trial: Trial) -> Iterator[CheckResult]:
    """The fall in each class's recall. For normal traffic that is the rise in false alarms."""
    examples, codes = trial.examples, numbered(trial.examples)[1]
    held = held_out(id_hashes(examples.batch.ids), codes, examples.live)
    # Few live labels and no rare ones are held out. Both models have learned these, so the comparison is fair.
    learned = ~examples.new & ~held & (examples.live | (ranks(codes) < CLASS_RESERVE))
    groups = {"held-out": held & ~examples.live, "recent held-out": held & examples.live, "earlier": learned}
    origins = {"held-out": "in files, and kept out of training,", "recent held-out": "and kept out of training"}
    for group, chosen in groups.items():
        labels = trial.latest(chosen)
        old, new = trial.current.classify(labels.batch), trial.candidate.classify(labels.batch)
        before, after = old.closest_classes == labels.classes, new.closest_classes == labels.classes
        losses, wins = before & ~after & (old.confidence > CONFIDENT), after & ~before & (new.confidence > CONFIDENT)
        for name in sorted(set(labels.classes)):
            own = labels.classes == name
            rows, lost, won = (int(flags.sum()) for flags in (own, own & losses, own & wins))
            allowed = int((FALSE_ALARMS if name == NORMAL else RECALL) * rows + NOISE * (lost + won) ** 0.5)
            what = f"connections labelled {name} {origins.get(group, 'before')} would now get another verdict"
            kinds = _kinds(labels.batch.take(own & losses))
            yield CheckResult(f"{group} {name}", lost - won, allowed, rows, what, kinds)


def contradictions(trial: Trial) -> Iterator[CheckResult]:
    """New labels that swap attack and normal against an earlier look-alike, where the candidate cannot serve both."""
    new, earlier, candidate = trial.new, trial.earlier, trial.candidate
    disputed = new.take(trial.current.classify(new.batch).alerts != new.is_attack)
    if len(disputed) and len(earlier):
        which, gaps = nearest(candidate.encoder(disputed.batch), candidate.encoder(earlier.batch))
        disputed, opposed = disputed.take(gaps < ALIKE), earlier.take(which[gaps < ALIKE])
        alike = candidate.classify(disputed.batch).alerts == candidate.classify(opposed.batch).alerts
        swapped = disputed.batch.take((disputed.is_attack != opposed.is_attack) & alike)
        what = "new labels say the opposite of earlier labels on traffic that looks the same"
        yield CheckResult("contradictions", len(swapped), _allowance(LARGE, len(new)), len(new), what, _kinds(swapped))


def overturned_attacks(trial: Trial) -> Iterator[CheckResult]:
    """An SVM can fit an attack's few labels and still lose the attack around them, so its other alerts count apart."""
    current, new = trial.current, trial.new
    said, recent_said = current.classify(new.batch), current.classify(trial.recent)
    unlabelled = ~among(trial.recent.ids, trial.examples.batch.ids)
    # Where earlier labels disagree already, one more batch may change the majority.
    contested = current.encoder(trial.earlier.batch.take(~trial.earlier.is_attack & trial.earlier.live))
    for name in current.attacks.named_by_analysts():
        labels = trial.examples.batch.take(~trial.examples.new & (trial.examples.classes == name))
        labels = labels.take(evenly(len(labels), SAMPLE))
        disputes = said.alerts & (said.closest_classes == name) & ~new.is_attack
        disputes[disputes] = nearest(current.encoder(new.batch.take(disputes)), contested)[1] > SAME
        dismissals = ~new.is_attack & ~_in_noisy_feed(trial, new.classes == name, disputes)
        if not (len(labels) and dismissals.any()):
            continue
        dismissed = new.batch.take(disputes & dismissals)
        look_alikes = _more_of(current, labels, dismissed)
        opposed = nearest(current.encoder(labels), current.encoder(dismissed))[1] < NEAR
        sides = [f"Now called normal: {kind}" for kind in _kinds(dismissed)]
        sides += [
            f"Earlier called {name}: {kind}" for kind in _kinds(labels.take(opposed) if opposed.any() else labels)
        ]
        ids, count = labels.ids[opposed].tolist(), int(dismissals.sum())
        what = f"new normal labels are on traffic that looks the same as the attack named {name}"
        yield CheckResult(f"disputed {name}", len(look_alikes), min(count // 2, SMALL_COUNT), count, what, sides, ids)
        alerts = trial.recent.take(recent_said.alerts & (recent_said.closest_classes == name) & unlabelled)
        for check, rows, what, chance in (
            ("silenced", labels, f"connections labelled {name}", 0),
            (
                "silenced recent",
                _more_of(current, labels, alerts),
                f"recent alerts on the attack named {name}",
                SEVERAL,
            ),
        ):
            before = current.classify(rows)
            is_sure = before.alerts & ((before.confidence > CONFIDENT) | before.novel)
            silenced, allowed = is_sure & ~trial.candidate.classify(rows).alerts, max(int(LARGE * len(rows)), chance)
            what += " would fall silent"
            yield CheckResult(f"{check} {name}", int(silenced.sum()), allowed, len(rows), what, sides, ids)


def ordinary_alerts(trial: Trial) -> Iterator[CheckResult]:
    """New alerts on traffic that is not more of the labelled attack. That attack may well be most of the baseline."""
    encoder, share = trial.candidate.encoder, ORDINARY
    is_one_thing = bool(len(trial.baseline.anchor) and coherent(encoder, trial.new).all())
    samples = {"baseline": trial.baseline.established, "later": trial.baseline.rolling, "recent": trial.recent}
    times = {"baseline": "from the first baseline", "later": "from its refreshes", "recent": "in recent traffic"}
    for name, sample in samples.items() if len(trial.baseline.anchor) else ():
        unflagged = sample.take(~trial.current.classify(sample).alerts)
        unflagged = unflagged.take(unexplained(encoder, unflagged, encoder(unflagged), trial.examples))
        raised = unflagged.take(trial.candidate.classify(unflagged).alerts)
        allowed = _ordinary_allowance(share * len(unflagged), SAMPLING_NOISE * is_one_thing)
        what = f"ordinary connections {times[name]} would become alerts"
        yield CheckResult(f"{name} alerts", len(raised), allowed, len(unflagged), what, _kinds(raised))
        spares_baseline = name == "baseline" and len(raised) <= _ordinary_allowance(share * len(unflagged), 0) / 2
        if spares_baseline and len(trial.new) >= SEVERAL and is_one_thing:
            share = NEW_TRAFFIC


def unrelated_alerts(trial: Trial) -> Iterator[CheckResult]:
    """An attack is like its labels, and of few kinds. This needs no addresses and no baseline."""
    unflagged, encoder = trial.recent.take(~trial.current.classify(trial.recent).alerts), trial.candidate.encoder
    raised = trial.candidate.classify(unflagged).alerts
    X, labelled = encoder(unflagged), encoder(trial.new.batch.take(trial.new.is_attack))
    unlike = unflagged.take(np.flatnonzero(raised)[nearest(X[raised], labelled)[1] > REACH])
    what = "unlabelled connections would become alerts, though unlike any new label"
    yield CheckResult(
        "new alerts", len(unlike), _allowance(LARGE, len(unflagged)), len(unflagged), what, _kinds(unlike)
    )
    kinds = nearest(X, X[spread_out(X, np.full(len(X), np.inf), 200, REACH)])[0]
    shares = np.bincount(kinds, raised) / np.bincount(kinds).clip(1)
    what, allowed = "kinds of unlabelled traffic would become alerts", _allowance(0.5, len(shares))
    yield CheckResult("kinds alerted", round(shares.sum()), allowed, len(shares), what, _kinds(unflagged.take(raised)))


CHECKS = (lost_labels, contradictions, overturned_attacks, ordinary_alerts, unrelated_alerts)


def lowered_confirmations(current: Ranking, candidate: Ranking, confirmed: Sequence[Snapshot]) -> CheckResult:
    """The check of a new ranking. `confirmed` comes from the decisions, and not from what the candidate holds."""

    def lowers(ranking: Ranking, snapshot: Snapshot) -> bool:
        lessons = ranking.judge(snapshot), ranking.judge_verdicts(snapshot, SOURCES)
        return any(lesson and lesson.shift < 0 for lesson in lessons)

    touched = candidate.changed_shares(current)
    at_risk = (each for each in confirmed if each.incident not in candidate.confirmed or touched & set(each.shares))
    lowered = [f"Incident {each.incident}" for each in at_risk if lowers(candidate, each) and not lowers(current, each)]
    what = "confirmed incidents would be lowered"
    return CheckResult("lowered confirmations", len(lowered), 0, len(confirmed), what, lowered[:3])


def _in_noisy_feed(trial: Trial, confirms: Bools, disputes: Bools) -> Bools:
    """Which new labels are in a batch that mostly confirms an attack. No batch can vouch for another.

    Batches of one or two labels count as one, since a program may send each label in a batch of its own.
    """
    names = [trial.batches.get(id_, "") for id_ in trial.new.batch.ids.tolist()]
    _, batches, sizes = np.unique(np.array(names, str), return_inverse=True, return_counts=True)
    batches = np.where(sizes[batches] < SEVERAL, len(sizes), batches)
    confirmed, disputed = np.bincount(batches, confirms), np.bincount(batches, disputes)
    return np.asarray((disputed < FEED_ERRORS * (confirmed + disputed))[batches])


def _more_of(model: Model, labels: Batch, alerts: Batch) -> Batch:
    """The alerts that are on a labelled channel, or as close to a label as the labels are to one another.

    A fixed distance would not do: the window counts of a flood or a scan go on rising after it was labelled.
    """
    points = model.encoder(labels)
    some = points[evenly(len(points), 200)]
    radius = np.clip(np.quantile(distances(some, some), SPREAD), ALIKE, REACH)
    channels = {channel for channel in _channels(labels) if channel[0]}
    on_channel = np.array([channel in channels for channel in _channels(alerts)], bool)
    return alerts.take(on_channel | (nearest(model.encoder(alerts), points)[1] < radius))


def _channels(batch: Batch) -> Iterator[tuple[str, str, float]]:
    flows = batch.flows
    ports = np.nan_to_num(flows.destination_port).tolist()
    return zip(flows.source_ip.tolist(), flows.destination_ip.tolist(), ports, strict=True)


def _allowance(share: float, rows: int) -> int:
    return SMALL_COUNT + int(share * rows)


def _ordinary_allowance(expected: float, deviations: float) -> int:
    """The count in a sample varies as Poisson's.

    >>> [_ordinary_allowance(ORDINARY * rows, SAMPLING_NOISE) for rows in (100, 600, 2500)]
    [4, 10, 33]
    """
    return max(int(expected + deviations * expected**0.5), SMALL_COUNT // 2)


def _kinds(batch: Batch) -> list[str]:
    """The commonest destinations among some connections, in words. A format without addresses has none."""
    flows = batch.flows.take(batch.flows.source_ip.known)
    ends = zip(flows.destination_ip.tolist(), flows.destination_port.tolist(), strict=True)
    targets = [f" to {ip}" * bool(ip) + ("" if np.isnan(port) else f" port {port:.0f}") for ip, port in ends]
    pairs, kinds = set(zip(targets, flows.source_ip.tolist(), strict=True)), []
    for target, count in Counter(targets).most_common(3):
        sources = [source for each, source in pairs if each == target]
        origin = sources[0] if len(sources) == 1 else f"{len(sources):,} hosts"
        kinds.append(f"{count:,} connection{'s' * (count != 1)} from {origin}{target}")
    return kinds
