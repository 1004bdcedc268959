"""A fitted index with its link and covariates, and the uncertainty of any function of them."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from coexpose.arrays import Array
from coexpose.numerics.estimates import Normal
from coexpose.numerics.splines import Basis
from coexpose.storage.records import record

NUDGE = 1e-5  # standard errors; the step of the delta method's differences


class Parameters(NamedTuple):
    """One estimate or refit."""

    direction: Array  # (p,) weights on the standardised exposures, for an index of unit variance
    sign: float  # -1 for a refit whose index correlates negatively with the estimate's
    link: Array  # (predictors, basis)
    covariates: Array  # (predictors, q)
    intercept: Array  # (predictors,), zero in a Cox model

    @property
    def weights(self) -> Array:
        """The direction at unit length, aligned with the estimate."""
        return self.sign * self.direction / np.sqrt(self.direction @ self.direction)

    def packed(self) -> Array:
        rest = np.column_stack([self.link, self.covariates, self.intercept])
        return np.concatenate([self.direction, [self.sign], rest.ravel()])


@record("plsi.Index")
class Index:
    basis: Basis
    predictors: int
    estimate: Array  # packed `Parameters`
    # Packed too: bootstrap refits, or the estimate moved by NUDGE along each axis of its error.
    others: Array
    bootstrapped: bool
    df: float
    covariance: Array  # (p, p) of the standardised exposures
    identified: bool
    counterparts: tuple[Normal, ...]  # the parametric model's slopes, for each predictor
    statistics: dict[str, float]

    def unpack(self, packed: Array) -> Parameters:
        p, size = len(self.covariance), self.basis.size
        rest = packed[p + 1 :].reshape(self.predictors, -1)
        return Parameters(packed[:p], packed[p], rest[:, :size], rest[:, size:-1], rest[:, -1])

    def aligned(self, first: Self) -> Self:
        """The same model, with the sign that makes its index correlate positively with `first`."""
        own, theirs = (index.unpack(index.estimate).weights for index in (self, first))
        signs = np.ones(len(self.estimate))
        signs[len(own)] = np.copysign(1, own @ self.covariance @ theirs)
        return replace(self, estimate=self.estimate * signs, others=self.others * signs)

    def of(self, function: Callable[[Parameters], Array]) -> Normal:
        """A function's estimate, with an error that includes that of every parameter."""
        estimate = function(self.unpack(self.estimate))
        others = np.array([function(self.unpack(packed)) for packed in self.others])
        if self.bootstrapped:
            root = (others - others.mean(axis=0)) / np.sqrt(len(others) - 1)
        else:
            root = (others - estimate) / NUDGE
        return Normal(estimate, root, self.df)
