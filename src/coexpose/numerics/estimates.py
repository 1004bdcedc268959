"""A vector of estimates with its joint uncertainty, as draws or as a normal distribution."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse, special

from coexpose.arrays import Array
from coexpose.storage.records import record

_STEP = 1e-6  # of the delta method, in standard errors


class Interval(NamedTuple):
    """Each field is (m,)."""

    estimate: Array
    se: Array
    lower: Array
    upper: Array


@record("Draws")
class Draws:
    """Posterior draws, or bootstrap refits around the estimate `point`."""

    values: Array  # (draws, m)
    point: Array | None = None  # (m,); left out, the estimate is the mean of the draws

    @property
    def mean(self) -> Array:
        return self.values.mean(axis=0) if self.point is None else self.point

    def combine(self, weights: Array | sparse.sparray) -> Self:
        """The k linear combinations that the rows of `weights` (k, m) give."""
        point = None if self.point is None else weights @ self.point
        return type(self)((weights @ self.values.T).T, point)

    def transformed(self, function: Callable[[Array], Array]) -> Self:
        """`function` maps each row of a (rows, m) array to new values."""
        point = None if self.point is None else function(self.point[None])[0]
        return type(self)(function(self.values), point)

    def covariance(self) -> Array:
        return np.atleast_2d(np.cov(self.values, rowvar=False))

    def interval(self, level: float) -> Interval:
        lower, upper = np.quantile(self.values, [(1 - level) / 2, (1 + level) / 2], axis=0)
        return Interval(self.mean, self.values.std(axis=0, ddof=1), lower, upper)


@record("Normal")
class Normal:
    """Estimates with covariance root'root, and t intervals where `df` is finite."""

    mean: Array  # (m,)
    root: Array  # (rank, m)
    df: float = np.inf

    @classmethod
    def from_covariance(cls, mean: Array, covariance: Array, df: float = np.inf) -> Self:
        """The covariance may be singular."""
        # On the correlation scale, so that no column's units cost another its precision.
        sd = np.sqrt(np.diag(covariance).clip(0))
        sd[sd == 0] = 1.0
        variances, axes = np.linalg.eigh(covariance / np.outer(sd, sd))
        return cls(mean, (axes * np.sqrt(variances.clip(0))).T * sd, df)

    def combine(self, weights: Array | sparse.sparray) -> Self:
        """The k linear combinations that the rows of `weights` (k, m) give."""
        return type(self)(weights @ self.mean, (weights @ self.root.T).T, self.df)

    def transformed(self, function: Callable[[Array], Array]) -> Self:
        """By the delta method. `function` maps each row of a (rows, m) array to new values."""
        mean = function(self.mean[None])[0]
        root = (function(self.mean + _STEP * self.root) - mean) / _STEP
        return replace(self, mean=mean, root=root)

    def covariance(self) -> Array:
        return self.root.T @ self.root

    def degrees_of_freedom(self) -> Array | float:
        """Of its intervals and tests: for all the entries, or for each."""
        return self.df

    def interval(self, level: float) -> Interval:
        se = np.linalg.norm(self.root, axis=0)
        reach = special.stdtrit(self.degrees_of_freedom(), (1 + level) / 2) * se
        return Interval(self.mean, se, self.mean - reach, self.mean + reach)

    def p_values(self) -> Array:
        """Two-sided tests of zero."""
        with np.errstate(divide="ignore", invalid="ignore"):
            statistic = np.abs(self.mean) / np.linalg.norm(self.root, axis=0)
        return 2 * special.stdtr(self.degrees_of_freedom(), -statistic)

    def sample(self, rng: np.random.Generator, draws: int) -> Draws:
        """Normal draws, for functions of the estimates that are not linear."""
        noise = rng.standard_normal((draws, len(self.root)))
        return Draws(self.mean + noise @ self.root, self.mean)


Estimate = Draws | Normal


def entries(estimate: Normal, start: int, stop: int) -> Normal:
    return Normal(estimate.mean[start:stop], estimate.root[:, start:stop], estimate.df)
