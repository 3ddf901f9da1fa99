"""The stored incidents, case by case. A case matches a filter if one of its incidents does."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from hullwatch.incidents.case_story import CaseStory, stories
from hullwatch.incidents.incident import Incident, by_case, severity_of
from hullwatch.store.database import Database
from hullwatch.store.incidents.incident_store import WAITING, IncidentFilter, IncidentStore


@dataclass(frozen=True)
class CaseStore:
    db: Database
    incidents: IncidentStore

    def get(self, id_: str) -> CaseStory | None:
        """The id may be that of a case that has since been merged into another."""
        query = "SELECT incident.case_id FROM former_case JOIN incident ON id = incident WHERE former_case.case_id = ?"
        return next(iter(self.whole([id_]) or self.whole([self.db.value(query, id_)])), None)

    def ranked(self, wanted: IncidentFilter) -> list[str]:
        """The ids, by the risk of each case's worst incident that matches."""
        where, values = wanted.where()
        query = f"SELECT case_id FROM incident WHERE {where} GROUP BY case_id ORDER BY max(risk) DESC, id"
        return self.db.values(query, *values)

    def whole(self, ids: Sequence[str]) -> list[CaseStory]:
        found = {case.id: case for case in stories(self.incidents.find(IncidentFilter(cases=ids)))} if ids else {}
        return [found[id_] for id_ in ids if id_ in found]

    def matching(self, wanted: IncidentFilter, limit: int | None = None) -> list[Incident]:
        """Only the incidents that match, case by case."""
        among = replace(wanted, cases=self.ranked(wanted)[:limit]) if limit else wanted
        return by_case(self.incidents.find(among))[:limit]

    def undecided(self) -> Counter[int]:
        """How many wait for a decision, by the severity of their worst undecided incident."""
        worst = f"SELECT max(risk) AS worst FROM incident WHERE {WAITING} GROUP BY case_id"
        counts = Counter[int]()
        for risk, count in self.db.execute(f"SELECT worst, count(*) FROM ({worst}) GROUP BY worst"):
            counts[severity_of(risk)] += count
        return counts
