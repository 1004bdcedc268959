"""Counts, on the log scale."""

from copy import copy
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import digamma, gammaln, polygamma, xlogy

from coexpose.arrays import Array
from coexpose.numerics.designs import ModelMatrix
from coexpose.numerics.families.base import Expansion, Family


class _Counts(Family):
    @cached_property
    def _log_y(self) -> Array:
        """Zero where y is: it is only ever multiplied by y."""
        return np.log(np.where(self.y > 0, self.y, 1))

    @cached_property
    def _distinct(self) -> tuple[Array, Array]:
        return np.unique(self.y, return_inverse=True)

    def _tally(self) -> tuple[Array, Array]:
        """The distinct counts and their total weights: gamma functions are slow."""
        values, codes = self._distinct
        return values, np.bincount(codes, self.weights).astype(np.float64)

    def rounding(self) -> float:
        return 1e-15 * float(self.weights @ (self.y * self._log_y))

    def initial(self) -> Array:
        return np.log(self.y + 0.1) - self.offset

    def mean(self, eta: Array) -> Array:
        return np.exp(eta)


class Poisson(_Counts):
    def expand(self, eta: Array) -> Expansion:
        log_mean = eta + self.offset
        mean = np.exp(log_mean)
        residual = self.y - mean
        loss = float(self.weights @ (self.y * (self._log_y - log_mean) - residual))
        return Expansion(eta, 2 * loss, self.weights * residual, self.weights * mean)

    def saturated(self, scale: float = 1.0) -> float:
        y, weights = self._tally()
        return float(weights @ (xlogy(y, y) - y - gammaln(y + 1)))

    def curvature_slope(self, at: Expansion) -> Array:
        return at.curvature

    def pearson_scale(self, at: Expansion, edf: float) -> float:
        mean = np.exp(at.eta + self.offset)
        return float(at.score @ (self.y / mean - 1)) / (self.n - edf)


class QuasiPoisson(Poisson):
    """Poisson estimates, with a variance proportional to the mean."""

    free_scale = True

    def saturated(self, scale: float = 1.0) -> float:
        return float(-self.n / 2 * np.log(scale))

    def scale(self, at: Expansion, edf: float) -> float:
        """Fletcher's estimate, as in mgcv. R's `glm` reports `pearson_scale`."""
        skew = float(at.score @ np.exp(-at.eta - self.offset)) / self.n
        return self.pearson_scale(at, edf) / (1 + max(skew, -0.9))


class ThetaSlopes(NamedTuple):
    """Derivatives in log theta, at a fixed predictor."""

    first: float  # of the log-likelihood
    second: float
    score: Array
    curvature: Array


class NegativeBinomial(_Counts):
    """Variance mu + mu^2 / theta. `smoothing.select` estimates theta; `penalised.fit` holds it."""

    def __init__(
        self,
        y: ArrayLike,
        theta: float | None = None,
        *,
        weights: ArrayLike | None = None,
        frequency: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> None:
        super().__init__(y, weights=weights, frequency=frequency, offset=offset)
        mean = float(self.y.mean())
        self.largest_theta = 1e4 * (1 + mean)  # the variance is then Poisson's to four digits
        if theta is None:
            theta = 0.01 + mean**2 / max(float(self.y.var()) - mean, 0.1 * mean, 1e-8)
        self.theta = theta

    def with_theta(self, theta: float) -> Self:
        other = copy(self)
        other.theta = theta
        return other

    def expand(self, eta: Array) -> Expansion:
        y, theta = self.y, self.theta
        log_mean = eta + self.offset
        mean = np.exp(log_mean)
        excess = (y - mean) / (mean + theta)
        loss = y * (self._log_y - log_mean) - (y + theta) * np.log1p(excess)
        weights = self.weights * theta
        curvature = weights * (y + theta) * mean / (mean + theta) ** 2
        return Expansion(eta, 2 * float(self.weights @ loss), weights * excess, curvature)

    def saturated(self, scale: float = 1.0) -> float:
        (y, weights), theta = self._tally(), self.theta
        ways = gammaln(y + theta) - gammaln(theta) - gammaln(y + 1)
        return float(weights @ (ways + xlogy(y, y / (y + theta)) - theta * np.log1p(y / theta)))

    def expected_information(self, design: ModelMatrix, at: Expansion) -> Array:
        mean = np.exp(at.eta + self.offset)
        return design.gram(self.weights * mean * self.theta / (mean + self.theta))

    def curvature_slope(self, at: Expansion) -> Array:
        mean = np.exp(at.eta + self.offset)
        return at.curvature * (self.theta - mean) / (self.theta + mean)

    def theta_slopes(self, at: Expansion) -> ThetaSlopes:
        (counts, tally), y, theta = self._tally(), self.y, self.theta
        mean = np.exp(at.eta + self.offset)
        total = mean + theta
        first = tally @ (digamma(counts + theta) - digamma(theta))
        first += self.weights @ ((mean - y) / total - np.log1p(mean / theta))
        second = tally @ (polygamma(1, counts + theta) - polygamma(1, theta))
        second += self.weights @ (mean / (theta * total) - (mean - y) / total**2)
        return ThetaSlopes(
            float(theta * first),
            float(theta * first + theta**2 * second),
            at.score * mean / total,
            at.curvature * (1 + theta / (y + theta) - 2 * theta / total),
        )
