"""Repeated Gaussian measures: a subject's rows have covariance scale * (Z G Z' + P).

Z holds a one and, with a random slope, the visit; P is the identity or AR(1). A Kalman filter
applies the inverse Cholesky factor in O(n p), after which rows are independent and any Gaussian
fit applies.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from numba import njit
from scipy import optimize, special

from coexpose.arrays import Array
from coexpose.numerics.families import Gaussian
from coexpose.numerics.identifiability import ConvergenceError
from coexpose.numerics.penalised import Penalty, Solution, fit
from coexpose.numerics.smoothing import criterion, select


class Visits:
    """Who each row belongs to and when, and the parts of the covariance. Rows are in any order."""

    def __init__(
        self, subject: Array, visit: Array | None = None, *, slope: bool = False, ar1: bool = False
    ) -> None:
        if visit is None and (slope or ar1):
            raise ValueError("A random slope and AR(1) errors need the visits.")
        time = np.zeros(len(subject)) if visit is None else np.asarray(visit, dtype=np.float64)
        self.slope, self.ar1 = slope, ar1
        self.order = np.lexsort((time, subject))
        ordered, time = np.asarray(subject)[self.order], time[self.order]
        self.first = np.r_[True, ordered[1:] != ordered[:-1]]
        gaps = np.where(self.first, 0.0, np.diff(time, prepend=0))
        later = gaps[~self.first]
        if ar1 and not (len(later) and later.all()):
            raise ValueError("AR(1) errors need distinct visits within each subject.")
        # The correlation is that of visits a typical gap apart, so the unit of time is immaterial.
        self.gap = float(np.quantile(later, 0.5, method="lower")) if ar1 else 1.0
        self.lags, self.lag_of_row = np.unique((gaps / self.gap).round(9), return_inverse=True)
        self.centre, self.spread = float(time.mean()), float(time.std()) or 1.0
        self.time = (time - self.centre) / self.spread

    @property
    def start(self) -> Array:
        """Parameters: G's lower Cholesky factor by rows, then the correlation on an open scale."""
        return np.array([1.0] + [0.0, 0.5] * self.slope + [0.2] * self.ar1)


@dataclass(frozen=True)
class Whitening:
    """One value of the covariance, relative to the errors' variance."""

    visits: Visits
    parameters: Array

    @cached_property
    def effects(self) -> Array:
        """G (2, 2), for the intercept and the standardised visit."""
        a, b, c = self.parameters[:3] if self.visits.slope else (self.parameters[0], 0.0, 0.0)
        return np.array([[a * a, a * b], [a * b, b * b + c * c]])

    @property
    def effects_in_visit_units(self) -> Array:
        """G (2, 2), for the intercept at visit zero and the slope per unit of visit."""
        visits = self.visits
        change = np.array([[1, -visits.centre / visits.spread], [0, 1 / visits.spread]])
        return change @ self.effects @ change.T

    @property
    def correlation(self) -> float:
        """Of errors `visits.gap` apart. It can be negative only where gaps are whole multiples."""
        if not self.visits.ar1:
            return 0.0
        bounded = np.clip(self.parameters[-1], -30, 8)
        if np.all(self.visits.lags % 1 == 0):
            return float(np.tanh(max(bounded, -8)))
        return float(special.expit(bounded))

    @cached_property
    def _filter(self) -> Array:
        visits = self.visits
        carried = np.where(visits.lags > 0, self.correlation**visits.lags, 0.0)
        return _gains(visits.first, visits.time, carried[visits.lag_of_row], self.effects)

    def __call__(self, values: Array) -> Array:
        """Whiten a vector or the columns of a matrix. Each row stays with its subject."""
        matrix = np.ascontiguousarray(values, dtype=np.float64).reshape(len(values), -1)
        white = _whiten(self.visits.order, self.visits.first, self._filter, matrix)
        return white.reshape(values.shape)

    def log_determinant(self, weights: Array | None = None) -> float:
        """Summed over subjects, each counted as often as its rows' `weights` say."""
        logs = -np.log(self._filter[:, 1] ** 2)
        return float(logs.sum() if weights is None else weights[self.visits.order] @ logs)


class MixedSolution(NamedTuple):
    solution: Solution  # of the whitened rows
    whitening: Whitening
    criterion: float  # minus the (restricted) log-likelihood
    scale: float  # the errors' variance, as the criterion estimates it


def fit_mixed(
    design: Array,
    y: Array,
    visits: Visits,
    penalties: Sequence[Penalty] = (),
    method: Literal["reml", "ml"] = "reml",
    *,
    weights: Array | None = None,
    start: Array | None = None,
) -> MixedSolution:
    """Estimate the covariance, and any smoothing parameters, with the coefficients.

    `weights` must be the same for all of a subject's rows. `start` holds covariance parameters.
    """

    def solve(parameters: Array, smoothing: Array | None) -> MixedSolution:
        whitening = Whitening(visits, parameters)
        columns, family = whitening(design), Gaussian(whitening(y), weights=weights)
        if smoothing is None:
            solution = select(columns, family, penalties, method)
        else:
            solution = fit(columns, family, penalties, smoothing)
        value = criterion(solution, method) + whitening.log_determinant(weights) / 2
        flat = design.shape[1] - sum(penalty.rank for penalty in penalties)
        scale = solution.penalised_deviance / (family.n - flat * (method == "reml"))
        return MixedSolution(solution, whitening, value, scale)

    best = solve(visits.start if start is None else start, None)
    # The covariance and the smoothing are nearly orthogonal, so taking turns converges at once.
    for _ in range(50):
        found = optimize.minimize(
            lambda parameters, smoothing: solve(parameters, smoothing).criterion / len(y),
            best.whitening.parameters,
            args=(best.solution.smoothing,),
            method="BFGS",
            jac="3-point",
            options={"gtol": 1e-7},
        )
        if not np.abs(found.jac).max() < 1e-4:
            break
        previous, best = best, solve(found.x, None)
        if best.whitening.effects.max() > 1e12:  # the errors' variance is on its way to zero
            break
        if not penalties or previous.criterion - best.criterion < 1e-6:
            return best
    raise ConvergenceError


@njit(cache=True, nogil=True, error_model="numpy")
def _gains(first: Array, time: Array, carried: Array, effects: Array) -> Array:
    """By sorted row: the AR coefficient, 1 / SD of the innovation, Z's row, and the gain."""
    out = np.empty((len(first), 6))
    aa = ab = bb = 0.0
    for i in range(len(first)):
        phi = carried[i]
        if first[i]:
            aa, ab, bb = effects[0, 0], effects[0, 1], effects[1, 1]
        one, visit = 1 - phi, time[i] - phi * time[i - 1]
        a, b = aa * one + ab * visit, ab * one + bb * visit
        variance = 1 - phi * phi + one * a + visit * b
        out[i, 0], out[i, 1], out[i, 2], out[i, 3] = phi, 1 / np.sqrt(variance), one, visit
        out[i, 4], out[i, 5] = a / variance, b / variance
        aa, ab, bb = aa - a * a / variance, ab - a * b / variance, bb - b * b / variance
    return out


@njit(cache=True, nogil=True)
def _whiten(order: Array, first: Array, gains: Array, matrix: Array) -> Array:
    out = np.empty_like(matrix)
    intercept, slope = np.zeros(matrix.shape[1]), np.zeros(matrix.shape[1])
    for i in range(len(order)):
        row, before = order[i], order[i - 1]
        phi, inverse_sd, one, visit = gains[i, 0], gains[i, 1], gains[i, 2], gains[i, 3]
        to_intercept, to_slope, kept = gains[i, 4], gains[i, 5], 0.0 if first[i] else 1.0
        for j in range(matrix.shape[1]):
            a, b = kept * intercept[j], kept * slope[j]
            surprise = matrix[row, j] - phi * matrix[before, j] - one * a - visit * b
            out[row, j] = surprise * inverse_sd
            intercept[j], slope[j] = a + to_intercept * surprise, b + to_slope * surprise
    return out
