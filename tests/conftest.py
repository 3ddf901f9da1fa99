import os
from pathlib import Path

import pytest
from hypothesis import settings

from tests.needs import ROOT, need, program
from tests.rig import Broker

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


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
