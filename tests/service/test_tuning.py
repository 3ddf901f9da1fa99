import gc
import os
import subprocess
import sys
import weakref
from contextlib import closing

import numpy as np
import pytest

from hullwatch.service.tuning import Sweeper
from hullwatch.transport.kafka.cluster import Cluster
from tests.rig import until


def test_what_a_caller_of_an_empty_poll_held_is_freed_without_automatic_collections(kafka_toy, broker):
    def step():
        batch = np.zeros(1)
        consumer.poll(50)
        return weakref.ref(batch)

    kafka_toy.create_topics()
    with closing(Cluster(broker.address, kafka_toy.pipeline.kafka).consumer()) as consumer:
        consumer.subscribe(list(kafka_toy.pipeline.streams.values()))
        sweeper = Sweeper()
        gc.disable()
        try:
            batches = [step() for _ in range(20)]
            consumer.close()
            until(lambda: sweeper.step() or all(batch() is None for batch in batches), 5)
        finally:
            gc.enable()


SCRIPT = """
import sys
from hullwatch.allocator import use_one_heap
from hullwatch.service.tuning import defer_scipy_stats
use_one_heap()
defer_scipy_stats()
import hullwatch.service.roles, pyarrow
print(pyarrow.default_memory_pool().backend_name, "scipy.stats.distributions" in sys.modules)
from scipy import stats
print(stats.norm.cdf(0))
"""


def test_the_daemon_loads_no_second_allocator_and_no_statistics_until_they_are_used():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["system", "False", "0.5"]


POLICY = """
import os
from hullwatch.service.tuning import schedule_as_batch
os.sched_setscheduler(0, os.{before}, os.sched_param(0))
schedule_as_batch()
print(os.sched_getscheduler(0))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has these policies.")
@pytest.mark.parametrize(("before", "after"), [("SCHED_OTHER", "SCHED_BATCH"), ("SCHED_IDLE", "SCHED_IDLE")])
def test_the_daemon_runs_as_a_batch_job_unless_the_user_chose_a_policy(before, after):
    said = subprocess.check_output([sys.executable, "-c", POLICY.format(before=before)])
    assert int(said) == getattr(os, after)
