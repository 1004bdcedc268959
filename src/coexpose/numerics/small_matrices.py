"""In-place Cholesky factors and solves for sampler loops, where a LAPACK call costs too much."""

import math

from numba import njit

from coexpose.arrays import Array


@njit(cache=True, nogil=True, error_model="numpy")
def cholesky(matrix: Array) -> float:
    """Overwrite the lower triangle with its factor L, and return log det L.

    The result is not finite if the matrix is not positive definite.
    """
    log_determinant = 0.0
    for j in range(len(matrix)):
        for k in range(j + 1):
            total = matrix[j, k]
            for m in range(k):
                total -= matrix[j, m] * matrix[k, m]
            matrix[j, k] = math.sqrt(total) if k == j else total / matrix[k, k]
        log_determinant += math.log(matrix[j, j])
    return log_determinant


@njit(cache=True, nogil=True, error_model="numpy")
def solve_lower(factor: Array, vector: Array) -> float:
    """Overwrite the vector with L^-1 times it, and return the result's squared length."""
    squares = 0.0
    for j in range(len(vector)):
        total = vector[j]
        for k in range(j):
            total -= factor[j, k] * vector[k]
        vector[j] = total / factor[j, j]
        squares += vector[j] ** 2
    return squares


@njit(cache=True, nogil=True, error_model="numpy")
def solve_upper(factor: Array, vector: Array) -> None:
    """Overwrite the vector with L'^-1 times it."""
    for j in range(len(vector) - 1, -1, -1):
        vector[j] /= factor[j, j]
        for k in range(j):
            vector[k] -= factor[j, k] * vector[j]
