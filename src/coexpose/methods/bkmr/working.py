"""The Gaussian working model, which is the model itself for a Gaussian outcome.

    y ~ N(columns' beta, sigma^2 (1 / weights + lambda K + lambda_subject J))

h, the subjects' intercepts, beta and sigma^2 are all integrated out. Other outcomes enter as
pseudo-observations y with sigma = 1.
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
    border: Array  # (q + 1, n) the linear columns, then y
    subject: Array  # (n,) codes, or empty
    shape: float  # of the posterior of 1 / sigma^2; 0 where sigma = 1
    rate: float  # of its prior


@njit(cache=True, nogil=True, error_model="numpy")
def collapse(working: Working, factor: Array) -> float:
    """The log-likelihood's share of the Cholesky factor of normal equations with the border."""
    last, total = len(factor) - 1, 0.0
    for i in range(last):
        total -= np.log(factor[i, i])
    half = factor[last, last] ** 2 / 2
    return total - (working.shape * np.log(working.rate + half) if working.shape > 0 else half)


def draw_sigma(working: Working, factor: Array, rng: np.random.Generator) -> float:
    return float(np.sqrt((working.rate + factor[-1, -1] ** 2 / 2) / rng.gamma(working.shape)))


def crowding(working: Working) -> float:
    """Linear coefficients for each unit of information, up to one."""
    return min(len(working.border) / float(working.weights.sum()), 1.0)


def with_pseudo_data(working: Working, eta: Array, score: Array, curvature: Array) -> Working:
    """The working model whose log-likelihood has this slope and curvature at `eta`."""
    weights = np.maximum(curvature, 1e-6 * curvature.mean())
    border = np.vstack([working.border[:-1], eta + score / weights])
    return working._replace(weights=weights, border=border)
