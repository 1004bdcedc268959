import numpy as np
import pytest
from numba import njit

from coexpose.numerics.polya_gamma import polya_gamma


@njit
def sample(rng, tilt, size):
    return np.array([polya_gamma(rng, tilt) for _ in range(size)])


@pytest.mark.parametrize("tilt", [0.0, 1.0, -3.0, 3.2, 12.0, 200.0, 2000.0])
def test_laplace_transform(tilt):
    draws = sample(np.random.default_rng(1), tilt, 200_000)
    for t in np.array([0.3, 1, 4]) / draws.mean():
        a, b = abs(tilt) / 2, np.sqrt(tilt**2 / 4 + t / 2)
        exact = np.exp(np.logaddexp(a, -a) - np.logaddexp(b, -b))
        values = np.exp(-t * draws)
        assert abs(values.mean() - exact) < 4 * values.std() / np.sqrt(len(values))
