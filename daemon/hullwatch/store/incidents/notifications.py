"""Which incidents the webhook has announced, and at what severity."""

from hullwatch.incidents.incident import LEAST_RISK
from hullwatch.store.database import Database

SCHEMA = """
CREATE TABLE IF NOT EXISTS notified (incident TEXT PRIMARY KEY, severity INTEGER, failures INTEGER) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS webhook_fault (fault TEXT);
"""
SEVERITY = (
    "CASE " + " ".join(f"WHEN risk >= {risk} THEN {each}" for each, risk in reversed(LEAST_RISK.items())) + " END"
)


class NotificationStore:
    def __init__(self, db: Database) -> None:
        """`db` is the one that holds the incidents."""
        self._db = db
        db.executescript(SCHEMA)

    def next_owed(self, severity: int) -> tuple[str, int] | None:
        """The worst undecided incident that is worse than it was last announced, and that severity or zero.

        One that the receiver refused waits behind the others, so that it cannot block them.
        """
        query = f"""SELECT id, coalesce(severity, 0) FROM incident LEFT JOIN notified ON incident = id
            WHERE risk >= ? AND decision = '' AND dismissed_by = '' AND {SEVERITY} > coalesce(severity, 0)
            ORDER BY coalesce(failures, 0), risk DESC LIMIT 1"""
        found: tuple[str, int] | None = self._db.execute(query, (LEAST_RISK[severity],)).fetchone()
        return found

    def delivered(self, incident: str, severity: int) -> None:
        with self._db.transaction():
            self._db.execute("REPLACE INTO notified VALUES (?, ?, 0)", (incident, severity))
            self.clear_fault()

    def failed(self, incident: str, fault: str) -> None:
        with self._db.transaction():
            query = "INSERT INTO notified VALUES (?, 0, 1) ON CONFLICT DO UPDATE SET failures = failures + 1"
            self._db.execute(query, (incident,))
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
