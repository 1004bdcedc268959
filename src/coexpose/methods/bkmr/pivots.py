"""The likelihood from a pivoted Cholesky factor of the kernel, made a chunk of rows at a time.

It shares none of the basis's approximations, so with pivots chosen for each state it is the check.
With fixed pivots it stands in for a basis that would be too large.
"""

import numpy as np
from scipy.linalg import lapack

from coexpose.arrays import Array
from coexpose.methods.bkmr.dense import JITTER, kernel
from coexpose.methods.bkmr.reduced import Selected, reduced_likelihood, sum_rows
from coexpose.methods.bkmr.working import Working
from coexpose.numerics.lapack import cholesky_in_place, whiten_rows

# Of the prior variance of h that a row may have left over, summed over as many rows as there are.
TOLERANCES = (60.0, 20.0, 6.0, 2.0, 0.6, 0.2, 0.06)
POOL, BATCH = 6_000, 300  # rows among which to look for pivots: in all, and at a time
MOST_PIVOTS = 3_000
CHUNK = 512  # rows at a time; the features of more would leave the cache


def pivot_factor(theta: Array, pivots: Array) -> Array:
    """The upper triangular factor of the pivots' kernel."""
    factor = kernel(theta, pivots, pivots)
    factor[np.diag_indices_from(factor)] += JITTER
    cholesky_in_place(factor)
    return np.triu(factor)


def _features(theta: Array, pivots: Array, factor: Array, z: Array) -> Array:
    """(rows, rank), whose products approach the kernel."""
    rows = kernel(theta, z, pivots)
    whiten_rows(factor, rows)
    return rows


def pivoted_likelihood(
    working: Working, theta: Array, pivots: Array, factor: Array
) -> tuple[float, Array]:
    """The log-likelihood, and the factor of the normal equations of [features, border]."""
    variance, rank = theta[-2], len(factor)
    sums = sum_rows(working, lambda z: _features(theta, pivots, factor, z).T, CHUNK)
    omitted = variance * max(1 - np.trace(sums.total[:rank, :rank]) / working.weights.sum(), 0.0)
    none, scales = np.empty(0, np.int64), np.full(rank, np.sqrt(variance))
    selected = Selected(np.arange(rank), scales, none, none, np.empty(0), float(omitted))
    return reduced_likelihood(working, sums, selected, theta[-1])


def choose_pivots(working: Working, states: Array, tolerance: float) -> Array:
    """(p, rank) exposures of rows that stand in for the others, in each of `states`."""
    pivots = working.z[:, :1].copy()
    for theta in states:
        least = np.clip(tolerance / (theta[-2] * working.weights.sum()), 10 * JITTER, 0.1)
        pivots = _extend(_pool(working.z, theta), theta, pivots, least)
    return pivots


def _pool(z: Array, theta: Array) -> Array:
    """Denser among the outlying rows, which have the fewest neighbours to stand in for them."""
    outlying = np.argsort(-(theta[:-2] @ z**2), kind="stable")
    count = min(POOL, len(outlying))
    ranks = np.arange(count) + (len(outlying) - count) * np.linspace(0, 1, count) ** 3
    return z.take(outlying[ranks.astype(int)], axis=1)


def _extend(pool: Array, theta: Array, pivots: Array, least: float) -> Array:
    """Add pivots until no row of the pool has more than `least` of its variance left."""
    features = _features(theta, pivots, pivot_factor(theta, pivots), pool)
    while pivots.shape[1] < MOST_PIVOTS:
        left = 1 - np.einsum("ij,ij->i", features, features)
        wanting = np.flatnonzero(left > 1.01 * least)
        if not len(wanting):
            break
        pool, features = pool.take(wanting, axis=1), features[wanting]
        # The worst rows crowd together, so a batch reaches down to the others too.
        ranks = np.unique(((len(wanting) - 1) * np.linspace(0, 1, BATCH) ** 2).astype(int))
        batch = np.argsort(-left[wanting], kind="stable")[ranks]
        rows, known = pool.take(batch, axis=1), features[batch]
        remaining = kernel(theta, rows, rows) - known @ known.T
        # Large remainders first: a small one may yet be covered by a row of the next batch.
        enough = max(least, left.max() / 30)
        factor, order, rank, _ = lapack.dpstrf(remaining.T, enough, lower=1, overwrite_a=1)
        chosen = order[:rank] - 1
        added = rows.take(chosen, axis=1)
        more = kernel(theta, pool, added) - features @ known[chosen].T
        whiten_rows(np.ascontiguousarray(factor[:rank, :rank].T), more)
        pivots, features = np.hstack([pivots, added]), np.hstack([features, more])
    return pivots
