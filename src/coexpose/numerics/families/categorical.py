"""Binary and unordered outcomes, on the logit scale."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, softmax

from coexpose.arrays import Array
from coexpose.numerics.families.base import Expansion, Family


class Binomial(Family):
    """y is 0 or 1. A proportion gives the right estimates, and the deviance up to a constant."""

    def expand(self, eta: Array) -> Expansion:
        # In place, since with many rows a new array costs more than the arithmetic.
        logit = eta + self.offset
        small = np.copysign(logit, -1.0)
        np.exp(small, out=small)
        miss = self.y - ~np.signbit(logit)
        miss *= self.weights
        total = np.log1p(small)
        loss = float(self.weights @ total - miss @ logit)
        np.add(small, 1.0, out=total)
        # The less likely outcome's probability, at full precision.
        tail = np.divide(small, total, out=small)
        tail *= self.weights
        miss += np.copysign(tail, logit, out=logit)
        return Expansion(eta, 2 * loss, miss, np.divide(tail, total, out=total))

    def mean(self, eta: Array) -> Array:
        return np.asarray(expit(eta))

    def curvature_slope(self, at: Expansion) -> Array:
        return -at.curvature * np.tanh((at.eta + self.offset) / 2)


class Multinomial(Family):
    """y is 0 (the reference) to `predictors`. eta is (n, predictors): see `PerCategory`."""

    def __init__(
        self,
        y: ArrayLike,
        *,
        weights: ArrayLike | None = None,
        frequency: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> None:
        super().__init__(y, weights=weights, frequency=frequency, offset=offset)
        self.predictors = int(self.y.max())
        self._observed = (np.arange(1, self.predictors + 1)[:, None] == self.y).astype(np.float64)

    def expand(self, eta: Array) -> Expansion:
        # With categories first, every operation runs along the long axis.
        logits = np.ascontiguousarray(eta.T) + self.offset
        top = np.maximum(logits.max(axis=0), 0)
        odds = np.exp(logits - top)
        total = np.exp(-top) + odds.sum(axis=0)
        loss = float(self.weights @ (top + np.log(total) - (self._observed * logits).sum(axis=0)))
        share = odds / total
        curvature = (self.weights * share)[:, None] * (np.eye(self.predictors)[..., None] - share)
        return Expansion(eta, 2 * loss, (self.weights * (self._observed - share)).T, curvature.T)

    def mean(self, eta: Array) -> Array:
        """The probabilities of the categories other than the reference."""
        logits = np.concatenate([np.zeros_like(eta[..., :1]), eta], axis=-1)
        return np.asarray(softmax(logits, axis=-1)[..., 1:])
