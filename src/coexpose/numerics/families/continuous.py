"""The mean and the quantiles of a continuous outcome."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaln

from coexpose.arrays import Array
from coexpose.numerics.families.base import Expansion, Family


class Gaussian(Family):
    free_scale = True
    can_separate = False
    quadratic = True

    def expand(self, eta: Array) -> Expansion:
        residual = self.y - self.offset - eta
        score = self.weights * residual
        return Expansion(eta, float(score @ residual), score, self.weights)

    def saturated(self, scale: float = 1.0) -> float:
        return float(-self.n / 2 * np.log(2 * np.pi * scale))


class SmoothQuantile(Family):
    """The pinball loss over `sigma`, rounded within about `bandwidth` of zero, as a density."""

    can_separate = False

    def __init__(
        self,
        y: ArrayLike,
        tau: float,
        bandwidth: float,
        sigma: float = 1.0,
        *,
        weights: ArrayLike | None = None,
        frequency: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> None:
        super().__init__(y, weights=weights, frequency=frequency, offset=offset)
        self.tau, self.bandwidth, self.sigma = tau, bandwidth, sigma

    def expand(self, eta: Array) -> Expansion:
        z = (self.y - self.offset - eta) / self.bandwidth
        small = np.exp(-np.abs(z))
        tail = small / (1 + small)
        slope = self.tau - (z < 0)
        loss = float(self.weights @ (slope * z + np.log1p(small))) * self.bandwidth / self.sigma
        weights = self.weights / self.sigma
        # The floor keeps Newton's step finite when no row is near the fit.
        curvature = weights * (tail * (1 - tail) + 1e-9) / self.bandwidth
        return Expansion(eta, 2 * loss, weights * (slope - np.copysign(tail, z)), curvature)

    def saturated(self, scale: float = 1.0) -> float:
        ratio = self.bandwidth / self.sigma
        constant = np.log(self.bandwidth) + betaln(ratio * (1 - self.tau), ratio * self.tau)
        return float(-self.n * constant)

    def initial(self) -> Array:
        return self.y - self.offset

    def curvature_slope(self, at: Expansion) -> Array:
        z = (self.y - self.offset - at.eta) / self.bandwidth
        return at.curvature * np.tanh(z / 2) / self.bandwidth
