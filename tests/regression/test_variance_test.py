"""The test of unequal variances: against statsmodels, and its size and power."""

import numpy as np
import pandas as pd
import pytest
from statsmodels.stats.diagnostic import het_breuschpagan

import coexpose as cx
from coexpose.data.study import cohort_of
from coexpose.regression.variance import check_variance, variance_test


def cohort_with(z, **roles):
    data = pd.DataFrame(z).add_prefix("z")
    names = list(data)
    data["y"] = np.random.default_rng(0).normal(size=len(data))
    for role, values in roles.items():
        data[role] = values
    return cohort_of(cx.Study(data, "y", names, **{role: role for role in roles}))


def test_a_symmetric_column_gets_koenkers_p_value():
    rng = np.random.default_rng(1)
    half = rng.uniform(0, 1, 200)
    z = np.r_[half, -half]
    residuals = rng.normal(size=400) * np.exp(0.3 * z)
    expected = het_breuschpagan(residuals, np.column_stack([np.ones(400), z]), robust=True)[1]
    found = variance_test(cohort_with(z), residuals)
    assert found.p_value == pytest.approx(1 - (1 - expected) ** 2)  # the line and its square


def test_a_frequency_counts_as_that_many_rows():
    rng = np.random.default_rng(2)
    z, counts = rng.normal(size=(80, 3)), rng.integers(1, 5, 80)
    residuals = rng.normal(size=80) * np.exp(0.2 * z[:, 1])
    counted = variance_test(cohort_with(z, frequency=counts), residuals)
    repeated = variance_test(cohort_with(z.repeat(counts, axis=0)), residuals.repeat(counts))
    assert counted.p_value == pytest.approx(repeated.p_value)


@pytest.mark.parametrize("sd", [lambda z: np.exp(0.25 * z), lambda z: np.sqrt(1 + z**2)])
def test_one_exposure_among_twenty_is_found(sd):
    rng = np.random.default_rng(3)
    z = rng.normal(size=(300, 20))
    cohort = cohort_with(z)
    tests = [variance_test(cohort, rng.normal(size=300) * sd(z[:, 7])) for _ in range(100)]
    assert np.mean([test.unequal and test.column == "z7" for test in tests]) > 0.85


def test_a_constant_variance_raises_few_false_alarms():
    rng = np.random.default_rng(4)
    cohort = cohort_with(rng.normal(size=(300, 12)))
    alarms = [variance_test(cohort, rng.normal(size=300)).unequal for _ in range(1000)]
    assert 0.02 < np.mean(alarms) < 0.07


def test_an_unknown_variance_is_refused():
    with pytest.raises(cx.InputError, match=r"variance='robust'.*'constant'"):
        check_variance("robust")
