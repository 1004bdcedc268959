"""The single-index predictor and its derivatives.

    eta_k = basis(u) c_k + x gamma_k,   u = e b,   |b| = 1

e holds the exposures, rotated and scaled to have the identity for their covariance, so the index
has unit variance wherever b is on the sphere, and the link's penalty favours no direction. There
is one predictor, or one for each category k of a multinomial outcome but the first.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numba import njit

from coexpose.arrays import Array
from coexpose.methods.plsi.link import Pieces
from coexpose.numerics.designs import Dense, ModelMatrix, PerCategory
from coexpose.numerics.splines import Basis


class Point(NamedTuple):
    """One value of the parameters, with what follows from it."""

    direction: Array  # (p,) b
    coefficients: Array  # (predictors, link + covariates): slope, bends, then gamma
    u: Array  # (n,) the index
    slopes: Array  # (n, predictors) derivatives of the link at u
    eta: Array  # (n,), or (n, predictors) for a multinomial outcome


@dataclass(frozen=True)
class IndexModel:
    """Steps are in p - 1 coordinates tangent to the sphere, then the coefficients row by row."""

    exposures: Array  # (n, p) e
    covariates: Array  # (n, q), ending with any intercept
    basis: Basis
    predictors: int
    steepness: Array  # (bends,) each one's mean squared derivative, beyond a line's of its size

    @cached_property
    def turns(self) -> int:
        return int(self.exposures.shape[1]) - 1

    @cached_property
    def pieces(self) -> Pieces:
        return Pieces.of(self.basis)

    @property
    def sphere_precision(self) -> float:
        """Of the normal whose density, at its peak, is that of a direction chosen at random."""
        return (self.turns + 1) / math.e

    @cached_property
    def bends(self) -> list[slice]:
        """Where each predictor's penalised coefficients are in a step; none for a straight link."""
        size = self.basis.size
        firsts = self.turns + (size + self.covariates.shape[1]) * np.arange(self.predictors)
        return [slice(first + 1, first + size) for first in firsts.tolist() if size > 1]

    def at(self, direction: Array, coefficients: Array) -> Point:
        index, size = self.exposures @ direction, self.basis.size
        eta, slopes = self.pieces.curves(index, coefficients[:, :size])
        eta += coefficients[:, size:] @ self.covariates.T
        eta = eta[0] if self.predictors == 1 else np.ascontiguousarray(eta.T)
        return Point(direction, coefficients, index, slopes.T, eta)

    def position(self, point: Point) -> Array:
        """The point in a step's coordinates, whose tangent plane is centred on it."""
        return np.concatenate([np.zeros(self.turns), point.coefficients.ravel()])

    def moved(self, point: Point, step: Array) -> tuple[Array, Array]:
        """The direction and coefficients after a step."""
        direction = point.direction + tangents(point.direction) @ step[: self.turns]
        coefficients = point.coefficients + step[self.turns :].reshape(self.predictors, -1)
        return direction / np.sqrt(direction @ direction), coefficients

    def jacobian(self, point: Point) -> ModelMatrix:
        # Built column by column, since NumPy is slow along a short axis.
        columns = np.empty((self.turns + point.coefficients.shape[1], len(point.u)))
        turns, own = columns[: self.turns], columns[self.turns :]
        np.matmul(tangents(point.direction).T, self.exposures.T, out=turns)
        self.pieces.write(point.u, own[: self.basis.size])
        own[self.basis.size :] = self.covariates.T
        if self.predictors > 1:
            return SharedIndex(turns.T, point.slopes, own.T)
        turns *= point.slopes.T
        return Dense(columns.T)


@njit(cache=True, nogil=True)
def tangents(direction: Array) -> Array:
    """(p, p - 1) orthonormal columns perpendicular to a unit vector, by one reflection."""
    mirror = direction.copy()
    mirror[0] += np.copysign(1, mirror[0])
    frame = np.empty((len(mirror), len(mirror) - 1))
    for i in range(len(mirror)):
        for j in range(1, len(mirror)):
            frame[i, j - 1] = (i == j) - mirror[i] * mirror[j] / abs(mirror[0])
    return frame


class SharedIndex(ModelMatrix):
    """The Jacobian of several predictors that have one index, and a link and covariates each."""

    def __init__(self, turns: Array, slopes: Array, columns: Array) -> None:
        self.turns, self.slopes, self.columns = turns, slopes, columns
        self.own = PerCategory(Dense(columns), slopes.shape[1])
        self.size = turns.shape[1] + self.own.size

    def predict(self, coefficients: Array) -> Array:
        turn, own = np.split(coefficients, [self.turns.shape[1]])
        return self.slopes * (self.turns @ turn)[:, None] + self.own.predict(own)

    def project(self, values: Array) -> Array:
        shared = np.einsum("ik,ik->i", self.slopes, values) @ self.turns
        return np.concatenate([shared, self.own.project(values)])

    def gram(self, weights: Array) -> Array:
        pulled = np.einsum("ijk,ik->ij", weights, self.slopes)
        shared = Dense(self.turns).gram(np.einsum("ik,ik->i", pulled, self.slopes))
        cross = np.hstack([(self.turns.T * column) @ self.columns for column in pulled.T])
        return np.block([[shared, cross], [cross.T, self.own.gram(weights)]])

    def dense(self) -> Array:
        shared = self.slopes[:, :, None] * self.turns[:, None, :]
        return np.concatenate([shared, self.own.dense()], axis=2)

    def row_products(self, values: Array) -> Array:
        shared = np.einsum("ik,ik->i", self.slopes, values)[:, None] * self.turns
        return np.hstack([shared, self.own.row_products(values)])
