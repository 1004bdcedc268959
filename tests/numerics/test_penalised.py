import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import expit

from coexpose.numerics import families, splines
from coexpose.numerics.designs import Band, Banded, Dense, PerCategory
from coexpose.numerics.identifiability import AliasedError, ConvergenceError, SeparationError
from coexpose.numerics.penalised import Penalty, fit
from coexpose.numerics.smoothing import _objective, select, slopes

N = 300
NAMES = ["gaussian", "binomial", "poisson", "quasi", "negbin", "quantile", "cox", "multinomial"]


def additive(name, seed=0):
    """Two smooths, a design and a family."""
    rng = np.random.default_rng(seed)
    u, v = rng.uniform(-2, 2, (2, N))
    eta = np.sin(2 * u) + 0.3 * v**2
    counts = rng.poisson(np.exp(eta) * rng.gamma(4, 0.25, N))
    family = {
        "gaussian": families.Gaussian(rng.normal(eta)),
        "binomial": families.Binomial(rng.random(N) < expit(eta)),
        "poisson": families.Poisson(counts),
        "quasi": families.QuasiPoisson(counts),
        "negbin": families.NegativeBinomial(counts),
        "quantile": families.SmoothQuantile(rng.normal(eta), 0.25, 0.2, 0.4),
        "cox": families.Cox(rng.exponential(np.exp(-eta)).round(1), rng.random(N) < 0.8),
        "multinomial": families.Multinomial(counts.clip(0, 2)),
    }[name]
    a, b = splines.p_spline(u, 9).centred(u), splines.cubic_regression_spline(v, 6).centred(v)
    design = Dense(np.hstack([a(u), b(v), np.ones((N, int(family.has_intercept)))]))
    penalties = [Penalty(0, a.penalty), Penalty(8, b.penalty)]
    if name == "multinomial":
        return PerCategory(design, 2), family, [*penalties, Penalty(14, a.penalty)]
    return design, family, penalties


@pytest.mark.parametrize("method", ["reml", "ml", "gcv"])
@pytest.mark.parametrize("name", NAMES)
def test_the_gradient_is_exact_and_vanishes_at_the_selected_fit(name, method):
    design, family, penalties = additive(name)

    def at(rho):
        current = family.with_theta(np.exp(rho[-1])) if name == "negbin" else family
        return fit(design, current, penalties, np.exp(rho[: len(penalties)]), tolerance=1e-20)

    rho = np.full(len(penalties) + (name == "negbin"), 0.5)
    found, steps = slopes(at(rho), method), 1e-4 * np.eye(len(rho))
    change = [_objective(at(rho + h), method) - _objective(at(rho - h), method) for h in steps]
    assert_allclose(found.gradient, np.array(change) / 2e-4, atol=1e-5)
    if name == "gaussian":
        bend = [slopes(at(rho + h), method)[0] - slopes(at(rho - h), method)[0] for h in steps]
        assert_allclose(found.hessian, np.array(bend) / 2e-4, atol=1e-5)
    best = select(design, family, penalties, method)
    assert_allclose(slopes(best, method).gradient, 0, atol=1e-4)
    assert _objective(best, method) < _objective(at(rho), method)


def test_a_straight_line_is_smoothed_to_one_degree_of_freedom():
    x = np.linspace(0, 1, N)
    basis = splines.p_spline(x, 20).centred(x)
    y = 3400 + 500 * x + 100 * (-1) ** np.arange(N)
    best = select(np.c_[basis(x), np.ones(N)], families.Gaussian(y), [Penalty(0, basis.penalty)])
    assert_allclose(best.edf.sum(), 2, atol=1e-3)


def test_the_covariances_are_ordered():
    best = select(*additive("poisson"))
    gap = best.covariance - best.frequentist_covariance
    assert np.linalg.eigvalsh(gap).min() > -1e-12 and np.trace(gap) > 0


@given(st.integers(0, 10_000), st.integers(4, 40))
def test_banded_products_are_the_dense_ones(seed, k):
    rng = np.random.default_rng(seed)
    x, plain, codes = rng.normal(size=70), rng.normal(size=(70, 2)), rng.integers(0, 4, 70)
    basis = splines.p_spline(x, k).centred(x)
    category = Band(codes, np.ones((70, 1)), np.eye(4)[:, 1:])
    banded = Banded([plain, Band(*basis.banded(x), basis.transform), category])
    dense = Dense(np.c_[plain, basis(x), np.eye(4)[codes, 1:]])
    assert_allclose(banded.dense(), dense.dense(), atol=1e-12)
    arguments = {
        "predict": rng.normal(size=dense.size),
        "project": x,
        "gram": rng.random(70),
        "leverage": np.cov(rng.normal(size=(dense.size, 5))),
    }
    for product, argument in arguments.items():
        expected = getattr(dense, product)(argument)
        assert_allclose(getattr(banded, product)(argument), expected, atol=1e-10)


def test_a_non_linear_predictor_is_fitted_through_its_tangent():
    x = np.linspace(0, 3, 50)

    class Decay(Dense):
        def predict(self, c):
            return c[0] * np.exp(-c[1] * x)

        def tangent(self, c):
            return Dense(np.c_[np.exp(-c[1] * x), -x * self.predict(c)])

    y = 5 * np.exp(-2 * x) + 1e-3 * np.cos(40 * x)
    found = fit(Decay(np.zeros((50, 2))), families.Gaussian(y), start=np.array([1.0, 0.1]))
    assert_allclose(found.coefficients, [5, 2], atol=2e-3)


def columns(seed=0):
    rng = np.random.default_rng(seed)
    return rng, np.c_[np.ones(N), rng.normal(size=(N, 3)), rng.random(N) < 0.1]


def test_an_aliased_column_is_named_with_those_that_make_it():
    rng, x = columns()
    with pytest.raises(AliasedError) as caught:
        fit(np.c_[x, 1e6 * x[:, 1] - x[:, 3] * 1e5], families.Gaussian(rng.normal(size=N)))
    assert "'f' is aliased with 'b' and 'd'" in caught.value.explain("abcdef")


def test_a_constant_column_is_aliased_in_a_cox_model():
    rng, x = columns()
    with pytest.raises(AliasedError) as caught:
        fit(0.1 * x[:, ::-1], families.Cox(rng.random(N), np.ones(N)))
    assert caught.value.columns == (4,)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("name", ["complete", "binomial", "poisson", "cox", "multinomial"])
def test_separation_names_its_column(name, seed):
    rng, x = columns(seed)
    y = (rng.random(N) < 0.4) * (1 - x[:, 4])
    family, culprit = {
        "complete": (families.Binomial(x[:, 2] > 0.3), 2),
        "binomial": (families.Binomial(y), 4),
        "poisson": (families.Poisson(3 * y), 4),
        "cox": (families.Cox(rng.random(N), y), 3),
        "multinomial": (families.Multinomial(np.where(y, 2, rng.random(N) < 0.5)), 9),
    }[name]
    with pytest.raises(SeparationError) as caught:
        fit(x if family.has_intercept else x[:, 1:], family)
    assert caught.value.columns == (culprit,)


def test_a_strong_effect_or_an_outlier_is_not_separation():
    rng, x = columns()
    x[0, 1] = 1e4
    found = fit(x, families.Binomial(rng.random(N) < expit(8 * x[:, 1])))
    assert abs(found.coefficients[1] - 8) < 3 * np.sqrt(found.covariance[1, 1])


def test_running_out_of_steps_is_an_error():
    rng, x = columns()
    with pytest.raises(ConvergenceError, match="did not converge"):
        fit(x, families.Binomial(rng.random(N) < expit(x[:, 1])), max_steps=2)


def test_an_exact_fit_and_huge_counts_converge():
    rng, x = columns()
    assert_allclose(fit(x, families.Gaussian(x @ np.arange(5))).coefficients, range(5), atol=1e-9)
    found = fit(x, families.Poisson(rng.poisson(np.exp(20 + x[:, 1]))))
    assert_allclose(found.coefficients, [20, 1, 0, 0, 0], atol=1e-4)


@pytest.mark.parametrize("level", range(10, 26, 2))
def test_rounding_in_large_counts_does_not_stall_the_fit(level):
    rng, x = columns()
    for _ in range(5):
        y = rng.poisson(np.exp(level + x[:, 1]))
        for family in (families.Poisson(y), families.NegativeBinomial(y, 50.0)):
            found = fit(x, family)
            assert_allclose(found.coefficients, [level, 1, 0, 0, 0], atol=1e-2)
            assert found.steps < 20


@pytest.mark.parametrize("seed", range(20))
def test_a_noise_free_outcome_converges_under_a_penalty(seed):
    u = np.random.default_rng(seed).normal(size=N)
    basis = splines.p_spline(u, 10).centred(u)
    design, penalties = np.c_[basis(u), np.ones(N)], [Penalty(0, basis.penalty)]
    found = fit(design, families.Gaussian(3 + u), penalties, [10.0 ** (seed - 6)])
    assert_allclose(found.at.eta, 3 + u, atol=1e-7)
