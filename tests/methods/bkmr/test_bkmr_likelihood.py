"""Each fast likelihood against the plain one."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coexpose.methods.bkmr import route, routing
from coexpose.methods.bkmr.basis import Plan, build_basis
from coexpose.methods.bkmr.conditional import AtPivots
from coexpose.methods.bkmr.dense import dense_likelihood, kernel
from coexpose.methods.bkmr.pivots import choose_pivots
from coexpose.methods.bkmr.reduced import Selected, reduced_likelihood, select_terms, sum_rows
from coexpose.methods.bkmr.working import Working


def working_model(seed, n, subjects):
    rng = np.random.default_rng(seed)
    z = rng.normal(size=(3, n))
    border = np.array([np.ones(n), rng.normal(size=n), np.sin(z[0]) + z[1]])
    border[-1] += rng.normal(size=n)
    subject = rng.permutation(np.arange(n) % (n // 3)) if subjects else np.empty(0, np.int64)
    return Working(z, rng.uniform(0.5, 2, n), border, subject, (n - 2) / 2, 0.1)


def plain_kernel(r, roughness, z):
    d = abs(z[:, None] - z[:, :, None])
    return np.exp(-np.tensordot(r, (1 - roughness) * d**2 + 2 * roughness * d, 1))


def plain_likelihood(working, theta):
    roots, subject = np.sqrt(working.weights), working.subject
    shared = theta[-1] * (subject[:, None] == subject) if len(subject) else 0
    prior = theta[-2] * plain_kernel(theta[:-2], 0.0, working.z) + shared
    covariance = np.eye(len(roots)) + prior * np.outer(roots, roots)
    x, y = (working.border[:-1] * roots).T, working.border[-1] * roots
    inverse = np.linalg.inv(covariance)
    information = x.T @ inverse @ x
    residual = y - x @ np.linalg.solve(information, x.T @ inverse @ y)
    determinants = np.linalg.slogdet(covariance)[1] + np.linalg.slogdet(information)[1]
    squares = residual @ inverse @ residual
    return -determinants / 2 - working.shape * np.log(working.rate + squares / 2)


@given(
    seed=st.integers(0, 99),
    subjects=st.booleans(),
    r=st.lists(st.one_of(st.just(0.0), st.floats(0.01, 50)), min_size=3, max_size=3),
    variances=st.lists(st.floats(0.01, 100), min_size=2, max_size=2),
)
def test_the_dense_likelihood_is_the_plain_one(seed, subjects, r, variances):
    working, theta = working_model(seed, 30, subjects), np.array([*r, *variances])
    z = working.z
    plain = plain_kernel(theta[:3], 0.0, z)
    np.testing.assert_allclose(kernel(theta, z, z), plain, atol=1e-12)
    plain = plain_likelihood(working, theta)
    assert dense_likelihood(working, theta)[0] == pytest.approx(plain)


@pytest.mark.parametrize("subjects", [False, True])
def test_the_basis_and_its_check_approach_the_dense_likelihood(subjects):
    working, rng = working_model(1, 500, subjects), np.random.default_rng(2)
    states = np.exp(rng.normal([-1.5, -3, -4, 1, -1], 0.4, (8, 5)))
    states[::2, 2] = 0
    terms, tables = build_basis(working.z, working.weights, states, 0.01, Plan(120, 0.1, 1e-4, 900))
    sums = sum_rows(working, partial(terms.at, splines=terms.splines()))
    for theta in states:
        exact = dense_likelihood(working, theta)[0]
        selected = select_terms(tables, theta, 1e-7)
        assert reduced_likelihood(working, sums, selected, theta[-1])[0] == pytest.approx(
            exact, abs=0.05
        )
        for pivots in (choose_pivots(working, chosen, 2) for chosen in (theta[None], states)):
            assert AtPivots(working, theta, pivots).value == pytest.approx(exact, abs=0.1)


@pytest.mark.parametrize(("aim", "most_cost"), [(0.12, 300), (0.04, 400)])
def test_pivots_that_miss_the_aim_replace_a_basis_beyond_the_limit(aim, most_cost, monkeypatch):
    monkeypatch.setattr(route, "DENSE_ROWS", 100)
    monkeypatch.setattr(routing, "MOST_TERMS", 10)
    monkeypatch.setattr(routing, "MOST_COST", most_cost)
    working, rng = working_model(1, 500, False), np.random.default_rng(2)
    states = np.exp(rng.normal([-1, -2, -3, 1, -1], 0.4, (60, 5)))
    first = routing.rough_route(working, states, 0.01, 0, 7)
    chosen = routing.corrected_route(working, states, 0.01, first, 7, aim)
    exact = [dense_likelihood(working, theta)[0] for theta in states]
    assert aim < np.std(chosen.values(chosen.fine, states) - exact) < route.ERROR_LIMIT


def test_subjects_of_very_different_weight_are_interpolated_closely():
    working = working_model(3, 300, True)
    working = working._replace(weights=np.geomspace(0.03, 1e4, 100)[working.subject])
    z = working.z[:2]
    sums = sum_rows(working, lambda z: z[:2])
    none = np.empty(0, np.int64)
    selected = Selected(np.arange(2), np.ones(2), none, none, np.empty(0), 0.0)
    factor = np.triu(reduced_likelihood(working, sums, selected, 0.5)[1])
    covariance = np.diag(1 / working.weights) + 0.5 * (working.subject[:, None] == working.subject)
    columns = np.vstack([z, working.border])
    exact = columns @ np.linalg.solve(covariance, columns.T) + np.diag([1, 1, 0, 0, 0])
    np.testing.assert_allclose(np.diag(factor.T @ factor), np.diag(exact), rtol=1e-4)
