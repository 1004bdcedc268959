"""The sampler for normal and log-normal margins, where the copula is multivariate regression.

Complete rows enter only through their sums of squares, so they cost nothing a step. With
inverse-gamma(a, b) variances and a uniform correlation matrix, the covariance has the prior density
prod_j f(Sigma_jj), where f(v) = v^-(a + (q + 1) / 2) exp(-b / v) (Barnard et al. 2000).
"""

import math

import numpy as np
from numba import njit

from coexpose.arrays import Array
from coexpose.methods.copula.biomarkers import Biomarkers
from coexpose.methods.copula.model import CopulaSampler
from coexpose.methods.copula.prior import CopulaPrior
from coexpose.numerics.small_matrices import solve_upper
from coexpose.sampling.latent_normal import (
    Hidden,
    draw_cells,
    draw_coefficients,
    hidden_cells,
    inverse_wishart,
    invert,
)
from coexpose.sampling.sampler import Trace
from coexpose.storage.records import record

# Sweeps for each kept draw. Checking convergence costs more than sweeps do, so fewer and less
# correlated draws end a run sooner.
SWEEPS = 3


@record("copula.GibbsState")
class GibbsState:
    covariance: Array  # (q, q)
    w: Array  # (incomplete rows, q), with their hidden cells filled


class GibbsSampler(CopulaSampler[GibbsState]):
    max_draws = 10_000

    def __init__(self, data: Biomarkers, prior: CopulaPrior, independent: bool) -> None:
        super().__init__(data, prior, independent)
        incomplete = (self.low < self.high).any(axis=1)
        w = self.high[~incomplete]
        self.xw, self.ww = self.x[~incomplete].T @ w, w.T @ w
        self.open_x, self.open_high = self.x[incomplete], self.high[incomplete]
        self.hidden = hidden_cells(self.low[incomplete], self.open_high)
        self.warmup = 100 if incomplete.any() else 25

    def start(self, chain: int, rng: np.random.Generator) -> GibbsState:
        w = self.open_high.copy()
        rows, columns, sides, bounds = self.hidden
        spread = np.exp(rng.uniform(-1, 0.5, len(self.ww)))[columns]
        noise = spread * rng.standard_normal(len(rows))
        middle = np.nanmean(np.where(self.low < self.high, np.nan, self.high), axis=0)[columns]
        w[rows, columns] = np.where(np.isinf(bounds), middle + noise, bounds + sides * abs(noise))
        # A Metropolis step that proposes from near the mode is slow to leave a start far from it.
        xw, n = self.xw + self.open_x.T @ w, len(self.x)
        scatter = self.ww + w.T @ w - xw.T @ xw / n + np.diag(2 * self.rates)
        covariance = inverse_wishart(rng, float(n), scatter)
        return GibbsState(np.diag(np.diag(covariance)) if self.independent else covariance, w)

    def block(self, state: GibbsState) -> int:
        (rows, p), q = self.open_x.shape, len(self.ww)
        nanoseconds = 3e3 + (p + 8) * q**3 + rows * q * (p + q) / 4 + 40 * len(self.hidden.rows)
        return int(1e8 / SWEEPS / nanoseconds)

    def advance(
        self, state: GibbsState, rng: np.random.Generator, steps: int
    ) -> tuple[GibbsState, Trace]:
        coefficients, covariances = _advance(
            rng,
            steps,
            len(self.x),
            self.xw,
            self.ww,
            self.open_x,
            self.hidden,
            self.prior_precision,
            self.shape,
            self.rates,
            self.independent,
            state.w,
            state.covariance,
        )
        sigma = np.sqrt(np.einsum("sjj->sj", covariances))
        correlations = covariances / (sigma[:, :, None] * sigma[:, None, :])
        return GibbsState(covariances[-1], state.w), self.trace(coefficients, sigma, correlations)


@njit(cache=True, nogil=True, error_model="numpy")
def _advance(
    rng: np.random.Generator,
    steps: int,
    n: int,
    complete_xw: Array,
    complete_ww: Array,
    x: Array,
    hidden: Hidden,
    prior_precision: Array,
    shape: float,
    rates: Array,
    independent: bool,
    w: Array,
    covariance: Array,
) -> tuple[Array, Array]:
    p, q = complete_xw.shape
    all_coefficients, all_covariances = np.empty((steps, p, q)), np.empty((steps, q, q))
    precision = invert(covariance)[0]
    for sweep in range(steps * SWEEPS):
        xw, scatter = np.dot(x.T, w), np.dot(w.T, w)
        for term in range(p):
            for j in range(q):
                xw[term, j] += complete_xw[term, j]
        b = draw_coefficients(rng, n, xw, precision, prior_precision)
        for j in range(q):
            for k in range(q):
                total = complete_ww[j, k]
                for term in range(p):
                    total += b[term, j] * (n * b[term, k] - xw[term, k]) - xw[term, j] * b[term, k]
                scatter[j, k] += total
        if independent:
            for j in range(q):
                covariance[j, j] = (rates[j] + scatter[j, j] / 2) / rng.standard_gamma(
                    shape + n / 2
                )
                precision[j, j] = 1 / covariance[j, j]
        else:
            power = shape + (q + 1) / 2
            covariance, precision = _move_whole(rng, n, scatter, power, rates, covariance)
            _move_columns(rng, n, scatter, power, rates, covariance, precision)
        residuals = np.dot(x, b)
        for i in range(len(w)):
            for j in range(q):
                residuals[i, j] = w[i, j] - residuals[i, j]
        draw_cells(rng, hidden, w, residuals, precision)
        for j in range(q):
            for term in range(p):
                all_coefficients[sweep // SWEEPS, term, j] = b[term, j]
            for k in range(q):
                all_covariances[sweep // SWEEPS, j, k] = covariance[j, k]
    return all_coefficients, all_covariances


@njit(cache=True, nogil=True, error_model="numpy")
def _prior_change(new: float, old: float, power: float, rate: float) -> float:
    """log f(new) - log f(old)."""
    return -power * math.log(new / old) - rate / new + rate / old


@njit(cache=True, nogil=True, error_model="numpy")
def _move_whole(
    rng: np.random.Generator, n: int, scatter: Array, power: float, rates: Array, covariance: Array
) -> tuple[Array, Array]:
    """Propose from the inverse Wishart. It is mostly accepted if n is large beside q squared."""
    proposal = inverse_wishart(rng, float(n), scatter)
    precision, _, old = invert(covariance)
    proposed_precision, _, new = invert(proposal)
    change = (len(scatter) + 1) / 2 * (new - old)
    for j in range(len(scatter)):
        change += _prior_change(proposal[j, j], covariance[j, j], power, rates[j])
    if change > -rng.standard_exponential():
        return proposal, proposed_precision
    return covariance, precision


@njit(cache=True, nogil=True, error_model="numpy")
def _move_columns(
    rng: np.random.Generator,
    n: int,
    scatter: Array,
    power: float,
    rates: Array,
    covariance: Array,
    precision: Array,
) -> None:
    """Propose each outcome's regression on the others, which is accepted even where q is large.

    `slopes` has -1 in the outcome's own place, and `spare` is the variance that is left.
    """
    q = len(scatter)
    inverse, factor, _ = invert(scatter)
    slopes, column = np.empty(q), np.empty(q)
    for j in range(q):
        # This power of `spare` in the proposal takes up as much of the prior as one can.
        tilt = power / (inverse[j, j] * scatter[j, j])
        spare = 0.5 / inverse[j, j] / rng.standard_gamma((n - q - 1) / 2 + tilt)
        for k in range(q):
            slopes[k] = math.sqrt(spare) * rng.standard_normal()
        solve_upper(factor, slopes)
        excess = (slopes[j] + 1) / inverse[j, j]
        for k in range(q):
            slopes[k] -= excess * inverse[j, k]
        variance = spare
        for k in range(q):
            column[k] = 0.0
            for m in range(q):
                if m != j and k != j:
                    column[k] += covariance[k, m] * slopes[m]
            variance += column[k] * slopes[k]
        column[j] = variance
        change = _prior_change(variance, covariance[j, j], power, rates[j])
        if change + tilt * math.log(spare * precision[j, j]) > -rng.standard_exponential():
            for k in range(q):
                covariance[j, k] = covariance[k, j] = column[k]
                column[k] = precision[j, k]
            for k in range(q):
                for m in range(q):
                    precision[k, m] += slopes[k] * slopes[m] / spare
                    precision[k, m] -= column[k] * column[m] / column[j]
