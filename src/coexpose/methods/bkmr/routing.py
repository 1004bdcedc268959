"""Choosing a route during warm-up.

The choice rests on measured errors and counted operations, never on the clock, so that a seed
gives one result.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr

from coexpose.arrays import Array
from coexpose.methods.bkmr.basis import Plan, build_basis
from coexpose.methods.bkmr.pivots import TOLERANCES, choose_pivots
from coexpose.methods.bkmr.reduced import count_sizes, select_terms
from coexpose.methods.bkmr.route import (
    DENSE,
    ERROR_LIMIT,
    PIVOTED,
    Route,
    error_of,
    exact_values,
    fits_densely,
    spaced,
    sums_of,
)
from coexpose.methods.bkmr.working import Working

FEW_ROWS = 160  # up to which the exact likelihood costs no more than an accurate basis
COARSE_ROWS = 6_000  # up to which a first basis tabulates its functions on coarse grids
MOST_TERMS = 4_000
ERROR_AIM, ROUGH_ERROR = 0.12, 0.7
CHECKED_STATES, TRIED_STATES = 16, 64
SWEEPS = (1, 2, 3, 4, 6, 10, 16)
# In microseconds: a step besides its likelihoods, and the dearest pivoted one that is worth having.
STEP_COST, MOST_COST = 200.0, 1e6
SMALL_COST = 100.0  # of a likelihood


class _Level(NamedTuple):
    least: float
    cost: float
    values: Array  # at the checked states


def rough_route(
    working: Working, states: Array, lowest: float, growth: int, evaluations: float
) -> Route:
    """One likelihood for the early rounds of warm-up, which only need to find the posterior."""
    route = _build(working, states, lowest, growth)
    levels = list(_levels(route, spaced(states, CHECKED_STATES // 2), lowest=0.1))
    close = (k for k in levels if error_of(k.values, levels[-1].values) <= ROUGH_ERROR)
    level = next(close, levels[-1])
    least, cost = level.least, level.cost
    if fits_densely(working) and _dense_cost(working) < cost:
        least, cost = DENSE, _dense_cost(working)
    return replace(route, cheap=least, fine=least, cost=STEP_COST + 2 * evaluations * cost)


def corrected_route(
    working: Working, states: Array, lowest: float, earlier: Route, evaluations: float, aim: float
) -> Route:
    """The pair of likelihoods that should mix fastest among `states`, the fine one within `aim`.

    An `aim` of zero asks for the exact likelihood.
    """
    dense = aim == 0 or _has_few_rows(working)
    # Summing the rows again is dear, so a basis that was checked is tried first.
    reused = earlier.checked and earlier.working is working and not dense
    route = earlier if reused else _build(working, states, lowest, earlier.growth)
    checked = spaced(states, CHECKED_STATES * (1 + _has_few_rows(working)))
    exact = route.values(DENSE, checked) if dense else exact_values(route, checked)
    while True:
        levels, outdone = [], False
        for level in _levels(route, checked, 0.0):
            levels.append(level)
            error = error_of(level.values, exact)
            # The error lies in rare states, and so in small PIPs. Go on while that costs little.
            if error <= (aim or ERROR_AIM) and (dense or level.cost > SMALL_COST):
                break
            if outdone := fits_densely(working) and level.cost > _dense_cost(working):
                break
        dense = dense or (outdone and error > aim)
        exhausted = _plan(working, route.growth + 1) == _plan(working, route.growth) and not reused
        if error <= aim or exhausted or route.pivots is not None or dense:
            break
        route, reused = _build(working, states, lowest, route.growth + (not reused)), False
    route = replace(route, pivots=None, checked=True)
    in_full = _Level(DENSE, _dense_cost(working), exact)
    # A run that asks for more than the usual accuracy has already found a basis too coarse.
    if dense or (aim < ERROR_AIM and fits_densely(working)):
        return _fastest(route, [*levels, in_full], states, evaluations)
    if error <= aim:
        return _fastest(route, levels, states, evaluations)
    # Pivots are dear. Short of the aim they pay only where the basis could not converge.
    needed, in_basis = ERROR_LIMIT if error > ERROR_LIMIT else aim, levels
    for trial, level in _pivoted(route, states, checked):
        if (error := error_of(level.values, exact)) <= needed:
            route, levels, needed = trial, [*in_basis, level], error
        if error <= aim:
            return _fastest(route, levels, states, evaluations)
    if fits_densely(working) and (working.shape > 0 or error > ERROR_LIMIT):
        route, levels = replace(route, pivots=None), [*in_basis, in_full]
    return _fastest(route, levels, states, evaluations)


def _pivoted(route: Route, states: Array, checked: Array) -> Iterator[tuple[Route, _Level]]:
    """Ever finer likelihoods from pivots, which are chosen in other states than the `checked`."""
    working = route.working
    if working.shape == 0:
        return  # other outcomes need h at every row, at every step
    most = min(MOST_COST, _dense_cost(working)) if fits_densely(working) else MOST_COST
    likely = np.vstack([spaced(np.roll(states, 2, axis=0), 6), _roughest(states)])
    for tolerance in TOLERANCES:
        pivots = choose_pivots(working, likely, tolerance)
        cost = _pivot_cost(len(working.weights), pivots.shape[1])
        if cost > most:
            return
        trial = replace(route, pivots=pivots)
        yield trial, _Level(PIVOTED, cost, trial.values(PIVOTED, checked))


def _fastest(route: Route, levels: list[_Level], states: Array, evaluations: float) -> Route:
    """The last level decides. Choose the one that proposes, and its sweeps."""
    n, latent, fine = len(route.working.weights), route.working.shape == 0, levels[-1]
    # Other outcomes also draw h and the likelihood of every row at each decision.
    rows = latent * (500 + (2 * fine.cost if fine.least == DENSE else 0.4 * n))

    def cost(level: _Level, sweeps: int) -> float:
        return STEP_COST + rows + fine.cost + sweeps * evaluations * level.cost

    # A few states would often miss those in which a coarse likelihood traps the chains.
    finest = [level for level in levels if level.least > 0][-1]
    tried = spaced(states, TRIED_STATES if finest.cost < 10 * STEP_COST else CHECKED_STATES)
    reference, floor = route.values(finest.least, tried), error_of(finest.values, fine.values)
    errors = {
        level.least: np.hypot(error_of(route.values(level.least, tried), reference), floor)
        for level in levels
        if level.least > finest.least
    } | {finest.least: floor, fine.least: 0.0}

    def cost_of_a_draw(choice: tuple[_Level, int]) -> float:
        # Most of a state is forgotten in a sweep or two, and a part of it much more slowly.
        moved = 1 - 0.8 * np.exp(-choice[1] / 1.3) - 0.2 * np.exp(-choice[1] / 6)
        error = min(errors[choice[0].least], 10)
        # Chains also stick where the error is large.
        accepted = 2 * ndtr(-error * np.sqrt(moved / 2)) * np.exp(-(error**2))
        return cost(*choice) * (2 / (accepted * moved) - 1)

    choices = [(level, sweeps) for level in levels if level.least != PIVOTED for sweeps in SWEEPS]
    level, sweeps = min(choices, key=cost_of_a_draw)
    return replace(
        route, cheap=level.least, fine=fine.least, sweeps=sweeps, cost=cost(level, sweeps)
    )


def _has_few_rows(working: Working) -> bool:
    return len(working.weights) <= FEW_ROWS


def _plan(working: Working, growth: int) -> Plan:
    n = len(working.weights)
    if _has_few_rows(working):
        return Plan(nodes=48, step=0.25, threshold=0.03, most=min(max(2 * n, 300), 1_200))
    # With subjects there is a matrix of sums for each of their sizes.
    matrices = 1 + count_sizes(
        np.bincount(working.subject, working.weights[: len(working.subject)])
    )
    most = min(600 * 2**growth, MOST_TERMS, int(np.sqrt(4 * MOST_TERMS**2 / matrices)))
    most = min(most, max(n, 600)) if fits_densely(working) else most
    threshold = 0.001 / 3 ** min(growth, 1)
    if n <= COARSE_ROWS and growth < 2:
        return Plan(nodes=48, step=0.25, threshold=threshold, most=most)
    return Plan(nodes=120, step=0.1, threshold=threshold, most=most)


def _build(working: Working, states: Array, lowest: float, growth: int) -> Route:
    plan, likely = _plan(working, growth), np.vstack([spaced(states, 48), _roughest(states)])
    terms, tables = build_basis(working.z, working.weights, likely, lowest, plan)
    return Route(working, terms, tables, sums_of(working, terms), DENSE, DENSE, 2, 0.0, growth)


def _roughest(states: Array) -> Array:
    return states[np.unique(states[:, :-2].argmax(axis=0))]


def _levels(route: Route, states: Array, lowest: float) -> Iterator[_Level]:
    """Ever finer likelihoods in the route's basis."""
    border, classes = len(route.working.border), len(route.sums.sizes)
    lowest = max(lowest, _plan(route.working, route.growth).threshold)
    for threshold in 10 ** np.arange(1, np.log10(0.9 * lowest), -0.5):
        least = float(threshold / route.working.weights.sum())
        sizes = np.array([len(select_terms(route.tables, t, least).terms) for t in states]) + border
        cost = 5 + (0.003 + 0.001 * classes) * sizes**2 + _cholesky_cost(sizes)
        yield _Level(least, cost.mean(), route.values(least, states))


def _cholesky_cost(size: Any) -> Any:
    return size**2 * (size + 150) / 150_000


def _pivot_cost(n: int, rank: int) -> float:
    return n * rank * (0.006 + rank / 45_000) + 2 * _cholesky_cost(rank)


def _dense_cost(working: Working) -> float:
    n = len(working.weights)
    return 5 + n**2 * (0.0008 + 0.00005 * len(working.border)) + _cholesky_cost(n)
