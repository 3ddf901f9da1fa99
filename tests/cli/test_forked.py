import itertools
import os
import signal

import numpy as np
import pytest

from hullwatch.cli.forked import forked
from hullwatch.errors import HullwatchError


def test_items_come_in_order_from_another_process_and_their_arrays_can_be_written():
    with forked(lambda: ((os.getpid(), np.full(100_000, number)) for number in range(20))) as items:
        makers, arrays = zip(*items, strict=True)
    assert os.getpid() not in makers
    assert [int(array.sum()) for array in arrays] == list(range(0, 2_000_000, 100_000))
    assert arrays[0].flags.writeable


def test_an_error_comes_after_the_items_before_it():
    def failing():
        yield from (1, 2)
        raise HullwatchError("conn.log: damaged.")

    with forked(failing) as items:
        assert (next(items), next(items)) == (1, 2)
        with pytest.raises(HullwatchError) as error:
            next(items)
    assert str(error.value) == "conn.log: damaged."


def test_a_killed_reader_is_an_error_and_not_the_end_of_the_input():
    with forked(lambda: itertools.repeat(os.getpid())) as items:
        os.kill(next(items), signal.SIGKILL)
        with pytest.raises(HullwatchError, match="was killed"):
            list(items)


def test_the_process_is_gone_when_its_items_are_no_longer_wanted():
    with forked(lambda: itertools.repeat(os.getpid())) as items:
        child = next(items)
    with pytest.raises(ProcessLookupError):
        os.kill(child, 0)


def test_it_works_under_a_parent_that_ignores_sigchld():
    before = signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    try:
        with forked(lambda: (1, 2)) as items:
            assert list(items) == [1, 2]
    finally:
        signal.signal(signal.SIGCHLD, before)
