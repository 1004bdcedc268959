"""The link's spline, as a function of an index with unit variance."""

from dataclasses import replace

import numpy as np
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
