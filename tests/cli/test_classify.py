import pytest

from hullwatch.cli.classify import one_ahead
from hullwatch.errors import HullwatchError


def test_what_was_read_before_a_file_broke_is_still_classified_in_order():
    def chunks():
        yield from range(3)
        raise HullwatchError("cut short")

    results = one_ahead(str, chunks())
    assert [next(results) for _ in range(3)] == [(0, "0"), (1, "1"), (2, "2")]
    with pytest.raises(HullwatchError, match="cut short"):
        next(results)
