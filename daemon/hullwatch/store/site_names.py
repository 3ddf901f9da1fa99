"""Which site each input belongs to. `Flows.site` states the rule."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from hullwatch.config.pipeline import Pipeline
from hullwatch.store.database import Database, StoredValue

DEFAULT_SITE = ""
NO_INPUT = ""
"""Stands in the table while the default site has profiles, and `run` has read no input yet."""


class SiteNames:
    """They are durable, since incident ids and rules rest on them."""

    def __init__(self, db: Database) -> None:
        self._db = db
        db.execute("CREATE TABLE IF NOT EXISTS site_names (input TEXT PRIMARY KEY, site TEXT NOT NULL)")
        self.renamed_default = StoredValue(db, "renamed default site", DEFAULT_SITE)
        """The name that an upgrade gave to the default site's profiles, incidents and rules."""

    def salts(self) -> dict[str, str]:
        """What stands for a site in its keys and ids, where that is not its name. No two sites share one."""
        renamed = self.renamed_default.get()
        return {renamed: DEFAULT_SITE, DEFAULT_SITE: renamed}

    def of_files(self) -> str:
        """For `hunt`: the folder's only site, or else the default one."""
        if not (sites := set(self._stored().values())):
            self.offer_default_site()
        return sites.pop() if len(sites) == 1 else DEFAULT_SITE

    def offer_default_site(self) -> None:
        """Let the first `run` go on with the default site, if it has one input and gives that no name."""
        self._db.execute("REPLACE INTO site_names VALUES (?, ?)", (NO_INPUT, self.renamed_default.get()))

    def of_topics(self, pipeline: Pipeline) -> dict[str, str]:
        """By stream. Joined sensors see the same connections, so they are one site."""
        if pipeline.records.joined:
            return dict.fromkeys(pipeline.streams, DEFAULT_SITE)
        sites = self._assign(_proposed(pipeline), _named(pipeline))
        return {stream: sites[topic] for stream, topic in pipeline.streams.items()}

    def expected(self, pipeline: Pipeline) -> set[str]:
        """The sites of the topics that the pipeline lists. It stores nothing."""
        sites = _proposed(pipeline) | self._stored() | _named(pipeline)
        return {sites[topic] for topic in pipeline.streams.values() if pipeline.sites and not pipeline.records.joined}

    def of_paths(self, paths: Sequence[Path], site: str = "") -> dict[str, str]:
        """By each path as it was given. `site` is the user's name for them all."""
        proposed = {str(path.absolute()): str(path) if len(paths) > 1 else DEFAULT_SITE for path in paths}
        sites = self._assign(proposed, dict.fromkeys(proposed, site) if site else {})
        return {str(path): sites[str(path.absolute())] for path in paths}

    def adopt(self, topic: str, site: str) -> None:
        """Take the name that another scorer has given to a topic's site."""
        self._db.execute("REPLACE INTO site_names VALUES (?, ?)", (topic, site))

    def _assign(self, proposed: Mapping[str, str], named: Mapping[str, str]) -> dict[str, str]:
        """By input. The user's name for it comes first, then the stored one, then the proposed one if that is free."""
        with self._db.transaction():
            stored = self._stored()
            if NO_INPUT in stored and len(proposed) == 1:
                stored = dict.fromkeys(proposed, stored[NO_INPUT])
            sites = {each: stored[each] for each in proposed if each in stored} | dict(named)
            for each in sorted(proposed.keys() - sites.keys()):
                sites[each] = each if proposed[each] in sites.values() else proposed[each]
            self._db.execute("DELETE FROM site_names WHERE input = ?", (NO_INPUT,))
            self._db.executemany("REPLACE INTO site_names VALUES (?, ?)", sites.items())
        return sites

    def _stored(self) -> dict[str, str]:
        return dict(self._db.execute("SELECT input, site FROM site_names").fetchall())


def _proposed(pipeline: Pipeline) -> dict[str, str]:
    own = f"hullwatch.{pipeline.name}.records"
    return {topic: DEFAULT_SITE if topic == own else name for name, topic in pipeline.streams.items()}


def _named(pipeline: Pipeline) -> dict[str, str]:
    return {pipeline.streams[name]: name for name, topic in pipeline.sites.items() if name != topic[:100]}
