"""Drawing the outcome model's coefficients one at a time. Each term is a product of two atoms.

A coefficient is normal with an SD that is one of `sizes`, of which the first may be zero. Size and
value are proposed together from a quadratic log-likelihood, which is exact for a Gaussian outcome.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import njit

from coexpose.arrays import Array
from coexpose.numerics.random import categorical

_FAST = {"reassoc", "contract"}  # sums may be vectorised; infinities keep their meaning
_LONGEST_CLIMB = 0.5


class Rows(NamedTuple):
    """A row's log-likelihood: Gaussian, or y u - trials log(1 + e^u) with u = eta + offset."""

    y: Array
    trials: Array
    offset: Array
    precision: float  # zero unless Gaussian


@njit(cache=True, nogil=True, error_model="numpy")
def evaluate(rows: Rows, which: Array, eta: Array) -> Array:
    """(3, which) log-likelihood, slope and curvature of those rows at their `eta`."""
    out = np.empty((3, len(which)))
    for k, i in enumerate(which):
        u = eta[k] + rows.offset[i]
        if rows.precision > 0:
            slope = rows.precision * (rows.y[i] - u)
            out[0, k], out[1, k], out[2, k] = -slope * (rows.y[i] - u) / 2, slope, rows.precision
        else:
            small = math.exp(-abs(u))
            share = 1 / (1 + small)
            out[0, k] = rows.y[i] * u - rows.trials[i] * (max(u, 0.0) + math.log1p(small))
            out[1, k] = rows.y[i] - rows.trials[i] * (share if u > 0 else small * share)
            out[2, k] = rows.trials[i] * small * share * share
    return out


@njit(cache=True, nogil=True, fastmath=_FAST)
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
    rows: Rows,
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
    everyone, weights, moved = np.arange(len(eta)), np.empty(len(sizes)), np.empty(len(eta))
    state = evaluate(rows, everyone, eta)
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
        if rows.precision > 0:
            for i in range(len(eta)):
                change = (new - old) * first[i] * second[i]
                eta[i] += change
                state[1, i] -= rows.precision * change
        else:
            if climbing:
                new = min(max(new, old - _LONGEST_CLIMB), old + _LONGEST_CLIMB)
            for i in range(len(eta)):
                moved[i] = eta[i] + (new - old) * first[i] * second[i]
            trial = evaluate(rows, everyone, moved)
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
