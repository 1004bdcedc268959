"""Exact linear quantile regression, by the interior-point method of Portnoy and Koenker (1997).

The dual problem maximises y'a subject to X'a = (1 - tau) X'w and 0 <= a <= w. A row above the fit
ends with a = w, and one below it with a = 0.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from coexpose.arrays import Array
from coexpose.numerics.designs import Dense
from coexpose.numerics.identifiability import ConvergenceError, factorise, invert, solve

_GAP = 1e-12  # between the loss and its lower bound, for each row, in units of the outcome's spread
_MAX_STEPS = 300


@dataclass(frozen=True)
class QuantileSolution:
    design: Dense
    weights: Array
    tau: float
    coefficients: Array
    residuals: Array
    on_fit: Array  # (n,) whether the fit passes through each row

    @property
    def loss(self) -> float:
        return float(self.weights @ (self.residuals * (self.tau - (self.residuals < 0))))

    def influence(self) -> Array:
        """Each row's first-order effect on the coefficients, (n, p).

        The residuals' density at zero is a difference quotient of their quantiles, with the
        bandwidth of Hall and Sheather. A kernel shares it among the rows, as in Powell's sandwich,
        but by rank: on the residuals' own scale it would reach the mode, and overstate the density
        in a tail.
        """
        tau, n, on_fit = self.tau, self.weights.sum(), self.on_fit
        z = special.ndtri(tau)
        reach = (1.5 * 1.96**2 * np.exp(-z * z) / (2 * np.pi * (2 * z * z + 1) * n)) ** (1 / 3)
        reach = min(reach, 0.9 * tau, 0.9 * (1 - tau))
        # Rows that the fit passes through would make the residuals look denser than they are.
        free, weights = self.residuals[~on_fit], self.weights[~on_fit]
        ends = np.clip(np.average(free < 0, weights=weights) + np.array([-reach, reach]), 0, 1)
        low, high = np.quantile(free, ends, weights=weights, method="inverted_cdf")
        density = (ends[1] - ends[0]) / max(high - low, np.abs(free).min())

        codes = np.unique(np.where(on_fit, 0, self.residuals), return_inverse=True)[1]
        mass = np.bincount(codes, self.weights) / n
        ranks = (np.cumsum(mass) - mass / 2)[codes]
        # Heavy tails leave no rare category without a row that counts.
        shares = self.weights * (1 + ((ranks - tau) / reach) ** 2 / 4) ** -2.5
        bread = self.design.gram(shares * (density * n / shares.sum()))
        signs = np.where(on_fit, np.sqrt(tau * (1 - tau)), tau - (self.residuals < 0))
        return self.design.row_products(self.weights * signs) @ invert(factorise(bread))


def fit_quantile(matrix: Array, y: Array, tau: float, weights: Array) -> QuantileSolution:
    """Minimise the weighted pinball loss, or raise a `FitError`."""
    design = Dense(matrix)
    coefficients = solve(factorise(design.gram(weights)), design.project(weights * y))
    residuals = y - design.predict(coefficients)
    spread = np.median(np.unique(np.abs(y - np.median(y))))  # unmoved by outliers or by ties
    a, s = (1 - tau) * weights, tau * weights  # the dual variables, and their room below w
    margin = np.abs(residuals).mean() / 2
    above, below = residuals.clip(0) + margin, (-residuals).clip(0) + margin
    for _ in range(_MAX_STEPS):
        if a @ below + s @ above <= _GAP * spread * weights.sum():
            on_fit = np.abs(above - below) <= 1e-8 * spread
            return QuantileSolution(design, weights, tau, coefficients, above - below, on_fit)
        step, along, up, down = _mehrotra_step(design, a, s, above, below)
        coefficients = coefficients + step
        a, s, above, below = a + along, s - along, above + up, below + down
    raise ConvergenceError


def _mehrotra_step(
    design: Dense, a: Array, s: Array, above: Array, below: Array
) -> tuple[Array, Array, Array, Array]:
    """Changes in the coefficients, in a, and in the residuals' two parts."""
    push, pull = above / s, below / a
    q = 1 / (push + pull)
    gram = design.gram(q)
    # Where the minimiser is not unique the matrix tends to a singular one.
    factor = factorise(gram + np.diag(1e-13 * gram.diagonal()), 1e-6 * gram)

    def towards(aim_above: Array | float, aim_below: Array | float) -> tuple[Array, ...]:
        target = above - below + aim_below - aim_above
        step = solve(factor, design.project(q * target))
        along = q * (target - design.predict(step))
        return step, along, aim_above - above + push * along, aim_below - below - pull * along

    def shortened(step: Array, along: Array, up: Array, down: Array) -> tuple[Array, ...]:
        dual = 0.9995 / max(0.9995, -(along / a).min(), (along / s).max())
        primal = 0.9995 / max(0.9995, -(up / above).min(), -(down / below).min())
        return primal * step, dual * along, primal * up, primal * down

    _, along, up, down = guess = towards(0.0, 0.0)
    _, short_along, short_up, short_down = shortened(*guess)
    gap = a @ below + s @ above
    left = (a + short_along) @ (below + short_down) + (s - short_along) @ (above + short_up)
    centre = (left / gap) ** 3 * gap / (2 * len(a))
    step, along, up, down = shortened(
        *towards((centre + along * up) / s, (centre - along * down) / a)
    )
    return step, along, up, down
