import shutil
from contextlib import closing

import numpy as np
import pytest
from kafka import TopicPartition

from hullwatch.data.categorical import Categorical
from hullwatch.data.threat_lists import ThreatLists
from hullwatch.service.forwarding import Forwarder, receive_incident
from hullwatch.service.lookback import contacts
from hullwatch.service.scoring.refresh_barrier import RefreshBarrier
from hullwatch.store.incidents.incident_store import IncidentFilter
from hullwatch.transport.kafka.cluster import Topic
from hullwatch.transport.kafka.producer import KafkaSink, Producer
from hullwatch.transport.kafka.topics import topics_for
from tests import planting
from tests.arrivals import attacked_day
from tests.histories import ids_in_files
from tests.holders import MovingSite
from tests.rig import until

COUNT = 12
EAGER = {"cleanup.policy": "compact", "segment.ms": "200", "min.cleanable.dirty.ratio": "0.01"}


@pytest.fixture(scope="module")
def day():
    whole = attacked_day()
    whole = whole.take(slice(len(whole) // 2))
    return [whole.take(rows) for rows in np.array_split(np.arange(len(whole)), COUNT)]


@pytest.fixture
def site(tmp_path, broker, request):
    with MovingSite(tmp_path, broker, getattr(request, "param", None)) as moving:
        yield moving


def incidents(holder):
    return holder.state.incidents.find(IncidentFilter())


def memory(holder):
    (site,) = holder.engine.sites.values()
    return {
        (name, part): records[: len(table) + 1].tobytes()
        for name, table in site.memory.tables.items()
        for part, records in table.parts.items()
        if len(table)
    }


def ids_of(batches):
    return sorted(id_ for batch in batches for id_ in batch.ids.tolist())


def live_bytes(broker, site):
    """What compaction leaves."""
    return sum(map(len, filter(None, {each.key: each.value for each in broker.messages(site.topic)}.values())))


def test_a_site_that_goes_round_empty_and_stale_disks_ends_as_in_one_pass(site, day, broker):
    calm = site.holder("calm")
    for batch in day:
        calm.checkpoint(batch)
    holders = {name: site.holder(name) for name in "abc"}
    for end, name in zip(range(2, COUNT + 1, 2), "abacba", strict=True):
        holder = holders[name].take()
        assert holder.offset() == end - 2
        holder.score(day, end - 1).archiver.step()
        holder.score(day, end)  # This one stays in its spool.
        if end < COUNT:
            holder.checkpoint(day[end])  # And this one is never sent.
    assert len(incidents(calm)) > 5
    assert incidents(holder) == incidents(calm)
    assert memory(holder) == memory(calm)
    holder.archiver.step()
    for former in (holders["b"], holders["c"]):  # Each writes its last rows before it learns of the move.
        former.archiver.step()
        former.copy.give_up()
        former.archiver.step()
    assert ids_in_files(site.folder / "history") == ids_of(day)
    assert max(len(each.value or b"") for each in broker.messages(site.topic)) < 600_000
    beacon = ["address:203.0.113.9"]
    assert len(contacts(holder.state.history, ThreatLists(), beacon)) == sum("beacon" in id_ for id_ in ids_of(day))
    assert not contacts(holders["b"].state.history, ThreatLists(), beacon)


def test_only_changes_are_sent_and_what_stays_in_the_topic_is_bounded(site, broker):
    web, holder = planting.browsing(50, 10_000), site.holder("a").take()
    holder.score([web])
    whole, before = live_bytes(broker, site), holder.client.end_offset(site.topic)
    holder.archiver.step()
    holder.take().score([web, planting.connections("one", [planting.DAY], "10.1.0.7", "203.0.113.9")])
    assert sum(len(each.value or b"") for each in broker.messages(site.topic)[before:]) < whole / 20
    before = holder.client.end_offset(site.topic)
    holder.copy.send()
    assert holder.client.end_offset(site.topic) == before
    for number in range(8):
        holder.checkpoint(web.with_flows(start=web.flows.start + number, end=web.flows.end + number))
        holder.copy.send()
        holder.archiver.step()
    holder.copy.send()
    on_disk = holder.state.recent_db.value("SELECT sum(length(data)) FROM profile_log")
    assert live_bytes(broker, site) < 1.1 * on_disk < sum(len(m.value or b"") for m in broker.messages(site.topic)) / 2


@pytest.mark.parametrize("site", [Topic(configs=EAGER)], indirect=True)
def test_half_a_checkpoint_and_a_zombies_checkpoints_are_not_taken_also_after_compaction(site, day, broker):
    zombie = site.holder("zombie").take().score(day, 3)
    owner = site.holder("owner").take().score(day, 4)
    zombie.score(day, 6)
    assert zombie.copy.is_overtaken
    zombie.archiver.step()
    owner.score(day, 5).checkpoint(day[5])
    assert not owner.copy.is_overtaken
    owner.client.send_head = lambda *_: owner.client.acknowledged() / 0  # It dies with all pieces delivered.
    with pytest.raises(ZeroDivisionError):
        owner.copy.send()

    def is_compacted():
        broker.send(site.topic, [("not ours", b"x")])  # Only a closed segment is compacted.
        return broker.messages(site.topic)[0].offset > 0

    until(is_compacted)
    heir, calm = site.holder("heir").take(), site.holder("calm")
    assert heir.offset() == 5
    heir.score(day, 7).archiver.step()
    for batch in day[:7]:
        calm.checkpoint(batch)
    assert incidents(heir) == incidents(calm)
    assert ids_in_files(site.folder / "history") == ids_of(day[:7])


def test_the_trainer_keeps_the_new_scorers_incident_and_corrects_the_zombies_document(site, day, broker):
    topics = topics_for(site.pipeline, ["connections", "incidents"])
    site.cluster.ensure(topics)
    zombie, trainer = site.holder("zombie").take().score(day, 2), site.holder("trainer")
    owner = site.holder("owner").take().score(day, 4)
    zombie.checkpoint(day[2])
    with closing(Producer(site.cluster)) as producer:
        for holder in (owner, zombie):
            Forwarder(site.pipeline, producer, holder.state, samples=False).incidents(holder.updates)
        producer.finish()
        for message in broker.messages(site.pipeline.topic("connections")):
            receive_incident(site.pipeline, message.value, trainer.state, KafkaSink(producer, site.pipeline))
        producer.finish()
    listed = {each.id: each for each in incidents(trainer)}
    assert listed == {each.incident.id: each.incident for each in owner.updates}
    (beacon,) = (each for each in listed.values() if each.destination == "203.0.113.9")
    published = {each["event"]["id"]: each["message"] for each in broker.read(site.pipeline.topic("incidents"))}
    assert published[beacon.id] == beacon.message != zombie.state.incidents.get(beacon.id).message
    trainer.stored.load(trainer.engine)
    assert not trainer.engine.sites


def test_held_connections_and_the_sites_name_move_too(site, day):
    old = site.holder("old")
    old.state.sites.adopt(site.input, "hq")
    old.state.sites.renamed_default.set("hq")
    own, other = (day[0].take(slice(count)) for count in (30, 5))
    barrier = RefreshBarrier(None, old.state.recent_db)
    barrier.add([own.with_flows(site=Categorical.full(30, "hq")), other.with_flows(site=Categorical.full(5, "west"))])
    barrier.save()
    old.take().copy.send()
    new = site.holder("new").take()
    assert list(new.state.sites.of_topics(site.pipeline).values()) == ["hq"]
    assert new.engine.salts == old.engine.salts
    old.copy.give_up()
    assert [len(RefreshBarrier(None, each.state.recent_db)) for each in (new, old)] == [30, 5]


def test_an_engine_that_was_loaded_before_a_move_stores_nothing(site, day):
    stale = site.holder("stale").take().score(day, 1)
    owner = site.holder("owner").take().score(day, 3)
    stale.copy.take(site.topic_id, is_behind=False)
    stale.engine.process(day[1], 0.0)
    stale.stored.save(stale.engine, stale.engine.updates())
    assert incidents(stale) == incidents(owner)


def test_a_restored_backup_goes_on_from_the_topic(site, day):
    holder = site.holder("a").take().score(day, 1)
    holder.state.recent_db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    shutil.copytree(site.folder / "a", site.folder / "backup")
    holder.score(day, 3)
    assert incidents(site.holder("backup").take()) == incidents(holder)


@pytest.mark.parametrize("site", [Topic()], indirect=True)
def test_what_retention_deletes_is_sent_again_or_else_named(site, day, caplog):
    def expire():
        with closing(site.cluster.admin()) as admin:
            admin.delete_records({TopicPartition(site.topic, 0): holder.copy.lease.offset - 3})

    holder = site.holder("a").take().score(day, 2)
    expire()
    holder.copy.check()
    holder.copy.send()
    assert incidents(site.holder("b").take()) == incidents(holder)
    holder.take().copy.send()
    expire()
    last = site.holder("c").take()
    assert (last.is_exact, last.offset(), incidents(last)) == (False, 0, [])
    assert f"{site.topic} has lost a part" in caplog.text
