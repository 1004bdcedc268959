"""Imputation on NHANES's pollutants and telomeres, with the laboratory's non-detect flags."""

import numpy as np
import pytest

import coexpose as cx
from benchmarks.imputation import telomeres


@pytest.fixture(scope="module")
def studies(real):
    return telomeres(real)


@pytest.fixture(scope="module")
def copies(studies):
    return cx.impute(studies[1], seed=1)


def test_nobody_is_dropped_and_the_overall_effect_stays_positive(studies, copies):
    complete, everyone = cx.linear(studies[0]), cx.linear(studies[1], imputations=copies)
    assert (complete.n, everyone.n) == (1003, 1330)
    assert everyone.overall()["lower"][0.75] > 0
    assert everyone.coefficients()["estimate"]["LBXF03LA"] > 0
    assert 0.02 < everyone.imputation()["share"]["overall", "0.75"] < 0.4


def test_non_detects_lie_below_each_samples_own_limit(studies, copies):
    for exposure in studies[1].cohort.exposures:
        below = exposure.censored
        assert below.any()
        filled = np.array([copy[exposure.name] for copy in copies])
        assert (filled[:, below] <= exposure.limits[below]).all()
        assert (filled > 0).all()


def test_a_sampler_converges_on_the_copies(studies, copies):
    fit = cx.npb(studies[1], imputations=copies, seed=1)
    assert fit.converged
    assert fit.overall()["estimate"][0.75] > 0
