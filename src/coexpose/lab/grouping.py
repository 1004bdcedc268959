"""How far exposures fall into groups, which is what profile regression needs of them."""

import numpy as np
import pandas as pd
from scipy.cluster import hierarchy
from scipy.spatial import distance

from coexpose.arrays import Array
from coexpose.lab.scenarios import profile_groups

MOST_ROWS, MOST_PAIRS, MOST_CLUSTERS = 1000, 200, 10
_REFERENCES = 20


def grouping_table(z: Array, rng: np.random.Generator) -> pd.DataFrame:
    """Quartiles over the pairs of exposures that can define the fixed profiles."""
    z = z[rng.permutation(len(z))[:MOST_ROWS]]
    pairs = rng.permutation(np.transpose(np.triu_indices(z.shape[1], 1)))[:MOST_PAIRS]
    groups = [np.unique(profile_groups(z[:, pair]), return_inverse=True)[1] for pair in pairs]
    distances = distance.squareform(distance.pdist(z))
    groups = [own for own in groups if own.max() > 0]
    values: dict[str, list[float]] = {
        "Calinski-Harabasz index": [calinski_harabasz(z, own) for own in groups],
        "Mean silhouette": [silhouette(distances, own) for own in groups],
        "Clusters with the widest gap": [widest_gap(z, rng)],
    }
    rows = {name: np.quantile(own, [0.25, 0.5, 0.75]) for name, own in values.items() if own}
    table = pd.DataFrame.from_dict(rows, orient="index", columns=["p25", "median", "p75"])
    return table.rename_axis("statistic")


def calinski_harabasz(z: Array, groups: Array) -> float:
    """The variance between groups 0, 1, ... over that within them."""
    members = np.eye(k := groups.max() + 1)[groups]
    means = (members.T @ z / members.sum(axis=0)[:, None])[groups]
    between, within = ((means - z.mean(axis=0)) ** 2).sum(), ((z - means) ** 2).sum()
    return float(between / (k - 1) / (max(within, 1e-12) / (len(z) - k)))


def silhouette(distances: Array, groups: Array) -> float:
    """Rousseeuw's mean width. Someone alone in a group has a width of zero."""
    members = np.eye(groups.max() + 1)[groups]
    sums, sizes = distances @ members, members.sum(axis=0)
    inside = (sums * members).sum(axis=1) / np.maximum(sizes[groups] - 1, 1)
    nearest = np.where(members, np.inf, sums / sizes).min(axis=1)
    return float(np.mean((nearest - inside) / np.maximum(nearest, inside) * (sizes[groups] > 1)))


def widest_gap(z: Array, rng: np.random.Generator) -> int:
    """Tibshirani's gap for Ward's clusters, against uniform data on the principal axes."""
    centred = z - z.mean(axis=0)
    ranges = np.ptp(centred @ np.linalg.svd(centred, full_matrices=False)[2].T, axis=0)
    uniform = [_log_scatter(ranges * rng.random((len(z), len(ranges)))) for _ in range(_REFERENCES)]
    return int(np.argmax(np.mean(uniform, axis=0) - _log_scatter(z))) + 1


def _log_scatter(z: Array) -> Array:
    """The log sum of squares within 1, 2, ... clusters. A merge adds half its height squared."""
    scatter = np.cumsum(hierarchy.ward(z)[:, 2] ** 2 / 2)[::-1][:MOST_CLUSTERS]
    return np.log(np.maximum(scatter, 1e-12))
