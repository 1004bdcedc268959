import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from coexpose.numerics.risk_sets import RiskSets


@given(st.integers(0, 999), st.booleans())
def test_sums_match_the_table_of_who_is_at_risk(seed, delayed):
    rng = np.random.default_rng(seed)
    entries = rng.integers(0, 5, 12) * delayed
    exits, times = entries + rng.integers(1, 5, 12), np.unique(rng.integers(1, 11, 4))
    at_risk = (entries[:, None] < times) & (times <= exits[:, None])
    sets = RiskSets.at(times, exits, entries if delayed else None)
    risk, steps = rng.random(12), rng.random(len(times))
    np.testing.assert_allclose(sets.totals(risk), risk @ at_risk, atol=1e-12)
    np.testing.assert_allclose(sets.accrued(steps), at_risk @ steps, atol=1e-12)
