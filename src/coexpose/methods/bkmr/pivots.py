"""A likelihood to check the basis against, which shares none of its approximations.

It is the kernel's pivoted Cholesky factor at a tight tolerance, made a chunk of rows at a time.
"""

import numpy as np
from scipy.linalg import lapack

from coexpose.arrays import Array
from coexpose.methods.bkmr.dense import kernel
from coexpose.methods.bkmr.reduced import Selected, reduced_likelihood, sum_rows
from coexpose.methods.bkmr.working import Working
from coexpose.numerics.lapack import whiten_rows

# The prior variance of h that a row may have left over, summed over as many rows as there are.
TOLERANCE = 2.0
CANDIDATES = (500, 1_000, 2_000, 3_000)  # rows among which to look for pivots


def pivoted_likelihood(working: Working, theta: Array) -> float:
    variance, weight = theta[-2], working.weights.sum()
    pivots, factor = _pivots(working.z, theta, min(TOLERANCE / (variance * weight), 0.1))

    def features(z: Array) -> Array:
        rows = kernel(theta, z, pivots)
        whiten_rows(factor, rows)
        return rows.T

    sums, rank = sum_rows(working, features), len(factor)
    omitted = variance * max(1 - np.trace(sums.total[:rank, :rank]) / weight, 0.0)
    none, scales = np.empty(0, np.int64), np.full(rank, np.sqrt(variance))
    selected = Selected(np.arange(rank), scales, none, none, np.empty(0), float(omitted))
    return reduced_likelihood(working, sums, selected, theta[-1])[0]


def _pivots(z: Array, theta: Array, tolerance: float) -> tuple[Array, Array]:
    """(p, rank) exposures of the pivots, and the upper triangular factor of their kernel."""
    outlying = np.argsort(-(theta[:-2] @ z**2), kind="stable")
    for count in CANDIDATES:
        # Denser among the outlying rows, which have the fewest neighbours to stand in for them.
        count = min(count, len(outlying))
        ranks = np.arange(count) + (len(outlying) - count) * np.linspace(0, 1, count) ** 3
        candidates = z.take(outlying[ranks.astype(int)], axis=1)
        matrix = kernel(theta, candidates, candidates)
        factor, order, rank, _ = lapack.dpstrf(matrix.T, tolerance, lower=1, overwrite_a=1)
        if rank < count / 2 or count == len(outlying):
            break
    pivots = candidates.take(order[:rank] - 1, axis=1)
    return pivots, np.ascontiguousarray(factor[:rank, :rank].T)
