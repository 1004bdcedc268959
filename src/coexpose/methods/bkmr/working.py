"""The Gaussian working model, which is the model itself for a Gaussian outcome.

    y ~ N(columns' beta, sigma^2 (1 / weights + lambda K + lambda_subject J))

h, the subjects' intercepts, beta and sigma^2 are all integrated out. Other outcomes enter as
pseudo-observations y with sigma = 1.

The shared slope has a N(0, sigma^2) prior on its own column. It is left out of the likelihood of
theta, and drawn given theta: it corrects the effects, and does not compete in the selection.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from coexpose.arrays import Array
from coexpose.storage.records import named_record


@named_record("bkmr.Working")
class Working(NamedTuple):
    z: Array  # (p, n)
    weights: Array  # (n,)
    border: Array  # (q + 2, n) the linear columns, the shared slope's, then y
    subject: Array  # (n,) codes, or empty
    shape: float  # of the posterior of 1 / sigma^2; 0 where sigma = 1
    rate: float  # of its prior


@njit(cache=True, nogil=True, error_model="numpy")
def collapse(working: Working, factor: Array) -> float:
    """The log-likelihood's share of the Cholesky factor of normal equations with the border."""
    slope, total = len(factor) - 2, 0.0
    for i in range(slope):
        total -= np.log(factor[i, i])
    half = (factor[slope, slope + 1] ** 2 + factor[slope + 1, slope + 1] ** 2) / 2
    return total - (working.shape * np.log(working.rate + half) if working.shape > 0 else half)


def draw_sigma(working: Working, factor: Array, rng: np.random.Generator) -> float:
    return float(np.sqrt((working.rate + factor[-1, -1] ** 2 / 2) / rng.gamma(working.shape)))


def draw_slope(factor: Array, sigma: float, rng: np.random.Generator) -> float:
    return float(rng.normal(factor[-2, -1], sigma) / factor[-2, -2])


def with_pseudo_data(working: Working, eta: Array, score: Array, curvature: Array) -> Working:
    """The working model whose log-likelihood has this slope and curvature at `eta`."""
    weights = np.maximum(curvature, 1e-6 * curvature.mean())
    border = np.vstack([working.border[:-1], eta + score / weights])
    return working._replace(weights=weights, border=border)
