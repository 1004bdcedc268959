"""The likelihood on inducing points: the Nystrom approximation of the kernel.

The points are rows of the data, chosen as the pivots of a pivoted Cholesky factorisation. This
shares none of the basis's approximations, so with points chosen for each state it is the check on a
basis. With fixed points it stands in for a basis that would be too large.
"""

import numpy as np
from scipy.linalg import lapack

from coexpose.arrays import Array
from coexpose.methods.bkmr.dense import JITTER, kernel
from coexpose.methods.bkmr.parameters import LAMBDA, LAMBDA_SUBJECT, R
from coexpose.methods.bkmr.reduced import independent_terms, reduced_likelihood, sum_rows
from coexpose.methods.bkmr.working_model import WorkingModel
from coexpose.numerics.lapack import cholesky_in_place, whiten_rows

# Of the prior variance of h that a row may have left over, summed over as many rows as there are.
TOLERANCES = (60.0, 20.0, 6.0, 2.0, 0.6, 0.2, 0.06)
POOL = 6_000  # rows among which to look for points
BATCH = 300  # of those at a time
MOST_POINTS = 3_000
CHUNK = 512  # rows at a time; the features of more would leave the cache


def inducing_factor(r: Array, points: Array) -> Array:
    """The upper triangular factor of the kernel among `points` (p, rank)."""
    factor = kernel(r, points, points)
    factor[np.diag_indices_from(factor)] += JITTER
    cholesky_in_place(factor)
    return np.triu(factor)


def _features(r: Array, points: Array, factor: Array, z: Array) -> Array:
    """(rows, rank), whose products approach the kernel."""
    rows = kernel(r, z, points)
    whiten_rows(factor, rows)
    return rows


def inducing_likelihood(
    working: WorkingModel, theta: Array, points: Array, factor: Array
) -> tuple[float, Array]:
    """The log-likelihood, and the factor of the normal equations of [features, X, y]."""
    rank = len(factor)
    products = sum_rows(working, lambda z: _features(theta[R], points, factor, z).T, CHUNK)
    explained = np.trace(products.total[:rank, :rank]) / working.weights.sum()
    omitted = theta[LAMBDA] * max(1 - explained, 0.0)
    terms = independent_terms(np.full(rank, np.sqrt(theta[LAMBDA])), float(omitted))
    return reduced_likelihood(working, products, terms, theta[LAMBDA_SUBJECT])


def choose_inducing_points(working: WorkingModel, states: Array, tolerance: float) -> Array:
    """(p, rank) exposures of rows that stand in for the others, in each of `states`."""
    points = working.z[:, :1].copy()
    for theta in states:
        allowed = np.clip(tolerance / (theta[LAMBDA] * working.weights.sum()), 10 * JITTER, 0.1)
        points = _extend(points, _pool(working.z, theta[R]), theta[R], allowed)
    return points


def _pool(z: Array, r: Array) -> Array:
    """Denser among the outlying rows, which have the fewest neighbours to stand in for them."""
    outlying = np.argsort(-(r @ z**2), kind="stable")
    count = min(POOL, len(outlying))
    ranks = np.arange(count) + (len(outlying) - count) * np.linspace(0, 1, count) ** 3
    return z.take(outlying[ranks.astype(int)], axis=1)


def _extend(points: Array, pool: Array, r: Array, allowed: float) -> Array:
    """Add points until no row of the pool has more than `allowed` of its variance left."""
    features = _features(r, points, inducing_factor(r, points), pool)
    while points.shape[1] < MOST_POINTS:
        left = 1 - np.einsum("ij,ij->i", features, features)
        wanting = np.flatnonzero(left > 1.01 * allowed)
        if not len(wanting):
            break
        pool = pool.take(wanting, axis=1)
        features = features[wanting]

        # The worst rows crowd together, so a batch reaches down to the others too.
        ranks = np.unique(((len(wanting) - 1) * np.linspace(0, 1, BATCH) ** 2).astype(int))
        batch = np.argsort(-left[wanting], kind="stable")[ranks]
        rows = pool.take(batch, axis=1)
        known = features[batch]
        remaining = kernel(r, rows, rows) - known @ known.T

        # Large remainders first: a small one may yet be covered by a row of the next batch.
        enough = max(allowed, left.max() / 30)
        factor, order, rank, _ = lapack.dpstrf(remaining.T, enough, lower=1, overwrite_a=1)
        chosen = order[:rank] - 1  # Fortran counts from 1
        added = rows.take(chosen, axis=1)
        new_features = kernel(r, pool, added) - features @ known[chosen].T
        whiten_rows(np.ascontiguousarray(factor[:rank, :rank].T), new_features)
        points = np.hstack([points, added])
        features = np.hstack([features, new_features])
    return points
