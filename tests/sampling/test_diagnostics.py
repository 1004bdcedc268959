import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy import signal

from coexpose.sampling.diagnostics import effective_size, rhat

KINDS = {
    "continuous": lambda x: x,
    "indicator": lambda x: x > 0.8,
    "spike and slab": lambda x: x * (x > 0),
    "counts": lambda x: np.round(2 * x).astype(int),
    "apart": lambda x: x + np.arange(len(x))[:, None],
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("shape", [(4, 4), (2, 7), (4, 12), (1, 101), (4, 50), (3, 1001)])
@pytest.mark.parametrize("memory", [-0.7, 0.0, 0.6, 0.99])
def test_they_equal_arviz(kind, shape, memory):
    noise = np.random.default_rng(shape).standard_normal(shape)
    trace = KINDS[kind](signal.lfilter([1], [1, -memory], noise))
    with np.errstate(all="ignore"):
        for method, prob in [("bulk", None), ("mean", None), ("tail", (0.05, 0.95))]:
            theirs = array_stats.ess(trace.astype(float), method=method, prob=prob)
            assert effective_size(trace, method) == pytest.approx(float(theirs), rel=1e-8)
        if len(trace) > 1 and np.ptp(trace.astype(float)):
            assert rhat(trace) == pytest.approx(float(array_stats.rhat(trace.astype(float))))


def test_stuck_short_or_broken_chains_never_pass():
    assert rhat(np.repeat([[0.0], [1.0]], 50, axis=1)) > 100
    for trace in (np.arange(6.0).reshape(2, 3), np.full((4, 50), np.nan)):
        assert (effective_size(trace), rhat(trace)) == (0, np.inf)
