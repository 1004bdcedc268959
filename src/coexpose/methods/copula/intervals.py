"""Normal probabilities of intervals and boxes, accurate far into the tails."""

import numpy as np
from scipy import special

from coexpose.arrays import Array

FAR = 1e3  # stands for an infinite normal score, and keeps differences of scores finite


def _lower_tail(low: Array, high: Array) -> tuple[Array, Array, Array]:
    """Whether to mirror the interval below zero; then log Phi(high), and Phi(low) / Phi(high)."""
    mirrored = low > -high
    top = special.log_ndtr(np.where(mirrored, -low, high))
    bottom = np.where(mirrored, -high, low)
    if bottom.max(initial=-np.inf) < -FAR / 2:
        return mirrored, top, np.zeros(1)
    return mirrored, top, np.exp(special.log_ndtr(bottom) - top)


def log_mass(low: Array, high: Array) -> Array:
    """The log chance that a standard normal lies between `low` and `high`."""
    _, top, share = _lower_tail(low, high)
    return top + np.log1p(-share)


def within(low: Array, high: Array, uniform: Array) -> tuple[Array, Array]:
    """The `uniform` quantile of a standard normal between the bounds, and their `log_mass`."""
    mirrored, top, share = _lower_tail(low, high)
    uniform = np.where(mirrored, 1 - uniform, uniform).clip(1e-12, 1 - 1e-12)
    value = special.ndtri_exp(top + np.log(share + uniform * (1 - share)))
    return np.where(mirrored, -value, value), top + np.log1p(-share)


def walk_box(
    correlation: Array, low: Array, high: Array, exact: int, uniform: Array
) -> tuple[Array, Array]:
    """Draw correlated scores inside their bounds, one after another (the GHK simulator).

    `correlation` is (draws, d, d) and the bounds are (draws, d, rows). The first `exact` scores
    are known, and equal `high`. `uniform` is (d - exact, draws or 1, rows or 1, paths).

    Returns each path's log weight (draws, rows, paths) and its other scores (d - exact, ...).
    The weights average to the chance of the box, times the copula density of the known scores.
    """
    factor = np.linalg.cholesky(correlation)
    known = high[:, :exact]
    shocks = np.linalg.inv(factor[:, :exact, :exact]) @ known
    diagonal = np.einsum("sjj->sj", factor)
    density = (known**2 - shocks**2).sum(axis=1) / 2 - np.log(diagonal[:, :exact, None]).sum(axis=1)
    shape = (*density.shape, uniform.shape[-1])
    weights = np.broadcast_to(density[:, :, None], shape).copy()
    means = (factor[:, exact:, :exact] @ shocks).transpose(1, 0, 2)[..., None]
    scores = np.broadcast_to(means, (len(means), *shape)).copy()
    for k, j in enumerate(range(exact, factor.shape[1])):
        sd = diagonal[:, j, None, None]
        mean = scores[k] if k else means[0]  # the paths part only after the first
        shock, mass = within(
            (low[:, j, :, None] - mean) / sd, (high[:, j, :, None] - mean) / sd, uniform[k]
        )
        weights += mass
        scores[k:] += factor[:, j:, j].T[:, :, None, None] * shock
    return weights, scores
