import numpy as np
import pytest

from hullwatch.profiles.fading import FADING, fading_sums


def last_sum(times, seconds):
    slots, fresh = np.ones(len(times), np.int32), np.arange(len(times)) == 0
    return fading_sums(
        np.zeros(2, FADING), np.arange(len(times)), slots, fresh, times, np.ones(len(times)), seconds, 0.0
    )[-1]


def test_records_that_overlapping_logs_put_a_quarter_of_an_hour_late_count_as_in_order():
    times = np.arange(30) * 80.0
    swapped = np.concatenate([times[6:12], times[:6], times[12:]])
    assert last_sum(swapped, 1800.0) == pytest.approx(np.exp((times - times[-1]) / 1800).sum())


def test_an_earlier_hour_that_is_read_later_fades_as_it_would_have():
    hour = np.arange(3600.0)
    assert last_sum(np.append(hour + 7200, hour), 30.0) == pytest.approx(30, rel=0.05)
