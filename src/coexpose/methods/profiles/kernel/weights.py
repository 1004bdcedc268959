"""The prior on partitions, alpha, the clusters' weights, and the label-switching moves.

The Dirichlet process is sampled as a partition, so it has neither labels nor a truncation. The
restricted model keeps a fixed number of sticks, whose order matters and so has to be sampled.
"""

import math

from numpy.random import Generator

from coexpose.arrays import Array
from coexpose.methods.profiles.kernel.clusters import exchange, pick
from coexpose.methods.profiles.kernel.layout import SIZE, Clusters, Weights, lean


@lean
def log_partition_prior(fixed: bool, sizes: Array, alpha: float) -> float:
    """With the weights integrated out. Under the Dirichlet process a size of 0 is no cluster."""
    result, later = 0.0, 0.0
    for c in range(len(sizes) - 1, -1, -1):
        size = sizes[c]
        if fixed and later > 0:
            result += math.log(alpha) + math.lgamma(1 + size) + math.lgamma(alpha + later)
            result -= math.lgamma(1 + size + alpha + later)
        elif not fixed and size > 0:
            result += math.log(alpha) + math.lgamma(size)
        later += size
    return result if fixed else result + math.lgamma(alpha) - math.lgamma(alpha + later)


@lean
def update_alpha(rng: Generator, prior: Weights, sizes: Array, alpha: float) -> float:
    proposed = alpha * math.exp(2.4 / math.sqrt(len(sizes) + prior.shape) * rng.standard_normal())
    if not prior.low < proposed < prior.high:
        return alpha
    ratio = prior.shape * math.log(proposed / alpha) - prior.rate * (proposed - alpha)
    ratio += log_partition_prior(prior.fixed, sizes, proposed)
    ratio -= log_partition_prior(prior.fixed, sizes, alpha)
    return proposed if ratio + rng.standard_exponential() > 0 else alpha


@lean
def draw_weights(
    rng: Generator, fixed: bool, clusters: Clusters, alpha: float, weights: Array
) -> None:
    """The weights of the occupied clusters, given their sizes. They sum to 1."""
    later, left, total = float(len(clusters.labels)), 1.0, 0.0
    for c in range(len(weights)):
        size = clusters.totals[c, SIZE]
        later -= size
        weights[c] = rng.standard_gamma(size + fixed)
        if fixed:
            rest = rng.standard_gamma(alpha + later) if later > 0 else 0.0
            share = left / (weights[c] + rest)
            weights[c], left = share * weights[c], share * rest
        total += weights[c]
    for c in range(len(weights)):
        weights[c] /= total


@lean
def switch_labels(
    rng: Generator, clusters: Clusters, alpha: float, weights: Array, move: int
) -> None:
    """Move 1 or 2 of Papaspiliopoulos and Roberts (2008), or 3 of Hastie et al. (2015).

    Moves 2 and 3 draw their neighbours from a fixed range, without the last stick, which is 1.
    """
    count, sizes = len(weights), clusters.totals[:, SIZE]
    if count < (2 if move == 1 else 3):
        return
    a = pick(rng, count if move == 1 else count - 2)
    b = (a + 1 + pick(rng, count - 1)) % count if move == 1 else a + 1
    first, second = weights[a], weights[b]
    beyond, later = 0.0, 0.0
    for c in range(b + 1, count):
        beyond += weights[c]
        later += sizes[c]
    if move == 2:
        first = second * (first + second + beyond) / (second + beyond)
        second = weights[a] * beyond / (second + beyond)
    jacobian = 1.0
    if move == 3:
        up = (1 + alpha + sizes[b] + later) / (alpha + sizes[b] + later)
        down = (alpha + sizes[a] + later) / (1 + alpha + sizes[a] + later)
        scale = (first + second) / (up * second + down * first)
        first, second = scale * up * second, scale * down * first
        # The published ratio leaves this out, though the map of the sticks is deterministic.
        jacobian = scale**2 * up * down * (weights[b] + beyond) / (second + beyond)
    ratio = sizes[b] * math.log(first / weights[b]) + sizes[a] * math.log(second / weights[a])
    if ratio + math.log(jacobian) + rng.standard_exponential() > 0:
        weights[a], weights[b] = first, second
        exchange(clusters, a, b)
