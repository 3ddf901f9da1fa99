import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from hullwatch.svm.solver.merging import merge


@given(arrays(float, st.tuples(st.integers(1, 40), st.integers(1, 3)), elements=st.sampled_from([0.0, -0.0, 1, 0.5])))
def test_merging_keeps_each_distinct_row_with_its_weight_in_each_class(X):
    codes, weights = np.arange(len(X)) % 3, np.arange(1.0, len(X) + 1)
    merged = merge(X, codes, weights)
    assert sorted(merged.rows.tolist()) == np.unique(X, axis=0).tolist()
    for row, sums in zip(merged.rows, merged.weights, strict=True):
        assert sums.tolist() == np.bincount(codes, weights * (row == X).all(axis=1)).tolist()
    wider = np.column_stack([X, np.zeros(len(X))]).astype(np.float32)
    assert merge(wider, codes, weights).keys.tolist() == merged.keys.tolist()
