"""The exact likelihood, from the n x n kernel matrix."""

import math

import numpy as np
from numba import njit

from coexpose.arrays import Array
from coexpose.methods.bkmr.working import Working, collapse
from coexpose.numerics.lapack import cholesky_in_place, whiten_rows

JITTER = 1e-9  # on the kernel's diagonal, where it is factorised without noise
_TAYLOR = tuple(1 / math.factorial(k) for k in range(11, -1, -1))


@njit(cache=True, nogil=True, fastmath=True)
def _kernel_row(r: Array, point: Array, z: Array, start: int, out: Array) -> None:
    """exp(-sum of r_j d_j^2), between `point` and the columns of `z` from `start` on."""
    for k in range(len(out)):
        out[k] = 0.0
    for j in range(len(z)):
        if r[j] > 0:
            here, others = point[j], z[j, start:]
            weight = r[j]
            for k in range(len(out)):
                out[k] += weight * (others[k] - here) ** 2
    # Numba's exp is not vectorised. This one is, and is good to 1e-13.
    for k in range(len(out)):
        x, value = min(out[k], 40.0) / -128, 0.0
        for coefficient in _TAYLOR:
            value = value * x + coefficient
        for _ in range(7):
            value *= value
        out[k] = value


@njit(cache=True, nogil=True)
def kernel(r: Array, first: Array, second: Array) -> Array:
    """(m, n) between the columns of `first` (p, m) and of `second` (p, n)."""
    matrix = np.empty((first.shape[1], second.shape[1]))
    for i in range(len(matrix)):
        _kernel_row(r, first[:, i], second, np.int64(0), matrix[i])
    return matrix


@njit(cache=True, nogil=True)
def covariance(
    z: Array, roots: Array, subject: Array, r: Array, variance: float, subject_variance: float
) -> Array:
    """The upper triangle of I + R (lambda K + lambda_subject J) R, for R = diag(roots)."""
    n = z.shape[1]
    matrix = np.empty((n, n))
    for i in range(n):
        row, later = matrix[i, i:], roots[i:]
        _kernel_row(r, z[:, i], z, i, row)
        scale = variance * roots[i]
        for k in range(len(row)):
            row[k] *= scale * later[k]
        if len(subject):
            shared, others = subject_variance * roots[i], subject[i:]
            for k in range(len(row)):
                row[k] += shared * later[k] * (others[k] == others[0])
        row[0] += 1
    return matrix


@njit(cache=True, nogil=True, error_model="numpy")
def dense_likelihood(working: Working, theta: Array) -> tuple[float, Array, Array, Array]:
    """The log-likelihood, the factor of the border's normal equations, that of the covariance,
    and the whitened border.
    """
    size, n = working.border.shape
    roots, white, normal = np.empty(n), np.empty((size, n)), np.zeros((size, size))
    for i in range(n):
        roots[i] = np.sqrt(working.weights[i])
    factor = covariance(working.z, roots, working.subject, theta[:-2], theta[-2], theta[-1])
    if not cholesky_in_place(factor):
        return -np.inf, normal, factor, white
    for a in range(size):
        for i in range(n):
            white[a, i] = working.border[a, i] * roots[i]
    whiten_rows(factor, white)
    _fill_normal(white, normal)
    if not cholesky_in_place(normal):
        return -np.inf, normal, factor, white
    value = collapse(working, normal)
    for i in range(n):
        value -= np.log(factor[i, i])
    return value, normal, factor, white


@njit(cache=True, nogil=True, fastmath=True)
def _fill_normal(white: Array, normal: Array) -> None:
    for a in range(len(white)):
        for b in range(a, len(white)):
            total = 0.0
            for i in range(white.shape[1]):
                total += white[a, i] * white[b, i]
            normal[a, b] = total
