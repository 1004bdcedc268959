"""`cx.excess_hazard` against its posterior on a grid."""

import numpy as np
import pytest
from scipy import special

import coexpose as cx
from coexpose.sampling.diagnostics import effective_size


@pytest.mark.parametrize("second", ["gamma", "first_age"])
def test_the_posterior_is_that_on_a_grid(miners, miners_study, second):
    """With a second dose, whose ratio may be negative, or with a covariate."""
    frame, dose = miners[:150], second == "gamma"
    study = miners_study(frame, ["radon", *[second] * dose], covariates=[second] * (not dose))
    prior = cx.ExcessHazardPrior(excess=(0.01, 0.03**2), baseline=((2, 600), (3, 200)))
    fit = cx.excess_hazard(study, cuts=[55], prior=prior, ess=4000, seed=1, jobs=1)

    span = (-0.05, 0.15) if dose else (-0.25, 0.25)
    a, b = np.meshgrid(np.linspace(-0.12, 0.16, 161), np.linspace(*span, 241))
    a, b, x = a.ravel(), b.ravel(), frame[second].to_numpy()
    ratio = 1 + np.outer(a, frame["radon"])
    ratio = ratio + np.outer(b, x) if dose else ratio * np.exp(np.outer(b, x - x.mean()))
    a, b, ratio = (values[(ratio > 0).all(axis=1)] for values in (a, b, ratio))
    log = np.log(ratio) @ frame["died"] - ((a - 0.01) / 0.03) ** 2 / 2
    log -= ((b - 0.01) / 0.03 if dose else b * x.std() / 2.5) ** 2 / 2
    hazards = []
    for (shape, rate), (low, high) in zip(prior.baseline, [(0, 55), (55, 200)], strict=True):
        shape += frame["died"][frame["exit"].between(low, high)].sum()
        rate += ratio @ (frame["exit"].clip(low, high) - frame["entry"].clip(low, high)).to_numpy()
        log -= shape * np.log(rate)
        hazards.append(shape / rate)

    draws, weight = fit.posterior.draws, special.softmax(log)
    traces = np.moveaxis(np.dstack([draws["excess"], draws["beta"], draws["baseline"]]), 2, 0)
    for trace, values in zip(traces, [a, b, *hazards], strict=True):
        error = trace.std() / np.sqrt(effective_size(trace, "mean"))
        assert abs(trace.mean() - weight @ values) < 4 * error
    assert traces[0].std() == pytest.approx(np.sqrt(np.cov(a, aweights=weight)), rel=0.05)


def test_tables_agree_and_follow_the_units(miners, miners_study):
    fit, hundreds = (
        cx.excess_hazard(miners_study(frame, ["radon"]), seed=1, jobs=1)
        for frame in (miners, miners.assign(radon=miners["radon"] / 100))
    )
    ends = ["estimate", "lower", "upper"]
    np.testing.assert_allclose(fit.excess(per=100)[ends], hundreds.excess()[ends], rtol=0.05)
    ratio = fit.contrast({"radon": 100}, {"radon": 0}, scale="ratio")
    np.testing.assert_allclose(ratio[ends], 1 + fit.excess(per=100)[ends], rtol=0.03)
    assert fit.baseline()["events"].sum() == miners["died"].sum()
    assert fit.criteria()["waic_parameters"].item() == pytest.approx(len(fit.baseline()) + 1, abs=1)


def test_a_logged_dose_is_refused(miners, miners_study):
    with pytest.raises(cx.InputError, match="'first_age' is logged"):
        cx.excess_hazard(miners_study(miners, ["first_age"], log=["first_age"]))
