"""The link's smoothing parameter, by REML on the model as it is linearised at one step.

With one penalty the criterion is a sum over the eigenvalues of a small matrix, so it can be
searched at every step for less than the step costs.
"""

import math

import numpy as np
from numba import njit
from scipy.linalg import lapack

from coexpose.arrays import Array

_BELOW, _ABOVE = 18.0, 10.0  # how far log lambda may go from the log of the largest information
_GRID_STEP = 1.0


def choose_smoothing(
    covariance: Array, bends: Array, smoothing: float, scale: float, noise: float
) -> float:
    """The best lambda, given the bends' estimates and unscaled covariance under `smoothing`.

    Lambda is `scale` over the bends' variance, which is estimated with errors whose variance is
    `noise` times the model's.
    """
    variances, axes, _ = lapack.dsyev(covariance)
    information = np.maximum(1 / variances - smoothing, 0)
    if not information[0] > 1e-13 * smoothing:
        return smoothing  # an index with two values has no bends to estimate
    return _minimise(information, (bends @ axes / variances) ** 2 / (scale * noise)) / noise


@njit(cache=True, nogil=True, error_model="numpy")
def _minimise(information: Array, signal: Array) -> float:
    """The lambda that minimises the sum of log(1 + a / lambda) - signal / (a + lambda)."""
    top = math.log(information[0]) + _ABOVE
    best, lowest = top, np.inf
    for k in range(int((_BELOW + _ABOVE) / _GRID_STEP) + 1):
        rho = top - k * _GRID_STEP
        smoothing, product, fit = math.exp(rho), 1.0, 0.0
        for j in range(len(signal)):
            product *= 1 + information[j] / smoothing
            fit += signal[j] / (information[j] + smoothing)
        if math.log(product) - fit < lowest:
            best, lowest = rho, math.log(product) - fit
    low, high = max(best - _GRID_STEP, top - _ABOVE - _BELOW), min(best + _GRID_STEP, top)
    for _ in range(30):
        rho = (low + high) / 2
        smoothing, slope = math.exp(rho), 0.0
        for j in range(len(signal)):
            total = information[j] + smoothing
            slope += (signal[j] * smoothing / total - information[j]) / total
        low, high = (low, rho) if slope > 0 else (rho, high)
    return math.exp(low)
