"""A first guess at the smoothing parameters, which saves most of REML's passes over the days."""

import numpy as np

from coexpose.arrays import Array
from coexpose.methods.gam.design import Layout
from coexpose.numerics.identifiability import factorise, invert

_UPDATES = 5
_REACH = 3000.0  # times the lambda at which penalty and information are of one size


def first_guess(
    layout: Layout, counts: Array, offset: Array | float, overdispersed: bool
) -> tuple[Array, Array, float]:
    """Coefficients, quasi-Poisson lambdas and the dispersion, from one weighted least squares.

    Its weights stay fixed, so Wood and Fasiolo's (2017) updates of lambda never touch the days.
    """
    design, penalties, size = layout.design, layout.penalties, np.exp(offset)
    mean = (counts + size * counts.mean() / np.mean(size)) / 2
    working = np.log(mean / size) + counts / mean - 1
    information, pull = design.gram(mean), design.project(mean * working)
    total = mean @ working**2
    balance = np.array(
        [information.diagonal()[p.columns].sum() / np.trace(p.matrix) for p in penalties]
    )
    lambdas, spare = balance, len(counts) - design.size + sum(p.rank for p in penalties)
    for update in range(_UPDATES + 1):
        hessian = information.copy()
        for penalty, weight in zip(penalties, lambdas, strict=True):
            hessian[penalty.columns, penalty.columns] += weight * penalty.matrix
        inverse = invert(factorise(hessian, information))
        coefficients = inverse @ pull
        scale = max(float(total - coefficients @ pull) / spare, 1e-12) if overdispersed else 1.0
        if update < _UPDATES:
            ranks, traces, roughness = np.transpose(
                [
                    (
                        p.rank,
                        np.vdot(inverse[p.columns, p.columns], p.matrix),
                        np.sum((p.root @ coefficients[p.columns]) ** 2) + 1e-100,
                    )
                    for p in penalties
                ]
            )
            lambdas = scale * (ranks - lambdas * traces) / roughness
            lambdas = lambdas.clip(balance / _REACH, balance * _REACH)
    return coefficients, lambdas, scale
