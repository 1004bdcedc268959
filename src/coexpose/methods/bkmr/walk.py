"""Metropolis-Hastings moves on theta.

A sweep plays a shuffled deck of moves, which makes it reversible, as delayed acceptance needs.
The data fix lambda well once r is given, so whenever r moves, log lambda moves with its regression
on r. That map has a unit Jacobian.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from coexpose.arrays import Array
from coexpose.methods.bkmr.basis import Tables
from coexpose.methods.bkmr.dense import dense_likelihood
from coexpose.methods.bkmr.prior import Density, log_prior
from coexpose.methods.bkmr.reduced import Sums, reduced_likelihood, select_terms
from coexpose.methods.bkmr.working import Working
from coexpose.storage.records import named_record

FLIP, REDRAW, SWAP, SCALE, VARIANCE = range(5)
FIRST_BIN, BIN_WIDTH, BINS = -14.0, 0.125, 184  # of x = log(r - lowest)
LOCAL_SHARE = 0.15  # of redraws are random-walk steps, which also reach beyond the bins
REJECT = -np.inf


@named_record("bkmr.Proposals")
class Proposals(NamedTuple):
    deck: Array  # (moves, 2) the kind of move, and its group or which lambda
    members: Array  # (groups, p) the chance of proposing each exposure for a group
    flips: Array  # (groups, 2) the chance of trying to add it when out, and to drop it when in
    bins: Array  # (p, BINS) the chance of each bin of x
    steps: Array  # (p,) typical spread of x
    partners: Array  # (p, p) the chance of each partner in a swap
    regression: Array  # (2p + 2,) of log lambda on `describe_state`
    residuals: Array  # (2, 2) centre and spread of each log lambda, about the regression


@njit(cache=True, nogil=True, error_model="numpy")
def describe_state(theta: Array, out: Array) -> None:
    """Each exposure's indicator and log r; whether any is in, and the log of their sum."""
    p, total = len(theta) - 2, 0.0
    for j in range(p):
        out[j] = theta[j] > 0
        out[p + j] = np.log(theta[j] / 0.03) if theta[j] > 0 else 0.0
        total += theta[j]
    out[2 * p] = total > 0
    out[2 * p + 1] = np.log(total / 0.03) if total > 0 else 0.0


@njit(cache=True, nogil=True)
def _expected_log_lambda(proposals: Proposals, theta: Array, scratch: Array) -> float:
    describe_state(theta, scratch)
    total = 0.0
    for k in range(len(scratch)):
        total += scratch[k] * proposals.regression[k]
    return total


@njit(cache=True, nogil=True)
def _pick(rng: np.random.Generator, chances: Array) -> int:
    left, last = rng.random(), 0
    for k in range(len(chances)):
        if chances[k] > 0:
            left, last = left - chances[k], k
            if left < 0:
                break
    return last


@njit(cache=True, nogil=True)
def _member(density: Density, theta: Array, group: int) -> int:
    """The group's exposure that is in, or -1."""
    for j in range(len(density.group)):
        if density.group[j] == group and theta[j] > 0:
            return j
    return -1


@njit(cache=True, nogil=True, error_model="numpy")
def _log_chance(density: Density, proposals: Proposals, theta: Array, j: int) -> float:
    """The density with which `_enter` proposes exposure j at its r."""
    at = (np.log(theta[j] - density.lowest) - FIRST_BIN) / BIN_WIDTH
    if not 0 <= at < BINS:
        return REJECT
    return np.log(proposals.members[density.group[j], j] * proposals.bins[j, int(at)] / BIN_WIDTH)


@njit(cache=True, nogil=True, error_model="numpy")
def _enter(
    rng: np.random.Generator, density: Density, proposals: Proposals, theta: Array, group: int
) -> float:
    j = _pick(rng, proposals.members[group])
    x = FIRST_BIN + BIN_WIDTH * (_pick(rng, proposals.bins[j]) + rng.random())
    theta[j] = density.lowest + np.exp(x)
    return _log_chance(density, proposals, theta, j)


@njit(cache=True, nogil=True, error_model="numpy")
def _swap(rng: np.random.Generator, density: Density, proposals: Proposals, theta: Array) -> float:
    """Exchange the r of an exposure that is in with that of a correlated one."""
    j, seen = -1, 0
    for k in range(len(density.group)):
        if theta[k] > 0:
            seen += 1
            if rng.random() * seen < 1:
                j = k
    if j < 0:
        return REJECT
    k = _pick(rng, proposals.partners[j])
    if _member(density, theta, density.group[k]) not in (-1, j, k):
        return REJECT
    theta[j], theta[k] = theta[k], theta[j]
    return 0.0 if theta[j] > 0 else np.log(proposals.partners[k, j] / proposals.partners[j, k])


@njit(cache=True, nogil=True, error_model="numpy")
def _move_kernel(
    rng: np.random.Generator, density: Density, proposals: Proposals, theta: Array, card: int
) -> float:
    """Change r in place, and return the log of the Hastings ratio."""
    kind, group = proposals.deck[card, 0], proposals.deck[card, 1]
    if kind == SWAP:
        return _swap(rng, density, proposals, theta)
    if kind == SCALE:
        factor, ratio = np.exp(0.7 * rng.standard_normal()), REJECT
        for j in range(len(density.group)):
            if theta[j] > 0:
                theta[j], ratio = density.lowest + (theta[j] - density.lowest) * factor, 0.0
        return ratio
    j = _member(density, theta, group)
    add, drop = proposals.flips[group, 0], proposals.flips[group, 1]
    if j < 0:
        if kind == REDRAW or rng.random() > add:
            return REJECT
        return np.log(drop / add) - _enter(rng, density, proposals, theta, group)
    if kind == REDRAW and rng.random() < LOCAL_SHARE:
        factor = np.exp(2 * proposals.steps[j] * rng.standard_normal())
        theta[j] = density.lowest + (theta[j] - density.lowest) * factor
        return 0.0 if theta[j] > 0 else REJECT
    back = _log_chance(density, proposals, theta, j)
    theta[j] = 0.0
    if kind == REDRAW:
        return back - _enter(rng, density, proposals, theta, group)
    return back + np.log(add / drop) if rng.random() < drop else REJECT


@njit(cache=True, nogil=True, error_model="numpy")
def _move_variance(
    rng: np.random.Generator, proposals: Proposals, theta: Array, which: int, expected: float
) -> float:
    """Change one lambda in place: by a short step, or a draw from a logistic distribution."""
    at = len(theta) - 2 + which
    centre = proposals.residuals[which, 0] + (expected if which == 0 else 0.0)
    spread = 0.62 * proposals.residuals[which, 1]
    chance = rng.random()
    fresh = np.log(chance / (1 - chance))
    if rng.random() < LOCAL_SHARE:
        theta[at] *= np.exp(2 * spread * fresh)
        return 0.0
    old = (np.log(theta[at]) - centre) / spread
    theta[at] = np.exp(centre + spread * fresh)
    return 2 * (np.log(np.cosh(fresh / 2)) - np.log(np.cosh(old / 2)))


@njit(cache=True, nogil=True, error_model="numpy")
def log_likelihood(
    working: Working, tables: Tables, sums: Sums, least: float, theta: Array
) -> float:
    """In the terms whose variance exceeds `least`; exact if that is zero."""
    if least == 0:
        return dense_likelihood(working, theta)[0]
    return reduced_likelihood(working, sums, select_terms(tables, theta, least), theta[-1])[0]


@njit(cache=True, nogil=True, error_model="numpy")
def walk(
    rng: np.random.Generator,
    working: Working,
    tables: Tables,
    sums: Sums,
    least: float,
    density: Density,
    proposals: Proposals,
    theta: Array,
    value: float,
    sweeps: float,
) -> float:
    """Move `theta`, whose log-likelihood is `value`, in place, and return its new one.

    A fraction of a sweep plays so much of a shuffled deck.
    """
    p, cards = len(density.group), len(proposals.deck)
    order, trial, scratch = np.empty(cards, np.int64), np.empty(p + 2), np.empty(2 * p + 2)
    prior = log_prior(density, theta)
    expected = _expected_log_lambda(proposals, theta, scratch)
    moves = int(np.ceil(sweeps * cards))
    for played in range(0, moves, cards):
        for card in range(cards):
            other = int(rng.random() * (card + 1))
            order[card] = order[other]
            order[other] = card
        for position in range(min(cards, moves - played)):
            card = order[position]
            for j in range(p + 2):
                trial[j] = theta[j]
            if proposals.deck[card, 0] == VARIANCE:
                ratio = _move_variance(rng, proposals, trial, proposals.deck[card, 1], expected)
            else:
                ratio = _move_kernel(rng, density, proposals, trial, card)
            if not np.isfinite(ratio):
                continue
            trial_expected = _expected_log_lambda(proposals, trial, scratch)
            trial[p] *= np.exp(trial_expected - expected)
            trial_prior = log_prior(density, trial)
            if not np.isfinite(trial_prior):
                continue
            trial_value = log_likelihood(working, tables, sums, least, trial)
            if np.log(rng.random()) < trial_value + trial_prior - value - prior + ratio:
                for j in range(p + 2):
                    theta[j] = trial[j]
                value, prior, expected = trial_value, trial_prior, trial_expected
    return value
