"""The link's spline, as a function of an index with unit variance."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
from numba import njit
from scipy import special

from coexpose.arrays import Array
from coexpose.numerics.splines import Basis, cubic_regression_spline

# Ten knots, about evenly spaced on a normal index, that follow the data on a skewed one.
_KNOT_QUANTILES = np.r_[0, special.ndtr(np.linspace(-2.1, 2.1, 8)), 1]
_EVEN_SHARE = 0.05  # keeps the knots apart where the index is nearly tied


def link_basis(index: Array, weights: Array, *, curved: bool = True) -> Basis:
    """The index itself, then (if `curved`) eight bends of a natural cubic spline.

    The bends come smoothest first. Over the data they are orthogonal to each other and to any
    line, and the integral of the link's squared second derivative is the sum of their squared
    coefficients.
    """
    knots = np.quantile(np.unique(index.round(9)), _KNOT_QUANTILES)
    knots += _EVEN_SHARE * (np.linspace(knots[0], knots[-1], len(knots)) - knots)
    spline = cubic_regression_spline(knots, len(knots))
    assert spline.penalty is not None
    # This spline's coefficients are its values at the knots.
    line = np.column_stack([np.ones(len(knots)), knots])
    roughness, shapes = np.linalg.eigh(spline.penalty)
    bends = shapes[:, 2:] / np.sqrt(roughness[2:])
    columns = spline(index)
    gram = columns.T @ (columns * weights[:, None])
    bends -= line @ np.linalg.solve(line.T @ gram @ line, line.T @ gram @ bends)
    bends = bends @ np.linalg.eigh(bends.T @ gram @ bends)[1][:, ::-1]
    functions = np.column_stack([knots, bends]) if curved else knots[:, None]
    return replace(spline, transform=spline.transform @ functions, penalty=None)


class Pieces(NamedTuple):
    """A natural spline's functions as cubics between its knots, which are quick to evaluate."""

    origins: Array  # (knots + 1,) the first knot, for the line that leads up to it; then every knot
    powers: Array  # (knots + 1, 4, functions) coefficients of the powers of u - origin

    @classmethod
    def of(cls, basis: Basis) -> Self:
        origins = np.r_[basis.knots[0], np.unique(basis.knots)]
        taylor = [basis(origins, derivative=k) / special.factorial(k) for k in range(4)]
        powers = np.stack(taylor, axis=1)
        powers[[0, -1], 2:] = 0
        return cls(origins, powers)

    def write(self, index: Array, out: Array) -> None:
        """Fill `out` (functions, n) with the values at `index`."""
        _write(self.origins, self.powers, index, out)

    def curves(self, index: Array, coefficients: Array) -> tuple[Array, Array]:
        """The values and slopes (m, n) of m combinations, given as (m, functions)."""
        return _curves(self.origins, self.powers @ coefficients.T, index)


@njit(cache=True, nogil=True, inline="always")
def _locate(origins: Array, u: float) -> tuple[int, float]:
    piece = 0
    for j in range(1, len(origins)):  # among ten knots, counting beats a search
        piece += u >= origins[j]
    return piece, u - origins[piece]


@njit(cache=True, nogil=True)
def _write(origins: Array, powers: Array, index: Array, out: Array) -> None:
    for i in range(len(index)):
        j, t = _locate(origins, index[i])
        for k in range(len(out)):
            upper = powers[j, 2, k] + t * powers[j, 3, k]
            out[k, i] = powers[j, 0, k] + t * (powers[j, 1, k] + t * upper)


@njit(cache=True, nogil=True)
def _curves(origins: Array, powers: Array, index: Array) -> tuple[Array, Array]:
    values = np.empty((powers.shape[2], len(index)))
    slopes = np.empty_like(values)
    for i in range(len(index)):
        j, t = _locate(origins, index[i])
        for k in range(len(values)):
            a, b, c, d = powers[j, 0, k], powers[j, 1, k], powers[j, 2, k], powers[j, 3, k]
            values[k, i], slopes[k, i] = a + t * (b + t * (c + t * d)), b + t * (2 * c + 3 * t * d)
    return values, slopes
