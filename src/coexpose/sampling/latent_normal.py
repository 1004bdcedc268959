"""Gibbs steps for a multivariate normal regression, some of whose cells are hidden.

The n rows of W (n, q) are normal with means X B and one covariance, whose inverse is `precision`.
A hidden cell is known only to lie on one side of a bound: a non-detect, a blank, or the latent
value behind a category. The copula and the imputer both build on these steps.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import njit

from coexpose.arrays import Array
from coexpose.numerics.random import normal_above
from coexpose.numerics.small_matrices import cholesky, solve_lower, solve_upper


class Hidden(NamedTuple):
    """The hidden cells, row by row. Each is (cells,)."""

    rows: Array
    columns: Array
    sides: Array  # 1 above the bound, -1 below it
    bounds: Array  # a blank lies above minus infinity


def hidden_cells(low: Array, high: Array) -> Hidden:
    """The cells where `low` < `high`, both (n, q). One of the two is infinite there."""
    rows, columns = map(np.ascontiguousarray, np.nonzero(low < high))
    low, high = low[rows, columns], high[rows, columns]
    below = np.isfinite(high)
    return Hidden(rows, columns, np.where(below, -1.0, 1.0), np.where(below, high, low))


class Whitened(NamedTuple):
    """A design turned so that x'x = n I, which makes the rows of B independent."""

    x: Array  # (n, rank): the design times `turn`
    turn: Array  # (p, rank): takes coefficients of `x` to those of the design
    precision: Array  # (rank,) of the coefficients of `x`, if the design's are standard normal


def whiten(design: Array) -> Whitened:
    _, sizes, axes = np.linalg.svd(np.linalg.qr(design, mode="r"), full_matrices=False)
    kept = sizes > 1e-13 * sizes[0]
    stretch = math.sqrt(len(design)) / sizes[kept]
    turn = axes[kept].T * stretch
    return Whitened(design @ turn, turn, stretch**2)


@njit(cache=True, nogil=True, error_model="numpy")
def conditional(residuals: Array, precision: Array, row: int, j: int) -> tuple[float, float]:
    """How far a cell's mean given the rest of its row lies from its value, and its SD."""
    total = 0.0
    for k in range(len(precision)):
        total += precision[j, k] * residuals[row, k]
    return -total / precision[j, j], 1 / math.sqrt(precision[j, j])


@njit(cache=True, nogil=True, error_model="numpy")
def draw_beyond(
    rng: np.random.Generator, mean: float, sd: float, side: float, bound: float
) -> float:
    return mean + side * sd * normal_above(rng, side * (bound - mean) / sd)


@njit(cache=True, nogil=True, error_model="numpy")
def draw_cells(
    rng: np.random.Generator, hidden: Hidden, w: Array, residuals: Array, precision: Array
) -> None:
    """Draw each hidden cell given the rest of its row, in `w` and in its `residuals`."""
    rows, columns, sides, bounds = hidden
    for cell in range(len(rows)):
        i, j = rows[cell], columns[cell]
        shift, sd = conditional(residuals, precision, i, j)
        value = draw_beyond(rng, w[i, j] + shift, sd, sides[cell], bounds[cell])
        residuals[i, j] += value - w[i, j]
        w[i, j] = value


@njit(cache=True, nogil=True, error_model="numpy")
def draw_coefficients(
    rng: np.random.Generator, n: int, xw: Array, precision: Array, prior: Array
) -> Array:
    """B (p, q) for a whitened design, from x'W and each coefficient's `prior` precision."""
    p, q = xw.shape
    coefficients, factor, row = np.empty((p, q)), np.empty((q, q)), np.empty(q)
    for term in range(p):
        for j in range(q):
            row[j] = 0.0
            for k in range(q):
                factor[j, k] = n * precision[j, k]
                row[j] += precision[j, k] * xw[term, k]
            factor[j, j] += prior[term, j]
        cholesky(factor)
        solve_lower(factor, row)
        for j in range(q):
            row[j] += rng.standard_normal()
        solve_upper(factor, row)
        for j in range(q):
            coefficients[term, j] = row[j]
    return coefficients


@njit(cache=True, nogil=True, error_model="numpy")
def inverse_wishart(rng: np.random.Generator, df: float, scatter: Array) -> Array:
    """By Bartlett's decomposition."""
    q = len(scatter)
    root, bartlett = scatter.copy(), np.empty((q, q))
    cholesky(root)
    for j in range(q):
        bartlett[j, j] = math.sqrt(2 * rng.standard_gamma((df - j) / 2))
        for k in range(j):
            bartlett[j, k], root[k, j] = rng.standard_normal(), 0.0
    for j in range(q):
        solve_lower(bartlett, root[j])
    return np.dot(root, root.T)


@njit(cache=True, nogil=True, error_model="numpy")
def invert(matrix: Array) -> tuple[Array, Array, float]:
    """A positive definite matrix's inverse, its lower Cholesky factor, and its log determinant."""
    q = len(matrix)
    factor, root = matrix.copy(), np.zeros((q, q))
    half = cholesky(factor)
    for j in range(q):
        root[j, j] = 1.0
        solve_lower(factor, root[j])
    return np.dot(root, root.T), factor, 2 * half
