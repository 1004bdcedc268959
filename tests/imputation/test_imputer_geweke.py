"""Geweke's (2004) test of the imputer's steps.

New data given the parameters alternate with the imputer's update given those data. If every step
is right, parameters and data keep their joint prior. The priors here are the tests' own, since
vague ones would hardly mix, and whatever the imputer scales by the data is held fixed.

Categories are left out: their latent scale is reset at each sweep, so it follows no prior.
"""

import numpy as np
import pandas as pd
import pytest
from scipy import special

import coexpose as cx
from coexpose.imputation.cells import holes_of
from coexpose.imputation.chain import Chain
from coexpose.numerics.substantive import predictors
from coexpose.sampling.diagnostics import effective_size

SHAPE, RATE = 3.0, 6.0  # of the gamma prior on the precision of the noise, and of the intercepts
SLOPE_SD = 0.5
COUNTS = np.r_[0.6, np.full(len(predictors.SIZES) - 1, 0.2)]  # the Dirichlet prior on the sizes
WISHART_DF, COEFFICIENT_SD = 6.0, 0.3  # of the latent model, whose precision has a mean of I
LIMIT = 0.3
BURN_IN = 100


@pytest.fixture(autouse=True)
def _firm_prior_on_variances(monkeypatch):
    monkeypatch.setattr(predictors, "_WEAK", (SHAPE, RATE))


def set_prior(predictor):
    predictor.prior = np.tile(COUNTS, (len(predictor.prior), 1))
    predictor.slope_sd = np.array([SLOPE_SD])


def predictor_at(predictor, atoms):
    """From the parameters, so that an error in the running `eta` shows."""
    structure = predictor.structure
    first, second, _ = structure.terms.T
    eta = predictor.slopes @ atoms[: structure.linear] + predictor.intercepts[structure.groups]
    return eta + predictor.coefficients @ (atoms[first] * atoms[second])


def assert_centred(rows):
    """Each statistic has a mean of zero under the prior."""
    errors = {}
    for name, trace in pd.DataFrame(rows[BURN_IN:]).items():
        size = effective_size(trace.to_numpy()[None], "mean")
        assert size > 50, f"{name} hardly moves"
        errors[name] = trace.mean() / trace.std() * np.sqrt(size)
    assert not {name: round(z, 1) for name, z in errors.items() if not abs(z) < 4}


def prior_statistics(predictor):
    shares, total, chosen = COUNTS / COUNTS.sum(), COUNTS.sum(), predictor.chosen
    variance = predictor.group_variance
    return {
        "slope": predictor.slopes[1],
        "slopes' spread": np.mean(predictor.slopes**2) - SLOPE_SD**2,
        "spike": np.mean(chosen == 0) - shares[0],
        # Two terms of one kind agree more often than by chance, as they share a learned mix.
        "same size": np.mean(chosen[:3] == chosen[3:6]) - shares @ (COUNTS + 1) / (total + 1),
        "terms' spread": np.mean(predictor.coefficients**2) - shares @ predictors.SIZES**2,
        "slab": np.mean(predictor.coefficients**2 - predictors.SIZES[chosen] ** 2),
        "intercepts' spread": np.mean(predictor.intercepts**2) / variance - 1,
        "intercepts' precision": 1 / variance - SHAPE / RATE,
    }


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_the_outcome_model_keeps_its_prior(family):
    """With random intercepts, and for a Gaussian outcome its own non-detects."""
    rng, n = np.random.default_rng(1), 12
    a, b = rng.multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], n).T
    # Large atoms on few rows tell the sizes apart, and make a logistic likelihood far from normal.
    atoms = np.vstack([np.ones(n), a, b, 4 * np.eye(n)[:6]])
    terms = np.array([*([k, 0, 0] for k in range(3, 9)), [1, 2, predictors.PRODUCT]])
    table = pd.DataFrame({"a": a, "y": a + b if family == "gaussian" else np.arange(n) % 3 // 2})
    cohort = cx.Study(table, "y", "a", family=family).cohort
    (model,) = cohort.outcome_model.for_imputation(
        predictors.Structure(3, terms, np.arange(n) // 2), np.zeros(n)
    )
    set_prior(model)
    model.update(rng, atoms, True, True)  # the warm-up chooses the slopes' axes
    y, _, offset = model.rows

    rows = []
    for _ in range(3000):
        mean = offset + predictor_at(model, atoms)
        if family == "gaussian":
            y[:] = mean + rng.normal(size=n) / np.sqrt(model.precision)
            model.censored = np.flatnonzero((y < -LIMIT) | (y > 3 * LIMIT))
            model.sides = np.where(y[model.censored] < -LIMIT, 1.0, -1.0)
            model.limits = np.where(model.sides > 0, -LIMIT, 3 * LIMIT)
        else:
            y[:] = rng.random(n) < special.expit(mean)
        model.update(rng, atoms, False, False)
        eta, found = predictor_at(model, atoms), prior_statistics(model)
        errors = y - (offset + eta if family == "gaussian" else special.expit(offset + eta))
        found["errors by predictor"] = errors @ np.tanh(eta)
        if family == "gaussian":
            found["errors' spread"] = model.precision * np.mean(errors**2) - 1
            found["noise precision"] = model.precision - SHAPE / RATE
        rows.append(found)
    assert_centred(rows)


def draw_latent_values(rng, block, shift):
    means = block.w - block.shift - block.residuals
    root = np.linalg.cholesky(np.linalg.inv(block.precision))
    block.residuals, block.shift = rng.normal(size=means.shape) @ root.T, shift
    block.w = means + shift + block.residuals


def hide(rng, chain, block, holes, of_row):
    """Put a block's new values in the atoms, and make holes at both ends and of some others."""
    places = [np.r_[line, curve : curve + count] for line, curve, count in holes.layout[:, 3:]]
    for (column, at), own in zip(block.places.items(), places, strict=True):
        latent = block.w[:, at]
        chain.atoms[own] = column.atoms(latent[of_row])
        blank, over = rng.random(latent.shape) < 0.2, latent > LIMIT + 1
        column.low = np.where(over & ~blank, LIMIT + 1, -np.inf)
        column.high = np.where(over | blank, np.inf, LIMIT)
        column.open = np.flatnonzero(latent < column.high)
    return block, holes_of(list(block.places), places, of_row)


def latent_statistics(name, block):
    q, residuals = block.w.shape[1], block.residuals
    means = (block.w - block.shift - residuals)[:, : block.own]
    found = {
        "residuals": residuals.mean(),
        "residuals' spread": np.mean(residuals @ block.precision * residuals) - 1,
        "residuals' product": np.mean(residuals[:, 0] * (residuals @ block.precision)[:, 1]),
        "precision": np.trace(block.precision) / q - 1,
        "dependence": np.mean(block.precision[0, 1:] ** 2) - 1 / WISHART_DF,
        "means' spread": np.mean(means**2) - block.x.shape[1] * COEFFICIENT_SD**2,
    }
    return {f"{name}: {key}": value for key, value in found.items()}


def test_a_whole_sweep_keeps_the_prior_of_both_models_and_the_hidden_values():
    """a and b are measured at each visit, and c and d once for each subject."""
    rng, ids = np.random.default_rng(1), np.repeat(np.arange(12), 2)
    table = pd.DataFrame(rng.normal(size=(24, 3)), columns=["a", "b", "y"]).assign(id=ids)
    table[["c", "d"]] = rng.normal(size=(12, 2))[ids]
    limits = dict.fromkeys("abcd", -0.3)
    chain = Chain(cx.Study(table, "y", list("abcd"), subject="id", limits=limits).cohort, rng)
    lower, upper, (model,) = chain.lower, chain.upper, chain.predictors
    assert (lower.own, upper.own) == (2, 2)
    set_prior(model)
    for block in (lower, upper):
        block.df, block.ridge = len(block.w) + WISHART_DF, WISHART_DF * np.eye(block.w.shape[1])
        block.prior[:, : block.own] = COEFFICIENT_SD**-2
    for _ in range(100):
        chain.sweep()
    y, _, offset = model.rows

    rows = []
    for _ in range(1200):
        draw_latent_values(rng, upper, upper.shift)
        draw_latent_values(rng, lower, upper.w[ids, upper.own :])
        chain.holes = [
            hide(rng, chain, *pair, of_row)
            for pair, of_row in zip(chain.holes, [np.arange(24), ids], strict=True)
        ]
        model.eta = predictor_at(model, chain.atoms)
        y[:] = offset + model.eta + rng.normal(size=24) / np.sqrt(model.precision)
        chain.sweep()
        assert np.abs(model.eta - predictor_at(model, chain.atoms)).max() < 1e-8
        errors = (y - offset - model.eta) * np.sqrt(model.precision)
        found = {"errors' spread": np.mean(errors**2) - 1}
        found["errors by predictor"] = errors @ np.tanh(model.eta)
        rows.append(found | latent_statistics("rows", lower) | latent_statistics("subjects", upper))
    assert_centred(rows)
