"""The undecided incidents whose decisions would settle the most others: a greedy cover by the ranking's kernel."""

from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np

from hullwatch.incidents.incident import MEDIUM, Incident
from hullwatch.incidents.learned import snapshot_of
from hullwatch.model.ranking import MIN_SIMILARITY, kernel, key_of
from hullwatch.store.incidents.incident_store import IncidentFilter, IncidentStore

MAX_COMPARED, MAX_QUESTIONS = 1000, 10


class Question(NamedTuple):
    incident: Incident
    like: list[str]
    """The ids of the others that a decision on it is about, without those of earlier questions."""
    shared: str
    """What it has in common with most of them."""


def questions(store: IncidentStore) -> list[Question]:
    """Among the worst `MAX_COMPARED`. Of equals, the worst incident comes first."""
    waiting = store.find(IncidentFilter(severity=MEDIUM, decision="undecided"), MAX_COMPARED)
    snapshots = {row: snapshot for row, each in enumerate(waiting) if (snapshot := snapshot_of(each))}
    groups = defaultdict[tuple[str, str], list[int]](list)
    for row, snapshot in snapshots.items():
        for shared in snapshot.shares:
            groups[key_of(snapshot, shared), snapshot.role].append(row)
    alike = np.zeros((len(waiting), len(waiting)), bool)
    for rows in (rows for rows in groups.values() if len(rows) > 1):
        group = [snapshots[row] for row in rows]
        alike[np.ix_(rows, rows)] |= kernel(group, group) >= MIN_SIMILARITY
    np.fill_diagonal(alike, False)
    found = list[Question]()
    while len(found) < MAX_QUESTIONS and alike.any():
        incident = waiting[best := int(alike.sum(axis=1).argmax())]
        others = np.flatnonzero(alike[best]).tolist()
        common = Counter(shared for row in others for shared in waiting[row].shares if shared in incident.shares)
        found.append(Question(incident, [waiting[row].id for row in others], common.most_common(1)[0][0]))
        alike[:, [best, *others]] = alike[[best, *others]] = False
    return found
