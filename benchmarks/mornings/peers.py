"""Other learners on the decisions that the ranking had. Each returns the incidents that it would leave on the list."""

import numpy as np
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.feature_extraction import DictVectorizer

from hullwatch import IncrementalSVM, MeasureSVC
from hullwatch.data.flows import Flows
from hullwatch.data.snapshot import Example, Snapshot
from hullwatch.incidents.incident import Incident
from hullwatch.incidents.learned import snapshot_of
from hullwatch.model.ranking import PERIOD_WIDTH, SIGN_WIDTH, SIZE_WIDTH

BAG_SIZE = 30
MIN_CONFIDENCE = 0.8
"""That an incident is harmless, before boosting lowers it."""


def features_of(snapshot: Snapshot) -> dict[str, float]:
    """All that the ranking sees, on its scales."""
    shapes = np.log1p([snapshot.period, snapshot.sent, snapshot.received]) / (PERIOD_WIDTH, SIZE_WIDTH, SIZE_WIDTH)
    signs = {name: weight / SIGN_WIDTH for name, weight in (snapshot.signs | {"evidence": snapshot.evidence}).items()}
    shares = dict.fromkeys((snapshot.source, *snapshot.shares), 1.0)
    return dict(zip(("period", "sent", "received"), shapes.tolist(), strict=True)) | signs | shares


def boosting(examples: list[Example], incidents: list[Incident]) -> list[Incident]:
    if len({each.is_attack for each in examples}) < 2 or not incidents:
        return incidents
    vectors = DictVectorizer(sparse=False)
    X = vectors.fit_transform([features_of(each.snapshot) for each in examples])
    trees = GradientBoostingClassifier(random_state=0).fit(X, [each.is_attack for each in examples])
    harmless = trees.predict_proba(vectors.transform([features_of(snapshot_of(each)) for each in incidents]))[:, 0]
    return [each for each, chance in zip(incidents, harmless, strict=True) if chance < MIN_CONFIDENCE]


def incremental(examples: list[Example], incidents: list[Incident]) -> list[Incident]:
    svm = IncrementalSVM(kernel="rbf", gamma=0.5)
    for example in examples:
        svm.learn_one(features_of(example.snapshot), example.is_attack)
    return [each for each in incidents if svm.predict_one(features_of(snapshot_of(each))) is not False]


def bag_of(flows: Flows, incident: Incident) -> np.ndarray:
    """The sizes of some of its connections, and the gaps before them."""
    own = flows.take(
        (flows.source_ip.text() == incident.source) & (flows.destination_ip.text() == incident.destination)
    )
    rows = np.log1p([own.source_bytes[1:], own.destination_bytes[1:], np.diff(np.sort(own.start))]).T
    return rows[:: max(1, len(rows) // BAG_SIZE)]


def measures(examples: list[Example], incidents: list[Incident], bags: dict[str, np.ndarray]) -> list[Incident]:
    """The mean decision over a bag is that of its embedding. An incident with no connections stays."""
    known = [(bags[each.snapshot.incident], each.is_attack) for each in examples if each.snapshot.incident in bags]
    if len({is_attack for _, is_attack in known}) < 2:
        return incidents
    X, sizes = np.vstack([bag for bag, _ in known]), np.array([len(bag) for bag, _ in known])
    y = np.repeat([is_attack for _, is_attack in known], sizes)
    svm = MeasureSVC(C=10, gamma=1.0, n_measures=16).fit(X, y, sample_weight=np.repeat(1 / sizes, sizes))
    return [each for each in incidents if each.id not in bags or svm.decision_function(bags[each.id]).mean() > 0]
