"""Exact draws that Numba's random generators lack, for use inside compiled samplers."""

import math

import numpy as np
from numba import njit

from coexpose.arrays import Array


@njit(cache=True, nogil=True, error_model="numpy")
def categorical(rng: np.random.Generator, log_weights: Array) -> int:
    """An index, with probability proportional to exp(log_weights), which it overwrites."""
    top, total = -math.inf, 0.0
    for value in log_weights:
        top = max(top, value)
    for k in range(len(log_weights)):
        if log_weights[k] > top - 40:  # anything less vanishes in the sum
            total += math.exp(log_weights[k] - top)
        log_weights[k] = total
    height = rng.random() * total
    for k in range(len(log_weights) - 1):
        if height < log_weights[k]:
            return k
    return len(log_weights) - 1


@njit(cache=True, nogil=True, error_model="numpy")
def normal_above(rng: np.random.Generator, low: float) -> float:
    """A standard normal given that it exceeds `low`, however far out (Robert 1995).

    One below `high` is `-normal_above(rng, -high)`.
    """
    while not low > 0:
        x = rng.standard_normal()
        if not x <= low:
            return x
    rate = (low + math.hypot(low, 2.0)) / 2
    while True:
        x = low + rng.standard_exponential() / rate
        if not 2 * rng.standard_exponential() < (x - rate) ** 2:
            return x
