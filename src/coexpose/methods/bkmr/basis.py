"""A basis for h that suits the posterior, in which the likelihood's cost does not depend on n.

The kernel is a product over exposures. Each exposure gets the leading eigenfunctions of its own
kernel, averaged over likely values of r, with the constant first. A term is a product of one
function from each exposure, and the basis keeps the terms that have enough prior variance in some
likely state. With a term it keeps every lower one, so that the Cholesky factor of the terms'
covariance is the product of the exposures' own factors.
"""

from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline

from coexpose.arrays import Array
from coexpose.methods.bkmr.parameters import LAMBDA, R
from coexpose.storage.records import named_record, record

MARGIN = 0.5  # standard deviations beyond the data that the functions cover
MOST_FUNCTIONS = 40  # for one exposure
LOWEST_R = 1e-6  # that is tabulated
HIGHEST_R = 1e3
PROBE_WEIGHT = 0.03  # of the states that are only guessed at, against those visited


@record("bkmr.Terms")
class Terms:
    """m products of functions of p exposures, in order of total degree."""

    nodes: Array  # (p, nodes)
    values: Array  # (p, nodes, functions) at the nodes; cubic splines between them
    degrees: Array  # (m, p) which function of each exposure a term uses

    def splines(self) -> list[CubicSpline]:
        highest = self.degrees.max(axis=0)
        return [
            CubicSpline(nodes, values[:, : top + 1])
            for nodes, values, top in zip(self.nodes, self.values, highest, strict=True)
        ]

    def clip(self, z: Array) -> Array:
        """Exposures (p, rows), brought within the nodes."""
        return z.clip(self.nodes[:, :1], self.nodes[:, -1:])

    def at(self, z: Array, splines: list[CubicSpline] | None = None) -> Array:
        """(m, rows) at exposures `z` (p, rows). Terms are flat beyond the nodes."""
        z = self.clip(z)
        result = np.ones((len(self.degrees), z.shape[1]))
        for column, degrees, spline in zip(
            z, self.degrees.T, splines or self.splines(), strict=True
        ):
            functions = np.ascontiguousarray(spline(column).T)
            for term in np.flatnonzero(degrees):
                result[term] *= functions[degrees[term]]
        return result


@named_record("bkmr.CovarianceTables")
class CovarianceTables(NamedTuple):
    """The terms' prior covariance as a function of r."""

    degrees: Array  # (m, p)
    lower: Array  # (m, p) the term with one degree less in an exposure
    parent: Array  # (m, 2) a term's last exposure, and the term without it
    counts: Array  # (p,) functions in use
    factors: Array  # (p, grid, functions, functions) lower Cholesky factors
    start: float  # of the grid of log r
    step: float


class Resolution(NamedTuple):
    """How rich a basis to build."""

    nodes: int  # at which each exposure's functions are tabulated
    step: float  # in log r
    threshold: float  # the least prior variance of a term, in units of its sampling variance
    most_terms: int


def build_basis(
    z: Array, weights: Array, states: Array, lowest_r: float, resolution: Resolution
) -> tuple[Terms, CovarianceTables]:
    """A basis for the likely `states` of theta and their neighbours."""
    # A state's signal is the prior variance of h, in units of the sampling variance of a mean.
    r, signal = _with_probes(states[:, R], states[:, LAMBDA] * weights.sum())
    grid = np.arange(np.log(max(lowest_r, LOWEST_R)), np.log(HIGHEST_R), resolution.step)
    cells = np.rint((np.log(r.clip(LOWEST_R)) - grid[0]) / resolution.step)
    cells = cells.clip(0, len(grid) - 1).astype(int)

    nodes = []
    values = []
    covariances = []
    variances = []
    for j, exposure in enumerate(z):
        included = r[:, j] > 0
        signal_by_cell = np.bincount(cells[:, j], signal * included, len(grid))
        own_nodes, own_values, covariance = _eigenfunctions(
            exposure, weights, signal_by_cell, grid, resolution
        )
        nodes.append(own_nodes)
        values.append(own_values)
        covariances.append(covariance)
        # An exposure that is out has all its variance in the constant function.
        when_in = np.einsum("gkk->gk", covariance)[cells[:, j]]
        when_out = np.arange(own_values.shape[1]) == 0
        variances.append(np.where(included[:, None], when_in, when_out))

    degrees = _choose_terms(variances, signal, resolution)
    counts = degrees.max(axis=0) + 1
    size = counts.max()
    # The ridge keeps the factor's columns smooth in r where the functions' variance vanishes.
    factors = np.linalg.cholesky(np.stack(covariances)[..., :size, :size] + 1e-13 * np.eye(size))
    lower, parent = _relatives(degrees)
    tables = CovarianceTables(
        degrees, lower, parent, counts, factors, start=float(grid[0]), step=resolution.step
    )
    return Terms(np.stack(nodes), np.stack(values)[..., :size], degrees), tables


def _with_probes(r: Array, signal: Array) -> tuple[Array, Array]:
    """Add states that the chains may yet reach: each exposure in, or less smooth."""
    p = r.shape[1]
    base = np.linspace(0, len(r) - 1, 3).astype(int)
    moved = np.eye(p, dtype=bool)[:, None]
    probes = [
        np.where(moved, np.maximum(factor * r[base], floor), r[base]).reshape(-1, p)
        for factor, floor in [(3, 0.05), (6, 0.5)]
    ]
    strengths = np.tile(signal[base], p) * PROBE_WEIGHT
    everything = np.maximum(r[base], 0.1 / max(p, 5))
    return (
        np.vstack([r, *probes, everything]),
        np.concatenate([signal, 5 * strengths, strengths / 5, signal[base] * PROBE_WEIGHT]),
    )


def _eigenfunctions(
    x: Array, weights: Array, signal: Array, grid: Array, resolution: Resolution
) -> tuple[Array, Array, Array]:
    """One exposure's nodes, its functions there, and their covariance at each r of the grid."""
    ends = np.arcsinh(np.array([x.min() - MARGIN, x.max() + MARGIN]))
    nodes = np.sinh(np.linspace(ends[0], ends[1], resolution.nodes))
    position = np.interp(x, nodes, np.arange(resolution.nodes))
    left = position.astype(int)
    share = position % 1
    mass = np.bincount(left, weights * (1 - share), resolution.nodes)
    mass += np.bincount(left + 1, weights * share, resolution.nodes)
    # A little mass everywhere defines the functions where nobody was observed.
    mass += weights.mean() / resolution.nodes
    root = np.sqrt(mass / mass.sum())
    exponent = np.exp(grid)[:, None, None] * np.subtract.outer(nodes, nodes) ** 2
    kernels = np.exp(-exponent.clip(max=40)) * np.outer(root, root)
    # A trace of every r orders the functions that the likely ones leave undetermined.
    average = np.tensordot(signal / signal.sum() + 1e-9, kernels, 1)
    others = np.linalg.qr(root[:, None], "complete")[0][:, 1:]
    vectors = others @ np.linalg.eigh(others.T @ average @ others)[1][:, ::-1]
    vectors = np.column_stack([root, vectors])[:, : min(MOST_FUNCTIONS, resolution.nodes // 3)]
    return nodes, vectors / root[:, None], vectors.T @ kernels @ vectors


def _choose_terms(variances: list[Array], signal: Array, resolution: Resolution) -> Array:
    """(m, p) degrees, from each exposure's (states, functions) variances."""
    # Made to fall with the degree, so that no term outranks a lower one.
    falling = [np.maximum.accumulate(v[:, ::-1], axis=1)[:, ::-1] for v in variances]
    scores = (signal * np.prod([v[:, 0] for v in falling], axis=0))[None].astype(np.float32)
    degrees = np.zeros((1, len(variances)), np.int64)
    for j, variance in enumerate(falling):
        grown = [(degrees, scores)]
        for k in range(1, variance.shape[1]):
            lower, score = grown[-1]
            score = score * (0.999 * variance[:, k] / (variance[:, k - 1] + 1e-300)).astype("f")
            kept = score.max(axis=1) > resolution.threshold
            if not kept.any():
                break
            grown.append((lower[kept] + (np.arange(len(variances)) == j), score[kept]))
        degrees = np.vstack([more for more, _ in grown])
        scores = np.vstack([more for _, more in grown])
        best = np.argsort(-scores.max(axis=1), kind="stable")[: resolution.most_terms]
        degrees = degrees[best]
        scores = scores[best]
    return degrees[np.argsort(degrees.sum(axis=1), kind="stable")]


def _relatives(degrees: Array) -> tuple[Array, Array]:
    """The `lower` and `parent` tables."""
    rows = degrees.tolist()
    number = {tuple(row): term for term, row in enumerate(rows)}
    lower = np.zeros_like(degrees)
    parent = np.zeros((len(rows), 2), np.int64)
    for term, j in np.argwhere(degrees).tolist():
        before = rows[term][:j]
        degree = rows[term][j]
        after = rows[term][j + 1 :]
        lower[term, j] = number[(*before, degree - 1, *after)]
        parent[term] = j, number[(*before, 0, *after)]
    return lower, parent
