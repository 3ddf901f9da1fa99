"""Which incidents the webhook has told of, and how severe their case was then."""

from collections.abc import Iterable, Sequence

from hullwatch.config.pipeline import NORMAL
from hullwatch.incidents.incident import LEAST_RISK, MEDIUM
from hullwatch.store.database import AMONG, Database, among

SCHEMA = """
CREATE TABLE IF NOT EXISTS notified (incident TEXT PRIMARY KEY, severity INTEGER, failures INTEGER) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS webhook_fault (fault TEXT);
-- An incident that a merge brings is new to its case.
CREATE TRIGGER IF NOT EXISTS untold_after_merge AFTER UPDATE OF case_id ON incident
WHEN old.case_id NOT IN (new.case_id, old.id) BEGIN DELETE FROM notified WHERE incident = old.id; END;
"""
SEVERITY = (
    "CASE " + " ".join(f"WHEN risk >= {risk} THEN {each}" for each, risk in reversed(LEAST_RISK.items())) + " END"
)


class NotificationStore:
    def __init__(self, db: Database) -> None:
        """`db` is the one that holds the incidents."""
        self._db = db
        db.executescript(SCHEMA)

    def next_changed(self, severity: int) -> str | None:
        """The worst case of that severity or more with an undecided incident that is new, or worse than was told.

        One that the receiver refused waits behind the others, so that it cannot block them.
        """
        query = f"""SELECT case_id FROM incident LEFT JOIN notified ON incident = id
            WHERE risk >= ? AND decision != ? AND dismissed_by = '' GROUP BY case_id
            HAVING max(risk) >= ? AND max(decision = '' AND {SEVERITY} > coalesce(severity, 0))
            ORDER BY max(coalesce(failures, 0) * (decision = '')), max(risk) DESC, min(id) LIMIT 1"""
        case: str | None = self._db.value(query, LEAST_RISK[MEDIUM], NORMAL, LEAST_RISK[severity])
        return case

    def told(self, incidents: Sequence[str]) -> dict[str, int]:
        query = f"SELECT incident, severity FROM notified WHERE incident {AMONG} AND severity"
        return dict(self._db.execute(query, (among(incidents),)).fetchall())

    def mark_told(self, incidents: Iterable[str], severity: int) -> None:
        with self._db.transaction():
            self._db.executemany("REPLACE INTO notified VALUES (?, ?, 0)", ((id_, severity) for id_ in incidents))

    def failed(self, incidents: Iterable[str], fault: str) -> None:
        with self._db.transaction():
            query = "INSERT INTO notified VALUES (?, 0, 1) ON CONFLICT DO UPDATE SET failures = failures + 1"
            self._db.executemany(query, ((id_,) for id_ in incidents))
            self._db.execute("REPLACE INTO webhook_fault (rowid, fault) VALUES (1, ?)", (fault,))

    def forget(self, incident: str) -> None:
        """It will be announced again."""
        self._db.execute("DELETE FROM notified WHERE incident = ?", (incident,))

    def fault(self) -> str | None:
        """Why the last attempt failed, if it did."""
        fault: str | None = self._db.value("SELECT fault FROM webhook_fault")
        return fault

    def clear_fault(self) -> None:
        self._db.execute("DELETE FROM webhook_fault")

    def forget_evicted(self) -> None:
        self._db.execute("DELETE FROM notified WHERE incident NOT IN (SELECT id FROM incident)")
