"""The basis, the quadratic likelihood and the update, each against plain matrix algebra."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, optimize, sparse, special

from coexpose.anova import calibration, likelihood
from coexpose.anova.basis import Block, first_blocks, functions_of
from coexpose.anova.calibration import Selecting, calibrate, fit_anova
from coexpose.anova.likelihood import Approximation, Data
from coexpose.anova.overall import prior_root
from coexpose.anova.scales import Prior, Scales
from coexpose.numerics.designs import Dense
from coexpose.numerics.families import Binomial, Cox, Gaussian, Poisson


def basis_of(z):
    functions = functions_of(z, np.ones(len(z)), curves=True)
    return functions.with_blocks(first_blocks(functions, np.ones(z.shape[1])))[0]


@given(seed=st.integers(0, 99), skew=st.floats(0, 1.5), digits=st.integers(0, 4))
def test_bends_are_orthonormal_and_hold_no_line(seed, skew, digits):
    normal = np.random.default_rng(seed).normal(size=(2_000, 1))
    z = (normal + np.expm1(skew * normal)).round(digits)
    z = (z - z.mean()) / z.std()
    values = np.vstack([np.ones(len(z)), basis_of(z).at(z)])[:5]
    np.testing.assert_allclose(values @ values.T / len(z), np.eye(len(values)), atol=0.25)


def test_a_pairs_terms_are_products_and_a_binary_exposure_has_no_bends():
    rng = np.random.default_rng(1)
    z = np.column_stack([rng.normal(size=50), rng.integers(2, size=50)])
    functions = functions_of(z, np.ones(50), curves=True)
    basis, (curve, pair) = functions.with_blocks([Block(0, -1, 3), Block(0, 1, 3)])
    values = basis.at(z)
    np.testing.assert_allclose(values[pair], np.vstack([z[:, 0], values[curve]]) * z[:, 1])
    assert Block(1, -1, 7) not in first_blocks(functions, None)


@pytest.mark.parametrize("subjects", [False, True])
def test_the_quadratic_is_generalised_least_squares(subjects, monkeypatch):
    monkeypatch.setattr(likelihood, "CHUNK", 32)
    rng, n = np.random.default_rng(1), 150
    z, x = rng.normal(size=(n, 2)), rng.normal(2020, 5, (n, 2))
    y, weights, offset = rng.normal(size=n), rng.uniform(0.5, 2, n), np.sin(z[:, 0])
    subject = rng.permutation(np.arange(n) % 40)
    data = Data(z, x, Gaussian(y, weights=weights), 2.0, subject if subjects else None, 3.0)
    basis = basis_of(z)
    found = Approximation(data, offset + z[:, 1]).quadratic(basis, offset)

    inverse = np.linalg.inv(np.diag(2 / weights) + subjects * 3.0 * (subject[:, None] == subject))
    terms, flat = basis.at(z).T, np.column_stack([np.ones(n), x - x.mean(axis=0)])
    following = -np.linalg.solve(flat.T @ inverse @ flat, flat.T @ inverse @ terms)
    adjusted = terms + flat @ following
    np.testing.assert_allclose(found.following, following.T, atol=1e-9)
    np.testing.assert_allclose(found.information, adjusted.T @ inverse @ adjusted, atol=1e-8)
    np.testing.assert_allclose(found.score, adjusted.T @ inverse @ (y - offset), atol=1e-8)
    np.testing.assert_allclose(found.score_alone, adjusted.T @ inverse @ y, atol=1e-8)


@pytest.mark.slow
def test_cox_information_times_columns_is_its_information():
    rng = np.random.default_rng(1)
    time, columns = rng.integers(2, 12, 80), rng.normal(size=(3, 80))
    family = Cox(time, rng.random(80) < 0.6, time * rng.uniform(0, 0.9, 80))
    at = family.expand(columns[0])
    found = family.information_times(columns, at) @ columns.T
    np.testing.assert_allclose(found, family.information(Dense(columns.T), at), atol=1e-9)


def test_a_binary_outcomes_random_intercepts_do_not_shrink_its_slope():
    rng, subject = np.random.default_rng(1), np.arange(3_000) // 3
    z = rng.normal(size=(3_000, 1))
    y = z[:, 0] + rng.normal(0, 1.5, 1_000)[subject] > rng.logistic(size=3_000)
    nodes, masses = special.roots_hermitenorm(40)

    def deviance(slope):
        logs = special.log_expit((2 * y - 1)[:, None] * (slope * z + 1.5 * nodes))
        return -np.log(np.exp(logs.reshape(1_000, 3, -1).sum(axis=1)) @ masses).sum()

    data = Data(z, z[:, :0], Binomial(y), 1.0, subject, 1.5**2)
    functions = functions_of(z, np.ones(3_000), curves=False)
    flat = Prior({"slope": 1e6}, {"slope": 0.5})
    fit = fit_anova(data, 0.9 * z[:, 0], functions, [Block(0, -1, 1)], flat)
    slope = 0.9 + np.polyfit(z[:, 0], fit.fitted, 1)[0]
    assert slope == pytest.approx(optimize.minimize_scalar(deviance, (0, 2)).x, abs=0.03)


@pytest.mark.slow
@pytest.mark.parametrize("spread", [0.0, 1.0])
def test_the_update_adds_the_terms_posterior_and_leaves_a_flat_priors_alone(spread, monkeypatch):
    """Draws that are all zero get the terms' own posterior. A flat prior's keep their variance."""
    rng, n, draws = np.random.default_rng(1), 60, 40_000
    z = rng.normal(size=(n, 2))
    y = 0.3 * z[:, 0] + rng.normal(size=n)
    values = spread * (y + rng.normal(size=(draws, n)))
    fits = []
    monkeypatch.setattr(
        calibration, "fit_anova", lambda *given: fits.append(fit_anova(*given)) or fits[0]
    )
    each = sparse.eye_array(draws, format="csr")
    selecting = Selecting(each, lambda rows: values[:, rows], np.ones(2), curves=True)
    data = Data(z, z[:, :0], Gaussian(y))
    found = values + calibrate(data, selecting, rng).at(z, None)

    terms = fits[0].basis.at(z).T
    terms = (terms - terms.mean(axis=0)) @ prior_root(data, fits[0].basis, fits[0].scales, 0.0)
    share = np.eye(n) - linalg.inv(np.eye(n) + terms @ terms.T)
    mean, covariance = (y, np.eye(n)) if spread else (share @ y, share)
    np.testing.assert_allclose(found.mean(axis=0), mean, atol=0.025)
    np.testing.assert_allclose(np.cov(found.T), covariance, atol=0.03)


@pytest.mark.parametrize("acting", [0, 2, 5])
def test_the_sum_of_the_floors_follows_the_exposures_that_act(acting):
    z = np.random.default_rng(1).normal(size=(2_000, 12))
    basis = basis_of(z)
    variances = basis.orders**-4.0
    scales = Scales(variances, [], multiples=np.ones(len(variances)))
    root = prior_root(Data(z, z[:, :0], Gaussian(z[:, 0])), basis, scales, acting)
    slopes = (basis.orders == 1) & (basis.terms[:, 2] < 0)
    np.testing.assert_allclose(root[slopes], np.diag(np.sqrt(variances))[slopes], atol=1e-12)

    def variance_ratio(moved):
        profiles = np.quantile(z, [0.5, 0.5], axis=0)
        profiles[1, moved] = np.quantile(z[:, moved], 0.8, axis=0)
        change = np.diff(basis.at(profiles))[:, 0] * ~slopes
        return np.sum((change @ root) ** 2) / (change**2 @ variances)

    assert variance_ratio(slice(None)) == pytest.approx((1 + acting**2) / 12, abs=0.03, rel=0.03)
    assert variance_ratio(0) == pytest.approx(1, abs=0.12)


@pytest.mark.parametrize("seed", range(3))
def test_a_rare_event_at_a_far_exposure_does_not_run_away_with_the_curve(seed):
    """That row's likelihood is all but straight, so Newton's step for it is far too long."""
    rng = np.random.default_rng(seed)
    z, counts = rng.normal(size=(300, 2)), rng.poisson(0.02, 300) * 1.0
    z[0, 0], counts[0] = 6.0, 2.0
    functions = functions_of(z, np.ones(300), curves=True)
    blocks, offset = first_blocks(functions, np.ones(2)), np.full(300, np.log(0.02))
    data, prior = Data(z, z[:, :0], Poisson(counts)), calibration._prior(300, 2, curves=True)
    fit = fit_anova(data, offset, functions, blocks, prior)
    assert 0.2 < np.exp(offset + fit.fitted)[0] < 2.5
    assert len(fit.basis.terms) < 30
