import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

from hullwatch.store.state import State
from tests.campus import ZEEK, Campus, furnish
from tests.needs import ROOT, need, program
from tests.rig import Broker
from tests.toy import Toy, train

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

SERVERS = {"Daemon", "console_process"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark a test by its fixtures, and by the servers that its body starts. Any other need is marked by hand."""
    for item in items:
        for name in {"broker", "browser"}.intersection(getattr(item, "fixturenames", ())):
            item.add_marker(name)
        if isinstance(item, pytest.Function) and SERVERS.intersection(item.function.__code__.co_names):
            item.add_marker("daemon")


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets."""
    folder = Path(os.environ.get("HULLWATCH_DATA", ROOT.parent / "shared" / "data"))
    need(folder.is_dir(), f"the public data sets are not in {folder}; set HULLWATCH_DATA")
    return folder


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    """One Apache Kafka broker for all tests, which keep apart by their pipelines' names."""
    program("java")
    program("mvn")
    with Broker(tmp_path_factory.mktemp("kafka")) as running:
        yield running


@pytest.fixture(scope="session")
def trained_toy(tmp_path_factory):
    return train(tmp_path_factory.mktemp("toy"))


@pytest.fixture
def toy(tmp_path, trained_toy):
    return Toy(tmp_path, trained_toy)


@pytest.fixture
def kafka_toy(tmp_path, trained_toy, broker):
    return Toy(tmp_path, trained_toy, broker)


@pytest.fixture(scope="session")
def furnished(tmp_path_factory):
    return furnish(tmp_path_factory.mktemp("campus") / "state")


@pytest.fixture
def campus(tmp_path, furnished):
    """A day's incidents and a first model, in a state folder of the test's own."""
    with State(shutil.copytree(furnished, tmp_path / "campus"), ZEEK) as state:
        yield Campus(state)
