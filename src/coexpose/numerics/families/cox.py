"""Cox's partial likelihood, with Efron's ties and delayed entry.

Row i is at risk at the event times numbered start[i] <= k < stop[i], so one sort serves every
later step. Of the d events at one time, the l-th has the denominator S - (l/d) T, where S sums
the risk w exp(eta) over the risk set and T over those events.
"""

from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import ArrayLike

from coexpose.arrays import Array
from coexpose.numerics.designs import ModelMatrix
from coexpose.numerics.families.base import Expansion, Family
from coexpose.numerics.risk_sets import RiskSets


class _Rows(NamedTuple):
    start: Array
    stop: Array
    event: Array
    times: int


class Cox(Family):
    """A row is at risk when entry < t <= time. The design takes no intercept.

    `curvature` is each row's expected number of events: the Hessian in eta is that diagonal less
    a term for the risk sets, which `information` includes.
    """

    has_intercept = False

    def __init__(
        self,
        time: ArrayLike,
        event: ArrayLike,
        entry: ArrayLike | None = None,
        *,
        weights: ArrayLike | None = None,
        frequency: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> None:
        super().__init__(event, weights=weights, frequency=frequency, offset=offset)
        time, happened = np.asarray(time, dtype=np.float64), self.y > 0
        self.event_times: Array = np.unique(time[happened])
        entries = None if entry is None else np.asarray(entry, np.float64)
        start, stop, times = RiskSets.at(self.event_times, time, entries)
        if np.any(happened & (start >= stop)) or np.any(start > stop):
            raise ValueError("Entry must come before the event or censoring.")
        self._rows = _Rows(start, stop, happened, times)

    def expand(self, eta: Array) -> Expansion:
        log_risk, risk, sums = self._efron(eta)
        events = self.weights * self.y
        expected = risk * _while_at_risk(self._rows, sums[1], sums[2])
        loss = float(sums[0].sum() - events @ log_risk)
        return Expansion(eta, 2 * loss, events - expected, expected)

    def mean(self, eta: Array) -> Array:
        """The relative hazard."""
        return np.exp(eta)

    def information(self, design: ModelMatrix, at: Expansion) -> Array:
        _, risk, (_, _, _, ss, st, tt) = self._efron(at.eta)
        at_risk, ending = _risk_sums(self._rows, risk, np.ascontiguousarray(design.dense()))
        tied = np.flatnonzero(tt)
        cross = (ending[tied] * tt[tied, None] / 2 - at_risk[tied] * st[tied, None]).T @ ending[
            tied
        ]
        at_risk *= np.sqrt(ss)[:, None]
        gram = design.gram(at.curvature)
        information = gram - at_risk.T @ at_risk - cross - cross.T
        # A column that is constant within every risk set leaves only rounding error.
        varies = information.diagonal() > 1e-12 * gram.diagonal()
        return np.asarray(information * np.outer(varies, varies))

    def information_times(self, columns: Array, at: Expansion) -> Array:
        """Minus the Hessian in eta, times each row of `columns` (k, n)."""
        matrix = np.ascontiguousarray(columns.T)
        return at.curvature * columns - self._risk_set_means(matrix, at)[0].T

    def _risk_set_means(self, matrix: Array, at: Expansion) -> tuple[Array, Array]:
        """The columns' risk-set means: summed over each row's expected events, and by time."""
        _, risk, sums = self._efron(at.eta)
        _, s, t, ss, st, tt = sums[..., None]
        at_risk, ending = _risk_sums(self._rows, risk, matrix)
        steps, spared = ss * at_risk - st * ending, st * at_risk - tt * ending
        accrued = np.empty(matrix.shape, order="F")
        for j in range(matrix.shape[1]):
            accrued[:, j] = risk * _while_at_risk(
                self._rows, steps[:, j].copy(), spared[:, j].copy()
            )
        return accrued, s * at_risk - t * ending

    def row_scores(self, design: ModelMatrix, at: Expansion) -> Array:
        """Score residuals, which allow for each row's part in other rows' risk sets."""
        rows, matrix = self._rows, np.ascontiguousarray(design.dense())
        accrued, by_time = self._risk_set_means(matrix, at)
        scores = at.score[:, None] * matrix + accrued
        events = np.flatnonzero(rows.event & (self.weights > 0))
        when, weights = rows.stop[events] - 1, self.weights[events]
        share = weights / np.bincount(when, weights)[when]
        scores[events] -= share[:, None] * by_time[when]
        return scores

    def _efron(self, eta: Array) -> tuple[Array, Array, Array]:
        log_risk = eta + self.offset
        log_risk -= (log_risk.max() + log_risk.min()) / 2
        risk = self.weights * np.exp(log_risk)
        return log_risk, risk, _efron_sums(self._rows, risk, self.weights, self.frequency)


@njit(cache=True, nogil=True)
def _risk_sums(rows: _Rows, risk: Array, matrix: Array) -> tuple[Array, Array]:
    """Sums of risk times each column, over each risk set and over each time's events."""
    start, stop, event, times = rows
    at_risk, ending = np.zeros((times, matrix.shape[1])), np.zeros((times, matrix.shape[1]))
    arrivals = np.zeros(times, np.int64)
    for i in range(len(risk)):
        first, last = start[i], stop[i] - 1
        if last < first or risk[i] == 0:
            continue
        arrivals[last] += 1
        target = ending if event[i] else at_risk
        for j in range(matrix.shape[1]):
            target[last, j] += risk[i] * matrix[i, j]
        if first > 0:
            arrivals[first - 1] -= 1
            for j in range(matrix.shape[1]):
                at_risk[first - 1, j] -= risk[i] * matrix[i, j]
    running = np.zeros(matrix.shape[1])
    present = 0
    for k in range(times - 1, -1, -1):
        present += arrivals[k]
        for j in range(matrix.shape[1]):
            # An empty risk set clears the rounding left by those who entered late.
            running[j] = running[j] + at_risk[k, j] + ending[k, j] if present else 0.0
            at_risk[k, j] = running[j]
    return at_risk, ending


@njit(cache=True, nogil=True, error_model="numpy")
def _efron_sums(rows: _Rows, risk: Array, weights: Array, frequency: Array) -> Array:
    """For each time, sums over its events of log D, 1/D, f/D, 1/D^2, f/D^2 and f^2/D^2.

    D is the denominator and f = l/d. Each term carries the events' mean weight, as in R.
    """
    _, stop, event, times = rows
    at_risk, ending = _risk_sums(rows, risk, np.ones((len(risk), 1)))
    weight, count = np.zeros(times), np.zeros(times)
    for i in range(len(risk)):
        if event[i] and weights[i] > 0:
            weight[stop[i] - 1] += weights[i]
            count[stop[i] - 1] += frequency[i]
    sums = np.zeros((6, times))
    for k in range(times):
        ties = int(np.ceil(count[k]))
        for tie in range(ties):
            f = tie / ties
            denominator = at_risk[k, 0] - f * ending[k, 0]
            once = weight[k] / ties / denominator
            twice = once / denominator
            sums[0, k] += weight[k] / ties * np.log(denominator)
            sums[1, k] += once
            sums[2, k] += once * f
            sums[3, k] += twice
            sums[4, k] += twice * f
            sums[5, k] += twice * f * f
    return sums


@njit(cache=True, nogil=True)
def _while_at_risk(rows: _Rows, steps: Array, spared: Array) -> Array:
    """Each row's sum of `steps` over its times at risk, less `spared` at its own event."""
    start, stop, event, times = rows
    total = np.zeros(times + 1)
    for k in range(times):
        total[k + 1] = total[k] + steps[k]
    out = np.empty(len(stop))
    for i in range(len(stop)):
        out[i] = total[stop[i]] - total[start[i]] - (spared[stop[i] - 1] if event[i] else 0.0)
    return out
