"""0.2.0 kept a lone topic's profiles, incidents and rules under no site, whatever its records were called."""

import shutil
import tarfile

import pytest

from hullwatch.data.categorical import Categorical
from hullwatch.offline.hunting import Hunt
from hullwatch.store.connections.recent import Selection
from hullwatch.store.incidents.incident_store import IncidentFilter
from hullwatch.store.state import State
from tests.planting import HOUR, ZEEK, beacon, merged
from tests.store.test_released_0_2_0 import RELEASED
from tests.store.test_site_names import of_topics

CONFIRMED, DISMISSED = "31aa83173482", "02098366bbe8"


@pytest.fixture
def folders(tmp_path):
    with tarfile.open(RELEASED / "0.2.0-lone.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


def go_on(state, site, hours):
    """With both beacons. Returns the site's beacons by id."""
    ends = ("10.1.0.7", "203.0.113.9"), ("10.1.0.8", "198.51.100.20")
    batch = merged(*(beacon(*each, 60, start=6 * HOUR, length=hours * HOUR, name=each[0]) for each in ends))
    Hunt(ZEEK, state).read([batch.with_flows(site=Categorical.full(len(batch), site))])
    return {each.id: each for each in state.incidents.find(IncidentFilter(kinds=["beacon"])) if each.site == site}


@pytest.mark.parametrize("interrupted", [False, True])
def test_a_named_topic_goes_on_with_its_profiles_ids_decisions_and_rules(folders, interrupted):
    if interrupted:
        with State(folders / "named", ZEEK):
            (folders / "named" / "format").write_text("2\n")
    with State(folders / "named", ZEEK) as state:
        assert {each.id for each in state.incidents.find(IncidentFilter(site="hq", text="hq beacon"))} == {
            CONFIRMED,
            DISMISSED,
        }
        assert (state.sites.of_files(), of_topics(state.sites, "hq=zeek")) == ("hq", ["hq"])
        found = go_on(state, "hq", 0.1)
        assert {id_: each.connections for id_, each in found.items()} == {CONFIRMED: 366, DISMISSED: 366}
        assert found[CONFIRMED].decision
        assert found[DISMISSED].dismissed_by
        assert sum(map(len, state.recent.select(Selection(CONFIRMED)))) == 366


def test_without_its_recent_folder_it_finds_the_same_incidents_decided(folders):
    shutil.rmtree(folders / "named" / "recent")
    with State(folders / "named", ZEEK) as state:
        found = go_on(state, *of_topics(state.sites, "hq=zeek"), 6)
    assert found[CONFIRMED].decision
    assert found[DISMISSED].dismissed_by


def test_the_default_site_then_shares_no_id_with_it(folders):
    with State(folders / "named", ZEEK) as state:
        found = go_on(state, "", 6)
    assert len(found.keys() - {CONFIRMED, DISMISSED}) == 2
    assert not any(each.decision or each.dismissed_by for each in found.values())


def test_an_upgraded_trainer_and_scorer_and_a_scorer_with_a_fresh_disk_agree_on_an_unnamed_topics_site(folders):
    with State(folders / "trainer", ZEEK) as trainer:
        assert [rule.site for rule in trainer.incidents.rules()] == ["eve"]
        assert {each.id for each in trainer.incidents.find(IncidentFilter(site="eve"))} == {CONFIRMED, DISMISSED}
    with State(folders / "scorer", ZEEK) as upgraded, State(folders / "fresh", ZEEK, create=True) as fresh:
        assert of_topics(upgraded.sites, "eve") == of_topics(fresh.sites, "eve") == ["eve"]
        assert go_on(upgraded, "eve", 0.1)[CONFIRMED].connections == 366
