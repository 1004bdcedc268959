"""Which likelihoods a chain uses: a cheap one that proposes, and a fine one that decides.

Both are named by the least prior variance of a term that they keep, or are DENSE or PIVOTED.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from coexpose.arrays import Array
from coexpose.methods.bkmr.basis import Tables, Terms
from coexpose.methods.bkmr.conditional import AtPivots, AtRows, Collapsed, Conditional, InBasis
from coexpose.methods.bkmr.pivots import TOLERANCES, choose_pivots
from coexpose.methods.bkmr.reduced import Sums, sum_rows
from coexpose.methods.bkmr.walk import log_likelihood
from coexpose.methods.bkmr.working import Working
from coexpose.sampling.parallel import shared_map
from coexpose.storage.records import record

DENSE, PIVOTED = 0.0, -1.0
DENSE_ROWS = 2_000  # up to which the exact likelihood stands in for a basis that is too coarse
DENSE_CHECK_ROWS = 1_000  # up to which it is a cheaper check than pivots are
SETTLED = 0.15  # a change in the log-likelihood, at a third of the tolerance
ERROR_LIMIT = 0.3  # on the SD, over the states visited, of the error in the log-likelihood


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
    pivots: Array | None = None  # (p, rank) if the fine likelihood is PIVOTED
    checked: bool = False  # against a more exact likelihood

    def __deepcopy__(self, memo: Any) -> Self:
        """The chains share one route, and nothing changes it."""
        return self

    def value(self, least: float, theta: Array) -> float:
        if least == PIVOTED:
            return self.conditional(theta).value
        return log_likelihood(self.working, self.tables, self.sums, least, theta)

    def values(self, least: float, states: Array) -> Array:
        return np.array(list(shared_map(partial(self.value, least), states)))

    def conditional(self, theta: Array) -> Conditional:
        if self.pivots is not None:
            return AtPivots(self.working, theta, self.pivots)
        if self.fine != DENSE:
            return InBasis(self.working, theta, self.tables, self.sums, self.fine)
        return (Collapsed if self.working.shape > 0 else AtRows)(self.working, theta)

    @cached_property
    def _columns(self) -> Array:
        return np.vstack([self.working.border[:-1], self.terms.at(self.working.z)])

    def predictor(self, draws: Array) -> Array:
        """(draws, n) from a conditional's draws."""
        if self.fine != DENSE:
            used = np.flatnonzero(draws.any(axis=0))
            return sum(draws[:, run] @ self._columns[run] for run in _runs(used))  # type: ignore
        q = len(self.working.border) - 1
        return draws[:, :q] @ self.working.border[:-1] + draws[:, q:]

    def carried(self, working: Working) -> Self | None:
        """The same basis and likelihoods on similar data, unless those lie beyond the basis."""
        nodes = self.terms.nodes
        if self.fine != DENSE and (working.z.clip(nodes[:, :1], nodes[:, -1:]) != working.z).any():
            return None
        return replace(self, working=working, sums=sums_of(working, self.terms))

    def error(self, states: Array) -> float:
        """That of the fine likelihood at `states`."""
        return error_of(self.values(self.fine, states), exact_values(self, states))


def fits_densely(working: Working) -> bool:
    return len(working.weights) <= DENSE_ROWS


def exact_values(route: Route, states: Array) -> Array:
    """The dense log-likelihood, or for many rows a pivoted one that has stopped changing."""
    working = route.working
    if len(working.weights) <= min(DENSE_CHECK_ROWS, DENSE_ROWS):
        return route.values(DENSE, states)

    def values(tolerance: float, thetas: Array) -> Array:
        def value(theta: Array) -> float:
            return AtPivots(working, theta, choose_pivots(working, theta[None], tolerance)).value

        return np.array(list(shared_map(value, thetas)))

    # Two states show how tight a tolerance the data need.
    before = values(TOLERANCES[1], states[:2])
    for tolerance in TOLERANCES[2:]:
        first = values(tolerance, states[:2])
        if abs(first - before).max() < SETTLED:
            break
        before = first
    return np.r_[first, values(tolerance, states[2:])]


def error_of(values: Array, exact: Array) -> float:
    difference = values - exact
    return float(difference.std()) if np.isfinite(difference).all() else np.inf


def sums_of(working: Working, terms: Terms) -> Sums:
    return sum_rows(working, partial(terms.at, splines=terms.splines()))


def _runs(indices: Array) -> Iterator[slice]:
    """Slices that cover sorted indices. A slice, unlike a list of rows, is not copied."""
    for run in np.split(indices, np.flatnonzero(np.diff(indices) > 4) + 1):
        yield slice(run[0], run[-1] + 1)


def spaced(states: Array, count: int) -> Array:
    return states[np.unique(np.linspace(0, len(states) - 1, count).astype(int))]
