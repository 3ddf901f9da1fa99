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
        return next(iter(self._whole([id_]) or self._whole([self.db.value(query, id_)])), None)

    def find(self, wanted: IncidentFilter, limit: int = -1, offset: int = 0) -> list[CaseStory]:
        """Whole cases, ranked by their worst incident that matches."""
        return self._whole(self._ids(wanted, limit, offset))

    def matching(self, wanted: IncidentFilter, limit: int | None = None) -> list[Incident]:
        """Only the incidents that match, case by case."""
        among = replace(wanted, cases=self._ids(wanted, limit, 0)) if limit else wanted
        return by_case(self.incidents.find(among))[:limit]

    def count(self, wanted: IncidentFilter) -> int:
        where, values = wanted.where()
        return int(self.db.value(f"SELECT count(DISTINCT case_id) FROM incident WHERE {where}", *values))

    def undecided(self) -> Counter[int]:
        """How many wait for a decision, by the severity of their worst undecided incident."""
        worst = f"SELECT max(risk) AS worst FROM incident WHERE {WAITING} GROUP BY case_id"
        counts = Counter[int]()
        for risk, count in self.db.execute(f"SELECT worst, count(*) FROM ({worst}) GROUP BY worst"):
            counts[severity_of(risk)] += count
        return counts

    def _ids(self, wanted: IncidentFilter, limit: int, offset: int) -> list[str]:
        where, values = wanted.where()
        query = f"SELECT case_id FROM incident WHERE {where} GROUP BY case_id ORDER BY max(risk) DESC, id"
        return self.db.values(f"{query} LIMIT ? OFFSET ?", *values, limit, offset)

    def _whole(self, ids: Sequence[str]) -> list[CaseStory]:
        found = {case.id: case for case in stories(self.incidents.find(IncidentFilter(cases=ids)))} if ids else {}
        return [found[id_] for id_ in ids if id_ in found]
