"""Where a stream of connections and other logs is cut into batches changes no feature, verdict, incident or case."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from hullwatch.config.pipeline import NORMAL, UNKNOWN
from hullwatch.data.batch import Batch
from hullwatch.data.categorical import Categorical
from hullwatch.data.events import Events, EventTable, Handshakes, Lookups, Requests
from hullwatch.data.scored_batch import ScoredBatch
from hullwatch.data.threat_lists import Indicator, ThreatLists
from hullwatch.data.verdicts import Verdicts
from hullwatch.engine import Engine
from tests.detectors.test_other_logs import HARMLESS, INTRUSIONS, RESOLVER
from tests.logs import records
from tests.planting import HOUR, MIDNIGHT, ZEEK, beacon, browsing, connections

PROXY, PUBLIC_HOST = "10.9.0.80", "192.0.2.200"


def logged(kind, batch, delay, **columns):
    """A record of another log for each of these connections."""
    flows = batch.flows
    ends = flows.source_ip.tolist(), flows.destination_ip.tolist(), flows.destination_port
    return records(kind, flows.start - MIDNIGHT + delay, *ends, link=batch.ids.tolist(), **columns)


def generated(random):
    web = browsing(12, 1500, length=8 * HOUR, sites=40, seed=random.integers(100))
    names = [f"www.site{address.rpartition('.')[2]}.example" for address in web.flows.destination_ip.tolist()]
    web = web.with_flows(domain=Categorical.of(names).where(random.random(len(web)) < 0.7))
    polls = beacon("10.1.0.3", "203.0.113.3", 90, 0.2, length=8 * HOUR, name="poll", port=80, seconds=65)
    proxied = beacon("10.1.0.4", PROXY, 40, 0.3, length=6 * HOUR, name="via", port=3128, domain="c2.example")
    marked = beacon(PUBLIC_HOST, "203.0.113.5", 50, 0.3, length=6 * HOUR, name="marked", source_local=1, seconds=20)
    odd = connections("odd", random.uniform(0, 8 * HOUR, 40), "10.1.0.5", [f"203.0.113.{100 + n}" for n in range(40)])
    return [
        *(web, polls, proxied, marked, odd),
        logged(Handshakes, web, 0.1, server_name=names, ja3=random.choice(list("abc"), len(web))),
        logged(Handshakes, marked, 0.1, self_signed=1),
        logged(Handshakes, odd, 0.1, self_signed=random.integers(0, 2, len(odd))),
        *(logged(Requests, polls, delay, host="203.0.113.3", method="GET", user_agent="x") for delay in (0, 30, 60)),
        logged(Requests, proxied.take(slice(50, None)), 0, host="c2.example", method="CONNECT", proxied=1),
        records(Lookups, web.flows.start - MIDNIGHT, web.flows.source_ip.tolist(), RESOLVER, 53, query=names),
        *(part for _, parts in INTRUSIONS.values() for part in parts),
        *(part for name, parts in HARMLESS.items() for part in parts if name != "domain controllers replicate"),
    ]


def arriving(parts, random):
    """The connections and the events at two sites, with each event's `number` as its place among them all."""
    batch = Batch.concatenate([each for each in parts if isinstance(each, Batch)])
    tables = list(filter(None, Events.of([each for each in parts if isinstance(each, EventTable)]).tables().values()))
    written = np.concatenate([batch.flows.end, *(table.time for table in tables)])
    places = (written + random.exponential(20, len(written))).argsort().argsort()
    own, *others = np.split(places, np.cumsum([len(batch), *map(len, tables)])[:-1])
    batch, own = batch.take(own.argsort()), np.sort(own)

    def site(sources):
        return Categorical.of(np.where(sources.within("10.1.0.8/30"), "east", "west"))

    tables = [
        replace(table, site=site(table.source_ip), after=1.0 * own.searchsorted(at), number=1.0 * at)
        for table, at in zip(tables, others, strict=True)
    ]
    return batch.with_flows(site=site(batch.flows.source_ip)), own, Events.of(tables)


def verdicts_on(batch):
    """In a model's place: it flags by a feature that the other logs take part in."""
    rare = batch.numbers[:, ZEEK.numbers.index("destination_rarity")] == 1
    classes = np.where(rare, np.where(batch.flows.destination_port == 443, UNKNOWN, "malware"), NORMAL)
    return replace(Verdicts.normal(batch.reported.shape), classes=classes.astype(object))


def outcome(batch, places, events, cuts, checkpoints):
    engine, parts, incidents = Engine(ZEEK), [], {}
    engine.lists = ThreatLists([("made-up.txt", [Indicator("www.site3.example")])])
    for first, end in pairwise(np.unique([0, *cuts, *checkpoints])):
        rows = slice(*places.searchsorted([first, end]))
        due = events.take(lambda table: (first <= table.number) & (table.number < end))  # noqa: B023
        if observed := engine.observe(batch.take(rows), 0, due.behind(-rows.start)):
            parts.append(engine.process(observed, 0, verdicts_on(observed)))
        if end in checkpoints:
            incidents |= {update.incident.id: update.incident for update in engine.updates()}
    return ScoredBatch.concatenate(parts), incidents


def facts(incidents):
    names = "kind", "connections", "start", "end", "raised", "risk", "message", "signs"
    return {id_: [getattr(incident, name) for name in names] for id_, incident in incidents.items()}


@pytest.mark.parametrize("seed", range(3))
def test_the_cuts_change_nothing(seed):
    random = np.random.default_rng(seed)
    batch, _, events = stream = arriving(generated(random), random)
    count = len(batch) + len(events)
    checkpoints, cuts = [count // 3, count], [*np.geomspace(1, count, 15, dtype=int), *random.integers(0, count, 30)]
    whole, expected = outcome(*stream, [], checkpoints)
    kinds = {each.kind for each in expected.values()}
    assert kinds >= {"beacon", "odd_channel", "tunnel", "lateral", "listed", "alert", "anomaly"}

    cut, found = outcome(*stream, cuts, checkpoints)
    np.testing.assert_allclose(cut.batch.numbers, whole.batch.numbers)
    assert cut.incidents.tolist() == whole.incidents.tolist()
    assert cut.risks.tolist() == whole.risks.tolist()
    assert found == expected
    # Cases form at checkpoints and never split, so only the incidents themselves are the same at any checkpoints.
    assert facts(outcome(*stream, [], [*cuts, count])[1]) == facts(expected)
