"""Drawing the outcome model's coefficients one at a time. Each term is a product of two atoms.

A coefficient is normal with an SD that is one of `sizes`, of which the first may be zero. Size and
value are proposed together from a quadratic log-likelihood, which is exact for a Gaussian outcome.

`rows` (3, n) holds y, trials and an offset. With u = eta + offset, a row's log-likelihood is
Gaussian about u if `precision` is positive, and otherwise y u - trials log(1 + e^u).
"""

import math

import numpy as np
from numba import njit

from coexpose.arrays import Array
from coexpose.numerics.random import categorical

SUMS = {"reassoc", "contract"}  # sums may be vectorised; infinities keep their meaning
_LONGEST_CLIMB = 0.5


@njit(cache=True, nogil=True, error_model="numpy")
def row_likelihood(
    y: float, trials: float, u: float, precision: float
) -> tuple[float, float, float]:
    """A row's log-likelihood, its slope, and its curvature."""
    if precision > 0:
        return -precision * (y - u) ** 2 / 2, precision * (y - u), precision
    small = math.exp(-abs(u))
    share = 1 / (1 + small)
    height = y * u - trials * (max(u, 0.0) + math.log1p(small))
    return height, y - trials * (share if u > 0 else small * share), trials * small * share * share


@njit(cache=True, nogil=True, error_model="numpy")
def evaluate(rows: Array, precision: float, eta: Array) -> Array:
    """(3, n) of `row_likelihood`."""
    out = np.empty((3, len(eta)))
    for i in range(len(eta)):
        found = row_likelihood(rows[0, i], rows[1, i], eta[i] + rows[2, i], precision)
        out[0, i], out[1, i], out[2, i] = found
    return out


@njit(cache=True, nogil=True, fastmath=SUMS)
def _moments(first: Array, second: Array, state: Array) -> tuple[float, float, float]:
    height, slope, bend = 0.0, 0.0, 0.0
    for i in range(len(first)):
        term = first[i] * second[i]
        height += state[0, i]
        slope += term * state[1, i]
        bend += term * term * state[2, i]
    return height, slope, bend


@njit(cache=True, nogil=True, error_model="numpy")
def _evidence(pull: float, bend: float, shares: Array, sizes: Array, weights: Array) -> None:
    """Fill in each size's log weight, given the log-likelihood pull b - bend b^2 / 2."""
    for k in range(len(sizes)):
        spread = 1 + bend * sizes[k] ** 2
        weights[k] = shares[k] + ((pull * sizes[k]) ** 2 / spread - math.log(spread)) / 2


@njit(cache=True, nogil=True, error_model="numpy")
def _log_total(weights: Array) -> float:
    top, total = -math.inf, 0.0
    for weight in weights:
        top = max(top, weight)
    for weight in weights:
        total += math.exp(weight - top)
    return top + math.log(total)


@njit(cache=True, nogil=True, error_model="numpy")
def draw_terms(
    rng: np.random.Generator,
    rows: Array,
    precision: float,
    atoms: Array,
    terms: Array,
    log_shares: Array,
    sizes: Array,
    climbing: bool,
    coefficients: Array,
    chosen: Array,
    eta: Array,
) -> None:
    """Update `coefficients`, their `chosen` sizes and `eta`.

    A row of `terms` is two atoms and a row of `log_shares`, the sizes' prior. While `climbing`,
    steps are short and any that rises is taken: Metropolis is slow to leave a distant start.
    """
    weights, moved = np.empty(len(sizes)), np.empty(len(eta))
    state = evaluate(rows, precision, eta)
    for t in range(len(terms)):
        first, second, shares = atoms[terms[t, 0]], atoms[terms[t, 1]], log_shares[terms[t, 2]]
        old = coefficients[t]
        height, slope, bend = _moments(first, second, state)
        pull = slope + bend * old
        _evidence(pull, bend, shares, sizes, weights)
        forward = _log_total(weights)
        size = categorical(rng, weights)
        variance = sizes[size] ** 2 / (1 + bend * sizes[size] ** 2)
        new = pull * variance + math.sqrt(variance) * rng.standard_normal()
        if new == old:
            continue
        if precision > 0:
            for i in range(len(eta)):
                change = (new - old) * first[i] * second[i]
                eta[i] += change
                state[1, i] -= precision * change
        else:
            if climbing:
                new = min(max(new, old - _LONGEST_CLIMB), old + _LONGEST_CLIMB)
            for i in range(len(eta)):
                moved[i] = eta[i] + (new - old) * first[i] * second[i]
            trial = evaluate(rows, precision, moved)
            new_height, slope, back_bend = _moments(first, second, trial)
            back_pull = slope + back_bend * new
            _evidence(back_pull, back_bend, shares, sizes, weights)
            ratio = new_height - height + forward - _log_total(weights)
            ratio += old * (back_pull - back_bend * old / 2) - new * (pull - bend * new / 2)
            if not (ratio > -rng.standard_exponential() or (climbing and new_height > height)):
                continue
            state = trial
            for i in range(len(eta)):
                eta[i] = moved[i]
        coefficients[t], chosen[t] = new, size
