"""Exact Polya-Gamma draws, which turn a logistic likelihood into a normal one.

The method is the alternating series of Polson, Scott and Windle (2013, section 4).
"""

import math

import numpy as np
from numba import njit

JOIN = 0.64  # where the proposal changes from an inverse Gaussian to an exponential


@njit(cache=True, nogil=True, error_model="numpy")
def polya_gamma(rng: np.random.Generator, tilt: float) -> float:
    """One draw of PG(1, tilt)."""
    z = abs(tilt) / 2
    rate = math.pi**2 / 8 + z * z / 2
    right = math.pi / (2 * rate) * math.exp(z - rate * JOIN)
    root = math.sqrt(2 * JOIN)
    left = math.erfc((1 - JOIN * z) / root)
    if z < 30:  # beyond this the term vanishes, and its first factor would overflow
        left += math.exp(2 * z) * math.erfc((1 + JOIN * z) / root)
    while True:
        if rng.random() * (left + right) < right:
            x = JOIN + rng.standard_exponential() / rate
        else:
            x = _inverse_gaussian_below_join(rng, z)
        # Terms of the density's series, relative to the first.
        decay = math.pi**2 * x / 2 if x > JOIN else 2 / x
        height, bound, n = rng.random(), 1.0, 1
        while True:
            bound -= (2 * n + 1) * math.exp(-decay * n * (n + 1))
            if height <= bound:
                return x / 4
            bound += (2 * n + 3) * math.exp(-decay * (n + 1) * (n + 2))
            if not height <= bound:
                break
            n += 2


@njit(cache=True, nogil=True, error_model="numpy")
def _inverse_gaussian_below_join(rng: np.random.Generator, z: float) -> float:
    """With mean 1/z and shape 1."""
    while z * JOIN < 1:
        e = rng.standard_exponential()
        if e * e <= 2 * rng.standard_exponential() / JOIN:
            x = JOIN / (1 + JOIN * e) ** 2
            if rng.standard_exponential() >= z * z * x / 2:
                return x
    while True:
        mean = 1 / z
        y = mean * rng.standard_normal() ** 2
        x = mean * (1 + y / 2 - math.sqrt(4 * y + y * y) / 2)
        if rng.random() * (mean + x) > mean:
            x = mean * mean / x
        if x < JOIN:
            return x
