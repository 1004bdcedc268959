"""Covariances that trust the independence of rows or clusters, and not the likelihood."""

import numpy as np

from coexpose.arrays import Array


def sandwich(
    influence: Array, frequency: Array | None = None, clusters: Array | None = None
) -> Array:
    """The covariance of the sum of `influence` (n, p), such as `Solution.influence()`.

    The m independent units are `clusters` (codes 0, 1, ...), or else rows, each standing for
    `frequency` of them. The factor m / (m - 1) is that of R's survey package.
    """
    if clusters is not None:
        totals = [np.bincount(clusters, column) for column in influence.T]
        influence, frequency = np.column_stack(totals)[np.bincount(clusters) > 0], None
    counts = np.ones(len(influence)) if frequency is None else frequency
    units, present = counts.sum(), counts > 0
    counts = counts[present, None]
    deviations = (influence[present] / counts - influence.sum(axis=0) / units) * np.sqrt(counts)
    return units / (units - 1) * (deviations.T @ deviations)
