"""The numerics, each against a plainer way to the same answer."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize

from coexpose.methods.plsi.descent import linearise, settle
from coexpose.methods.plsi.likelihood import Likelihood
from coexpose.methods.plsi.link import Pieces, link_basis
from coexpose.methods.plsi.model import IndexModel, tangents
from coexpose.methods.plsi.search import Search, fit_linear
from coexpose.numerics import families
from coexpose.numerics.mixed import Visits, fit_mixed
from coexpose.numerics.penalised import Penalty
from coexpose.numerics.smoothing import select


def fitted(z, likelihood):
    ones = np.ones((len(z), int(likelihood.family.has_intercept)))
    search = Search.of(z, ones, likelihood.family.weights)
    return search.curved(fit_linear(np.hstack([z, ones]), likelihood))


@given(st.integers(1, 9), st.integers(0, 999))
def test_tangents_complete_an_orthonormal_frame(p, seed):
    direction = np.random.default_rng(seed).standard_normal(p)
    direction[0] *= seed % 3 or p == 1  # the paper's chart cannot reach a first weight of zero
    direction /= np.linalg.norm(direction)
    frame = np.column_stack([direction, tangents(direction)])
    assert_allclose(frame.T @ frame, np.eye(p), atol=1e-12)


def test_bends_have_unit_roughness_and_no_trend():
    index = np.random.default_rng(0).gamma(2, size=300)
    basis = link_basis(index, np.ones(300))
    grid = np.linspace(index.min(), index.max(), 20_001)
    bends = basis(grid, derivative=2)[:, 1:]
    assert_allclose(bends.T @ bends * (grid[1] - grid[0]), np.eye(8), atol=1e-4)
    assert_allclose(basis(index)[:, 0], index)
    assert_allclose(np.c_[np.ones(300), index].T @ basis(index)[:, 1:], 0, atol=1e-8)


@pytest.mark.parametrize("curved", [True, False])
def test_the_pieces_are_the_basis_within_and_beyond_its_knots(curved):
    rng = np.random.default_rng(0)
    basis = link_basis(rng.gamma(2, size=300), np.ones(300), curved=curved)
    pieces, places = Pieces.of(basis), np.r_[np.linspace(-5, 20, 200), basis.knots]
    columns, coefficients = np.empty((basis.size, len(places))), rng.normal(size=(2, basis.size))
    pieces.write(places, columns)
    assert_allclose(columns.T, basis(places), atol=1e-10)
    for derivative, ours in enumerate(pieces.curves(places, coefficients)):
        assert_allclose(ours.T, basis.curve(places, coefficients.T, derivative), atol=1e-10)


@pytest.mark.parametrize("predictors", [1, 3])
def test_the_jacobian_matches_differences(predictors):
    rng = np.random.default_rng(1)
    e, x, direction = rng.normal(size=(60, 4)), rng.normal(size=(60, 2)), np.full(4, -0.5)
    model = IndexModel(e, x, link_basis(e @ direction, np.ones(60)), predictors, np.zeros(8))
    point = model.at(direction, rng.normal(size=(predictors, 11)))
    design = model.jacobian(point)
    columns = [
        model.at(*model.moved(point, step)).eta - model.at(*model.moved(point, -step)).eta
        for step in 1e-6 * np.eye(design.size)
    ]
    plain = np.stack(columns, axis=-1) / 2e-6
    assert_allclose(design.dense(), plain, atol=1e-6)
    if predictors > 1:
        values, step = rng.normal(size=(60, 3)), rng.normal(size=design.size)
        weights = values[:, :, None] * values[:, None, :] + np.eye(3)
        gram = np.einsum("ija,ijk,ikb->ab", plain, weights, plain)
        assert_allclose(design.gram(weights), gram, atol=1e-4)
        assert_allclose(design.predict(step), plain @ step, atol=1e-5)
        assert_allclose(design.project(values), np.einsum("ija,ij->a", plain, values), atol=1e-5)
        assert_allclose(design.row_products(values).sum(axis=0), design.project(values))


def test_one_exposure_is_the_engines_reml_smooth():
    rng = np.random.default_rng(2)
    z = rng.normal(size=(300, 1))
    family = families.Gaussian(np.sin(2 * z[:, 0]) + rng.normal(size=300))
    state = fitted(z, Likelihood(family))
    columns = np.c_[state.model.basis(state.point.u), np.ones(300)]
    plain = select(columns, family, [Penalty(1, np.eye(8))], "reml")
    assert_allclose(state.smoothing, plain.smoothing, rtol=0.02)
    assert_allclose(state.point.eta, plain.at.eta, atol=3e-3)


def test_variances_are_the_engines_mixed_models():
    rng = np.random.default_rng(3)
    subject, visit = np.divmod(np.arange(600), 5)
    errors = rng.normal(size=601)
    y = rng.normal(size=120)[subject] + 0.5 * rng.normal(size=120)[subject] * visit
    y += errors[1:] + 0.5 * errors[:-1]
    matrix, visits = np.c_[visit, np.ones(600)], Visits(subject, visit, slope=True, ar1=True)
    start = Likelihood(families.Gaussian(y), measured=y).whitened(visits, visits.start)
    ours, plain = fit_linear(matrix, start), fit_mixed(matrix, y, visits, method="ml")
    assert_allclose(ours.loss, plain.criterion, atol=1e-3)
    assert_allclose(ours.likelihood.whitening.effects, plain.whitening.effects, atol=5e-3)


@pytest.mark.parametrize("kind", ["poisson", "cox", "multinomial"])
def test_no_optimiser_improves_on_the_estimate(kind):
    rng = np.random.default_rng(4)
    z = rng.normal(size=(250, 3))
    eta = np.tanh(2 * z @ [0.8, -0.6, 0])
    if kind == "poisson":
        family = families.Poisson(rng.poisson(np.exp(eta)))
    elif kind == "cox":
        family = families.Cox(rng.exponential(np.exp(-eta)).round(1), rng.random(250) < 0.8)
    else:
        family = families.Multinomial(
            (np.outer(eta, [0, 2, -1]) + rng.gumbel(size=(250, 3))).argmax(1)
        )
    state = fitted(z, Likelihood(family))
    model, solution = state.model, linearise(state)

    def objective(step):
        point = model.at(*model.moved(state.point, step))
        return family.expand(point.eta).deviance + state.penalty @ model.position(point) ** 2

    found = optimize.minimize(objective, np.zeros(solution.design.size))
    assert solution.penalised_deviance - found.fun < 1e-5


def test_a_start_that_cannot_catch_up_is_dropped(monkeypatch):
    rng = np.random.default_rng(6)
    z = rng.normal(size=(20_000, 6))
    family = families.Gaussian((z[:, 0] + z[:, 1]) ** 2 + rng.normal(size=20_000))
    steps, jacobian = [], IndexModel.jacobian
    monkeypatch.setattr(IndexModel, "jacobian", lambda *both: steps.append(1) or jacobian(*both))
    direction = fitted(z, Likelihood(family)).point.direction
    assert_allclose(direction, np.sqrt([0.5, 0.5, 0, 0, 0, 0]), atol=0.02)
    assert len(steps) < 80


def test_a_quick_refit_is_close_to_a_converged_one():
    rng = np.random.default_rng(5)
    z = rng.normal(size=(400, 4))
    index = z @ np.full(4, 0.5)
    state = fitted(z, Likelihood(families.Gaussian(index + index**2 / 3 + rng.normal(size=400))))
    se = np.sqrt(linearise(state).covariance[0, 0])
    for counts in rng.multinomial(400, np.full(400, 1 / 400), 10):
        start = state._replace(likelihood=state.likelihood.resampled(counts))
        quick, slow = (settle(start, tolerance).point.direction for tolerance in (1e-3, 1e-10))
        assert np.abs(quick - slow).max() < 0.1 * se
