"""From the spread of a pseudo-posterior to design-based variances.

A row's influence on a posterior mean is the posterior covariance of that quantity with the row's
log-likelihood (the infinitesimal jackknife; Giordano and Broderick 2023). The draws of the linear
predictor split into directions, in each of which the data supply a share s of the precision and
the prior the rest. A quantity keeps the prior's part of its variance, 1 - s, which allows for the
bias of shrinkage. The data's part is replaced by the variance of the influences between sampling
units. Under a flat prior that leaves the ordinary linearisation.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from scipy import sparse

from coexpose.arrays import Array
from coexpose.data.cohort import Cohort
from coexpose.data.linearisation import linearised
from coexpose.numerics.designs import Dense
from coexpose.numerics.estimates import Draws, Interval, Normal
from coexpose.numerics.families import Family

LEAST_SHARE = 1e-3  # a direction that the data inform less than this is left as it is


@dataclass(frozen=True, eq=False)
class Corrected(Normal):
    """Its t intervals are widened to hold the pseudo-posterior's own.

    Where shrinkage has drawn an estimate to zero, only the draws' long tail shows the doubt.
    """

    # Not an argument, so that `replace`, which may change the scale, leaves the draws behind.
    draws: Draws | None = field(default=None, init=False)

    def holding(self, draws: Draws | None) -> Self:
        object.__setattr__(self, "draws", draws)
        return self

    def combine(self, weights: Array | sparse.sparray) -> Self:
        return super().combine(weights).holding(self.draws and self.draws.combine(weights))

    def transformed(self, function: Callable[[Array], Array]) -> Self:
        held = self.draws and self.draws.transformed(function)
        return super().transformed(function).holding(held)

    def interval(self, level: float) -> Interval:
        designed = super().interval(level)
        own = designed if self.draws is None else self.draws.interval(level)
        return designed._replace(
            lower=np.minimum(designed.lower, own.lower), upper=np.maximum(designed.upper, own.upper)
        )


@dataclass(frozen=True)
class Correction:
    """A linear map of S kept draws, so that it commutes with every contrast."""

    kept: Array  # (S,) positions among all the draws
    axes: Array  # (S, r) orthonormal directions
    shares: Array  # (r,) of the data in each
    design: Array  # (rank, r) a root of their design-based covariance
    df: float

    @classmethod
    def of(cls, cohort: Cohort, family: Family, kept: Array, eta: Array) -> Self:
        """`eta` (n, S) holds the kept draws, and is overwritten. `family` is the tempered one."""
        at = family.expand(eta.mean(axis=1))
        eta -= at.eta[:, None]
        eta /= np.sqrt(len(kept) - 1)
        information = family.information(Dense(eta), at)
        scale = (at.deviance + np.trace(information)) / family.n if family.free_scale else 1.0
        shares, axes = np.linalg.eigh(information / scale)
        informed = shares > min(LEAST_SHARE, shares[-1] / 2)
        shares, axes = shares[informed], axes[:, informed]
        # Past one, a share is Monte Carlo noise or doubt between models, not more information.
        scores = family.row_scores(Dense(eta @ axes), at) / (scale * np.sqrt(shares.clip(1)))
        design = linearised(cohort, np.zeros(len(shares)), scores)
        return cls(kept, axes, shares.clip(max=1), design.root, design.df)

    def __call__(self, draws: Draws) -> Corrected:
        root = draws.values[self.kept]
        root = (root - root.mean(axis=0)) / np.sqrt(len(root) - 1)
        along = self.axes.T @ root
        root -= (self.axes * (1 - np.sqrt(1 - self.shares))) @ along
        return Corrected(draws.mean, np.vstack([root, self.design @ along]), self.df).holding(draws)
