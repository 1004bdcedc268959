"""Design matrices, as the few products that a likelihood fit needs."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba import njit
from scipy.linalg import block_diag

from coexpose.arrays import Array

_BLOCK_ROWS = 4096  # weighted copies of this many rows stay in the processor's cache


class ModelMatrix(ABC):
    """The map from `size` coefficients to the linear predictor, X."""

    size: int

    @abstractmethod
    def predict(self, coefficients: Array) -> Array:
        """X c."""

    @abstractmethod
    def project(self, values: Array) -> Array:
        """X' v."""

    @abstractmethod
    def gram(self, weights: Array) -> Array:
        """X' W X."""

    @abstractmethod
    def dense(self) -> Array:
        """X itself: (n, size), or (n, categories, size) with a predictor for each category."""

    def leverage(self, matrix: Array) -> Array:
        """The diagonal of X A X', for a symmetric A."""
        rows = self.dense()
        return np.asarray(np.einsum("ij,ij->i", rows @ matrix, rows))

    def row_products(self, values: Array) -> Array:
        """Each row's term of X' v: (n, size)."""
        return np.asarray(np.einsum("i...j,i...->i...j", self.dense(), values))

    def tangent(self, coefficients: Array) -> "ModelMatrix":
        """The Jacobian of `predict`. A non-linear predictor overrides it, and gets Gauss-Newton."""
        return self


class Dense(ModelMatrix):
    def __init__(self, matrix: Array) -> None:
        self.matrix = np.asarray(matrix, dtype=np.float64)
        self.size = self.matrix.shape[1]

    def predict(self, coefficients: Array) -> Array:
        return self.matrix @ coefficients

    def project(self, values: Array) -> Array:
        return self.matrix.T @ values

    def gram(self, weights: Array) -> Array:
        least = weights.min()
        if least == weights.max():
            return np.asarray(least * (self.matrix.T @ self.matrix))
        total = np.zeros((self.size, self.size))
        # A matrix times its own transpose takes half the work.
        symmetric = least >= 0
        for first in range(0, len(weights), _BLOCK_ROWS):
            rows = self.matrix[first : first + _BLOCK_ROWS]
            block = weights[first : first + _BLOCK_ROWS, None]
            scaled = rows * (np.sqrt(block) if symmetric else block)
            total += scaled.T @ (scaled if symmetric else rows)
        return total

    def dense(self) -> Array:
        return self.matrix


class Band(NamedTuple):
    """Columns B T, where row i of B holds `values[i]` from column `first[i]` on, and else zeros.

    A spline is `Band(*basis.banded(x), basis.transform)`. A category is
    `Band(codes, np.ones((n, 1)), np.eye(levels)[:, 1:])`.
    """

    first: Array  # (n,)
    values: Array  # (n, width)
    transform: Array  # (columns of B, columns in the design)


class Banded(ModelMatrix):
    """Dense blocks and bands side by side. Products cost only what the non-zero entries do."""

    def __init__(self, blocks: Sequence[Array | Band]) -> None:
        bands = [
            block
            if isinstance(block, Band)
            else Band(np.zeros(len(block), np.int64), block, np.eye(block.shape[1]))
            for block in blocks
        ]
        starts = np.cumsum([0, *(len(band.transform) for band in bands)])
        self._columns = np.hstack(
            [
                start + band.first[:, None] + np.arange(band.values.shape[1])
                for start, band in zip(starts, bands, strict=False)
            ]
        ).astype(np.uint32, order="C")
        self._values = np.hstack([band.values for band in bands]).astype(np.float64, order="C")
        self._transform: Array = block_diag(*(band.transform for band in bands))
        self.size = self._transform.shape[1]

    def predict(self, coefficients: Array) -> Array:
        return _predict(self._columns, self._values, self._transform @ coefficients)

    def project(self, values: Array) -> Array:
        sums = _project(self._columns, self._values, values, len(self._transform))
        return sums @ self._transform

    def gram(self, weights: Array) -> Array:
        half = _half_gram(self._columns, self._values, weights, len(self._transform))
        half = self._transform.T @ half @ self._transform
        return half + half.T

    def leverage(self, matrix: Array) -> Array:
        return _leverage(self._columns, self._values, self._transform @ matrix @ self._transform.T)

    def dense(self) -> Array:
        rows = np.zeros((len(self._values), len(self._transform)))
        np.put_along_axis(rows, self._columns, self._values, axis=1)
        return rows @ self._transform


class PerCategory(ModelMatrix):
    """One copy of a design for each of several predictors, whose coefficients follow in turn."""

    def __init__(self, design: ModelMatrix, categories: int) -> None:
        self.design, self.categories = design, categories
        self.size = design.size * categories

    def predict(self, coefficients: Array) -> Array:
        parts = coefficients.reshape(self.categories, -1)
        return np.column_stack([self.design.predict(part) for part in parts])

    def project(self, values: Array) -> Array:
        return np.concatenate([self.design.project(column) for column in values.T])

    def gram(self, weights: Array) -> Array:
        total = np.empty((self.categories, self.design.size) * 2)
        for j in range(self.categories):
            for k in range(j + 1):
                total[j, :, k] = total[k, :, j] = self.design.gram(weights[:, j, k])
        return total.reshape(self.size, self.size)

    def dense(self) -> Array:
        rows = np.einsum("jk,il->ijkl", np.eye(self.categories), self.design.dense())
        return np.asarray(rows.reshape(-1, self.categories, self.size))

    def row_products(self, values: Array) -> Array:
        return np.hstack([self.design.row_products(column) for column in values.T])


@njit(cache=True, nogil=True)
def _predict(columns: Array, values: Array, coefficients: Array) -> Array:
    out = np.empty(len(values))
    for i in range(len(values)):
        total = 0.0
        for j in range(values.shape[1]):
            total += values[i, j] * coefficients[columns[i, j]]
        out[i] = total
    return out


@njit(cache=True, nogil=True)
def _project(columns: Array, values: Array, vector: Array, size: int) -> Array:
    out = np.zeros(size)
    for i in range(len(values)):
        for j in range(values.shape[1]):
            out[columns[i, j]] += values[i, j] * vector[i]
    return out


@njit(cache=True, nogil=True)
def _half_gram(columns: Array, values: Array, weights: Array, size: int) -> Array:
    """The lower triangle, with the diagonal halved."""
    out = np.zeros((size, size))
    for i in range(len(values)):
        for j in range(values.shape[1]):
            row, scaled = columns[i, j], weights[i] * values[i, j]
            for k in range(j):
                out[row, columns[i, k]] += scaled * values[i, k]
            out[row, row] += 0.5 * scaled * values[i, j]
    return out


@njit(cache=True, nogil=True)
def _leverage(columns: Array, values: Array, matrix: Array) -> Array:
    out = np.empty(len(values))
    for i in range(len(values)):
        total = 0.0
        for j in range(values.shape[1]):
            row = columns[i, j]
            inner = 0.5 * matrix[row, row] * values[i, j]
            for k in range(j):
                inner += matrix[row, columns[i, k]] * values[i, k]
            total += inner * values[i, j]
        out[i] = 2 * total
    return out
