"""Random-effects meta-analysis of the sites' estimates, one quantity at a time."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from coexpose.arrays import Array
from coexpose.numerics.estimates import Estimate, Normal


class Pooled(NamedTuple):
    """Each array is (m,)."""

    estimate: Normal  # only its margins mean anything
    tau: Array  # the SD of the true effects between sites
    q: Array  # Cochran's statistic


def pool(estimates: Sequence[Estimate]) -> Pooled:
    """By REML, with Hartung and Knapp's t intervals, never narrower than the usual errors give."""
    y = np.array([estimate.mean for estimate in estimates])
    variances = np.array([estimate.interval(0.95).se ** 2 for estimate in estimates])
    exact = variances.max(axis=0) == 0  # a value against itself
    variances = np.where(exact, 1, np.maximum(variances, 1e-20 * variances.max(axis=0)))
    sites = len(y)

    def weigh(between: Array) -> tuple[Array, Array, Array]:
        weights = 1 / (variances + between)
        mean = (weights * y).sum(axis=0) / weights.sum(axis=0)
        return weights, mean, (weights * (y - mean) ** 2).sum(axis=0)

    def restricted_deviance(tau: Array) -> Array:
        weights, _, squares = weigh(tau**2)
        return np.asarray(squares - np.log(weights).sum(axis=0) + np.log(weights.sum(axis=0)))

    # The criterion can have two minima, so each round searches a whole grid.
    low, high = np.zeros(y.shape[1]), np.ptp(y, axis=0)
    for _ in range(7):
        grid = np.linspace(low, high, 33)
        best = np.argmin([restricted_deviance(tau) for tau in grid], axis=0)
        tau, gap = np.take_along_axis(grid, best[None], axis=0)[0], (high - low) / 32
        low, high = np.maximum(tau - gap, 0), tau + gap
    tau = np.where(restricted_deviance(0 * tau) < restricted_deviance(tau) + 1e-10, 0, tau)
    weights, mean, squares = weigh(tau**2)
    se = np.sqrt(np.maximum(1, squares / (sites - 1)) / weights.sum(axis=0)) * ~exact
    return Pooled(Normal(mean, se[None], sites - 1), tau, weigh(0 * tau)[2])
