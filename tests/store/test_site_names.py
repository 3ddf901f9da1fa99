from pathlib import Path

import pytest

from hullwatch.cli.options import with_topics
from hullwatch.store.connections.recent import Selection
from hullwatch.store.state import State
from tests import planting
from tests.planting import ZEEK
from tests.rig import Daemon, hullwatch


@pytest.fixture
def sites(tmp_path):
    with State(tmp_path / "state", ZEEK, create=True) as state:
        yield state.sites


def of_topics(sites, *topics):
    return list(sites.of_topics(with_topics(ZEEK, topics)[0]).values())


@pytest.mark.parametrize(
    ("first", "again", "hunted", "site"),
    [
        (["hq=eve"], "hq=eve", False, "hq"),
        (["hq=eve"], "hq=eve", True, "hq"),
        (["eve"], "eve", False, "eve"),
        (["eve"], "eve", True, ""),
        ([], "hullwatch.zeek.records", False, ""),
    ],
)
def test_a_lone_topic_keeps_its_site_when_another_is_put_before_it(sites, first, again, hunted, site):
    if hunted:
        assert sites.of_files() == ""
    assert of_topics(sites, *first) == [site]
    assert sites.of_files() == site
    assert of_topics(sites, "south", again) == ["south", site]
    assert sites.of_files() == ""


def test_of_several_first_inputs_none_takes_the_default_site_then_or_later(sites):
    sites.of_files()
    assert of_topics(sites, "north", "south") == ["north", "south"]
    assert of_topics(sites, "west") == ["west"]


def test_a_path_keeps_its_site_however_it_is_written_and_shares_it_with_no_other(sites, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert sites.of_paths([Path("logs"), Path("more")]) == {"logs": "logs", "more": "more"}
    monkeypatch.chdir(tmp_path / "state")
    found = sites.of_paths([Path("logs"), tmp_path / "logs"])
    assert found == {"logs": str(tmp_path / "state" / "logs"), str(tmp_path / "logs"): "logs"}


def test_a_lone_path_is_the_default_site_and_stays_so_when_another_is_put_before_it(sites):
    assert sites.of_paths([Path("logs")]) == {"logs": ""}
    assert sites.of_paths([Path("more"), Path("logs")]) == {"more": "more", "logs": ""}


def test_a_followed_log_goes_on_with_the_hunted_site_and_a_second_one_is_its_own(tmp_path):
    hunted, first, second = logs = [tmp_path / f"{name}.log" for name in ("hunted", "first", "second")]
    for seed, log in enumerate(logs):
        log.write_bytes(b"\n".join([*planting.zeek_lines(planting.browsing(5, 60, seed=seed, name=log.stem)), b""]))
    hullwatch("hunt", "zeek", hunted, "--state", folder := tmp_path / "state")
    for followed in ([first], [second, first]):
        with Daemon("zeek", folder, "--set=baseline.connections=50", "--follow", *followed) as daemon:
            daemon.reaches("verdicts_total", 60)
    with State(folder) as state:
        batches = [each.batch for each in state.recent.select(Selection())]
    found = {
        (id_.split("-")[0], site)
        for batch in batches
        for id_, site in zip(batch.ids.tolist(), batch.flows.site.tolist(), strict=True)
    }
    assert found == {("hunted", ""), ("first", ""), ("second", str(second))}
