"""Which likelihoods a chain uses: a cheap one that proposes, and a fine one that decides.

Both are named by the least prior variance of a term that they keep; zero is the dense likelihood.
The choice rests on measured errors and counted operations, never on the clock, so that a seed
gives one result.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import ndtr

from coexpose.arrays import Array
from coexpose.methods.bkmr.basis import Plan, Tables, Terms, build_basis
from coexpose.methods.bkmr.check import pivoted_likelihood
from coexpose.methods.bkmr.conditional import AtRows, Collapsed, Conditional, InBasis
from coexpose.methods.bkmr.reduced import Sums, count_sizes, select_terms, sum_rows
from coexpose.methods.bkmr.walk import log_likelihood
from coexpose.methods.bkmr.working import Working
from coexpose.storage.records import record

DENSE = 0.0
DENSE_ROWS = 2_000  # up to which the fine likelihood is the exact one
LATENT_ROWS = 400  # above which other outcomes, whose dense steps cost far more, prefer a basis
MOST_TERMS = 4_000
# The SD, over the states visited, of the error in the log-likelihood.
ERROR_LIMIT, ERROR_AIM, ROUGH_ERROR = 0.3, 0.12, 0.7
CHECKED_STATES = 16
SWEEPS = (1, 2, 3, 4, 6, 10, 16)
STEP_COST = 200.0  # microseconds, besides the likelihoods


@record("bkmr.Route")
class Route:
    working: Working
    terms: Terms
    tables: Tables
    sums: Sums
    cheap: float
    fine: float
    sweeps: int  # on the cheap likelihood, between two decisions
    cost: float  # of a step, in microseconds
    growth: int = 0  # how often the basis has been enlarged

    def __deepcopy__(self, memo: Any) -> Self:
        """The chains share one route, and nothing changes it."""
        return self

    def value(self, least: float, theta: Array) -> float:
        return log_likelihood(self.working, self.tables, self.sums, least, theta)

    def conditional(self, theta: Array) -> Conditional:
        if self.fine != DENSE:
            return InBasis(self.working, theta, self.tables, self.sums, self.fine)
        return (Collapsed if self.working.shape > 0 else AtRows)(self.working, theta)

    @cached_property
    def _columns(self) -> Array:
        return np.vstack([self.working.border[:-2], self.terms.at(self.working.z)])

    def predictor(self, draws: Array) -> Array:
        """(draws, n) from a conditional's draws."""
        if self.fine != DENSE:
            used = np.flatnonzero(draws.any(axis=0))
            return sum(draws[:, run] @ self._columns[run] for run in _runs(used))  # type: ignore
        q = len(self.working.border) - 2
        return draws[:, :q] @ self.working.border[:-2] + draws[:, q:]

    def carried(self, working: Working) -> Self | None:
        """The same basis and likelihoods on similar data, unless those lie beyond the basis."""
        nodes = self.terms.nodes
        if self.fine != DENSE and (working.z.clip(nodes[:, :1], nodes[:, -1:]) != working.z).any():
            return None
        return replace(self, working=working, sums=_sums(working, self.terms))

    def error(self, states: Array) -> float:
        """That of the fine likelihood at `states`."""
        exact = _exact_values(self, states)
        return _error(np.array([self.value(self.fine, theta) for theta in states]), exact)


def _runs(indices: Array) -> Iterator[slice]:
    """Slices that cover sorted indices. A slice, unlike a list of rows, is not copied."""
    for run in np.split(indices, np.flatnonzero(np.diff(indices) > 4) + 1):
        yield slice(run[0], run[-1] + 1)


def spaced(states: Array, count: int) -> Array:
    return states[np.unique(np.linspace(0, len(states) - 1, count).astype(int))]


class _Level(NamedTuple):
    least: float
    cost: float
    values: Array  # at the checked states


def rough_route(
    working: Working, states: Array, lowest: float, growth: int, evaluations: float
) -> Route:
    """One likelihood for the early rounds of warm-up, which only need to find the posterior."""
    route, plan = _build(working, states, lowest, growth)
    levels = list(_levels(route, spaced(states, CHECKED_STATES // 2), plan, lowest=0.1))
    close = (k for k in levels if _error(k.values, levels[-1].values) <= ROUGH_ERROR)
    level = next(close, levels[-1])
    least, cost = level.least, level.cost
    if len(working.weights) <= DENSE_ROWS and _dense_cost(working) < cost:
        least, cost = DENSE, _dense_cost(working)
    return replace(route, cheap=least, fine=least, cost=STEP_COST + 2 * evaluations * cost)


def corrected_route(
    working: Working, states: Array, lowest: float, growth: int, evaluations: float, aim: float
) -> Route:
    """The pair of likelihoods that should mix fastest among `states`, the fine one within `aim`."""
    route, plan = _build(working, states, lowest, growth)
    dense = len(working.weights) <= DENSE_ROWS
    checked = spaced(states, CHECKED_STATES * (2 if dense else 1))
    exact = _exact_values(route, checked)
    while True:
        levels = []
        for level in _levels(route, checked, plan, plan.threshold):
            levels.append(level)
            if accurate := _error(level.values, exact) <= aim:
                break
        if accurate or _prefers_dense(working) or _plan(working, route.growth + 1) == plan:
            break
        route, plan = _build(working, states, lowest, route.growth + 1)
    n, latent = len(working.weights), working.shape == 0
    # A run that asks for more than the usual accuracy has already found a basis too coarse.
    dense = dense and (_prefers_dense(working) or not accurate or aim < ERROR_AIM)
    if dense:
        levels.append(_Level(DENSE, _dense_cost(working), exact))
    fine = levels[-1]
    # Other outcomes also draw h and the likelihood of every row at each decision.
    rows = latent * (500 + (2 * fine.cost if dense else 0.4 * n))

    def cost(level: _Level, sweeps: int) -> float:
        return STEP_COST + rows + fine.cost + sweeps * evaluations * level.cost

    def cost_of_a_draw(choice: tuple[_Level, int]) -> float:
        # Most of a state is forgotten in a sweep or two, and a part of it much more slowly.
        moved = 1 - 0.8 * np.exp(-choice[1] / 1.3) - 0.2 * np.exp(-choice[1] / 6)
        error = min(_error(choice[0].values, fine.values), 10)
        # Chains also stick where the error is large.
        accepted = 2 * ndtr(-error * np.sqrt(moved / 2)) * np.exp(-(error**2) / 2)
        return cost(*choice) * (2 / (accepted * moved) - 1)

    choices = [(level, sweeps) for level in levels for sweeps in SWEEPS]
    level, sweeps = min(choices, key=cost_of_a_draw)
    return replace(
        route, cheap=level.least, fine=fine.least, sweeps=sweeps, cost=cost(level, sweeps)
    )


def _prefers_dense(working: Working) -> bool:
    n = len(working.weights)
    return n <= DENSE_ROWS and (working.shape > 0 or n <= LATENT_ROWS)


def _plan(working: Working, growth: int) -> Plan:
    n = len(working.weights)
    if _prefers_dense(working):
        return Plan(nodes=48, step=0.25, threshold=0.03, most=min(max(2 * n, 300), 1_200))
    # With subjects there is a matrix of sums for each of their sizes.
    matrices = 1 + count_sizes(
        np.bincount(working.subject, working.weights[: len(working.subject)])
    )
    most = min(600 * 2**growth, MOST_TERMS, int(np.sqrt(4 * MOST_TERMS**2 / matrices)))
    most = min(most, max(n, 600)) if n <= DENSE_ROWS else most
    return Plan(nodes=120, step=0.1, threshold=0.01 / 3 ** min(growth, 3), most=most)


def _build(working: Working, states: Array, lowest: float, growth: int) -> tuple[Route, Plan]:
    plan = _plan(working, growth)
    roughest = states[np.unique(states[:, :-2].argmax(axis=0))]
    likely = np.vstack([spaced(states, 48), roughest])
    terms, tables = build_basis(working.z, working.weights, likely, lowest, plan)
    return Route(working, terms, tables, _sums(working, terms), DENSE, DENSE, 2, 0.0, growth), plan


def _sums(working: Working, terms: Terms) -> Sums:
    return sum_rows(working, partial(terms.at, splines=terms.splines()))


def _levels(route: Route, states: Array, plan: Plan, lowest: float) -> Iterator[_Level]:
    """Ever finer likelihoods in the route's basis."""
    border, classes = len(route.working.border), len(route.sums.sizes)
    for threshold in 10 ** np.arange(1, np.log10(0.9 * max(lowest, plan.threshold)), -0.5):
        least = float(threshold / route.working.weights.sum())
        sizes = np.array([len(select_terms(route.tables, t, least).terms) for t in states]) + border
        cost = 5 + (0.003 + 0.001 * classes) * sizes**2 + _cholesky_cost(sizes)
        yield _Level(least, cost.mean(), np.array([route.value(least, t) for t in states]))


def _exact_values(route: Route, states: Array) -> Array:
    dense = len(route.working.weights) <= DENSE_ROWS
    value = partial(route.value, DENSE) if dense else partial(pivoted_likelihood, route.working)
    return np.array([value(theta) for theta in states])


def _error(values: Array, exact: Array) -> float:
    difference = values - exact
    return float(difference.std()) if np.isfinite(difference).all() else np.inf


def _cholesky_cost(size: Any) -> Any:
    return size**2 * (size + 150) / 150_000


def _dense_cost(working: Working) -> float:
    n = len(working.weights)
    return 5 + n**2 * (0.0008 + 0.00005 * len(working.border)) + _cholesky_cost(n)
