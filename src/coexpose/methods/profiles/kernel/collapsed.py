"""Two shared parameters that would pin the partition, and so are integrated out of splits.

A split that needs several exposures is hopeless while the rho of any is 0, and one that explains
much of a Gaussian outcome is hopeless at the old residual precision. So splits and merges are
proposed at working values, `correction` mends their ratios, and both are then drawn anew.
"""

import math

from numpy.random import Generator

from coexpose.arrays import Array
from coexpose.methods.profiles.kernel.layout import EFFECT, EXPOSURE, SCORE, Clusters, lean

WORKING_RHO = 0.25  # the prior mean
WORKING_SHAPE = 6.0  # of the gamma density from which a working precision is drawn
# In `Clusters.noise`. The precision's posterior has the rate BASE - EXPLAINED / PRECISION.
SHAPE, PRECISION, BASE, EXPLAINED = range(4)


@lean
def enter(clusters: Clusters, c: int, sign: float) -> None:
    """Count row c in or out of the switches, and of the outcome's log-likelihood."""
    values, totals, owners = clusters.values[c], clusters.totals[c], clusters.owners
    first, theta = len(values) - len(owners), values[EFFECT]
    for part in range(len(owners)):
        clusters.tally[owners[part], int(values[first + part])] += sign
    clusters.noise[EXPLAINED] += sign * theta * (totals[SCORE] - totals[EXPOSURE] * theta / 2)


@lean
def enter_all(clusters: Clusters, count: int) -> None:
    clusters.noise[EXPLAINED] = 0.0
    for j in range(len(clusters.tally)):
        clusters.tally[j, 0] = clusters.tally[j, 1] = 0.0
    for c in range(count):
        enter(clusters, c, 1.0)


@lean
def _log_slab(off: float, on: float) -> float:
    """The probability of some switches when rho is Beta(1/2, 1/2), as it is unless it is 0."""
    beta = math.lgamma(on + 0.5) + math.lgamma(off + 0.5) - math.lgamma(on + off + 1)
    return beta - math.log(math.pi)


@lean
def _rate(noise: Array) -> float:
    return noise[BASE] - noise[EXPLAINED] / noise[PRECISION]


@lean
def sharpening(noise: Array, squares: float) -> float:
    """The precision once a split has explained a sum of `squares`, over the working one."""
    if noise[SHAPE] == 0:
        return 1.0
    rate = _rate(noise)
    return noise[SHAPE] / max(rate - squares / 2, rate / 5) / noise[PRECISION]


@lean
def correction(clusters: Clusters) -> float:
    """Log of the entered rows' posterior, over what it would be at the working values."""
    noise, result = clusters.noise, 0.0
    if noise[SHAPE] > 0:
        rate = _rate(noise)
        result = (WORKING_SHAPE - noise[SHAPE]) * math.log(rate) - noise[EXPLAINED]
        result -= WORKING_SHAPE * noise[PRECISION] * rate / noise[SHAPE]
    if clusters.rho[0] < 1:
        for j in range(len(clusters.tally)):
            off, on = clusters.tally[j, 0], clusters.tally[j, 1]
            slab = _log_slab(off, on)
            result += slab if on > 0 else math.log1p(math.exp(slab))
            result -= on * math.log(WORKING_RHO) + off * math.log(1 - WORKING_RHO)
    return result


@lean
def draw_rho(rng: Generator, tally: Array, rho: Array) -> None:
    for j in range(len(rho)):
        off, on = tally[j, 0], tally[j, 1]
        rho[j] = 0.0
        if on > 0 or rng.random() * (1 + math.exp(-_log_slab(off, on))) < 1:
            share = rng.standard_gamma(on + 0.5)
            rho[j] = share / (share + rng.standard_gamma(off + 0.5))


@lean
def draw_precision(rng: Generator, clusters: Clusters, count: int, shape: float) -> float:
    """With the mean of its posterior and the given shape. The outcome's features follow it."""
    noise = clusters.noise
    precision = rng.standard_gamma(shape) / shape * noise[SHAPE] / _rate(noise)
    factor, noise[PRECISION] = precision / noise[PRECISION], precision
    for table in (clusters.features, clusters.totals[:count]):
        for i in range(len(table)):
            table[i, SCORE] *= factor
            table[i, EXPOSURE] *= factor
    return precision
