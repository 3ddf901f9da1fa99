import numpy as np
import pytest

from hullwatch.svm.kernels.kernel import lowest_exponent
from hullwatch.svm.kernels.loops import compiled_exp


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_compiled_exponential_is_as_close_as_the_margin_scan_assumes(dtype):
    lowest = lowest_exponent(dtype)
    x = np.concatenate([np.linspace(lowest, 0, 200_000), -np.geomspace(1e-20, 1, 1000)]).astype(dtype).reshape(2, -1).T
    expected = np.exp(x.astype(np.longdouble)).astype(dtype)
    np.testing.assert_array_max_ulp(compiled_exp(x.copy(order="K")), expected, 2)
    ends = compiled_exp(np.array([-np.inf, -1e30, lowest, 0, 5], dtype))
    assert ends.tolist() == [ends[2]] * 3 + [1, 1]
