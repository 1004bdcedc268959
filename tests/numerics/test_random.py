import numpy as np
import pytest
from scipy import special, stats

from coexpose.numerics.random import categorical, normal_above


@pytest.mark.parametrize("low", [-np.inf, -1.0, 0.0, 0.3, 2.0, 40.0])
def test_normal_above_has_the_truncated_distribution(low):
    rng = np.random.default_rng(1)
    draws = [normal_above(rng, low) for _ in range(3000)]
    assert stats.kstest(draws, stats.truncnorm(low, np.inf).cdf).pvalue > 0.001


def test_categorical_follows_weights_that_would_overflow():
    rng, log_weights = np.random.default_rng(2), np.array([-np.inf, 1000, 1001, 999, -np.inf])
    counts = np.bincount([categorical(rng, log_weights.copy()) for _ in range(4000)], minlength=5)
    assert counts[0] == counts[4] == 0
    assert stats.chisquare(counts[1:4], 4000 * special.softmax(log_weights[1:4])).pvalue > 0.001
