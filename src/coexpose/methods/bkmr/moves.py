"""Metropolis-Hastings moves on theta.

A sweep makes a fixed list of moves in a random order. Such a random-permutation scan is
reversible, as delayed acceptance needs.

The data fix lambda well once r is given, so whenever r moves, log lambda moves with its regression
on r. That map has a unit Jacobian.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from coexpose.arrays import Array
from coexpose.methods.bkmr.dense import dense_likelihood
from coexpose.methods.bkmr.parameters import LAMBDA, R
from coexpose.methods.bkmr.prior import PriorDensity, log_prior
from coexpose.methods.bkmr.reduced import TruncatedBasis, basis_likelihood
from coexpose.methods.bkmr.working_model import WorkingModel
from coexpose.storage.records import named_record

# The kinds of move.
FLIP = 0  # add or drop a group
REDRAW = 1  # propose a group's member and its r anew
SWAP = 2  # exchange the r of two exposures
SCALE = 3  # multiply every r by one factor
VARIANCE = 4  # move one lambda

# The columns of the arrays in `Proposals`.
KIND = 0
OPERAND = 1
ADD = 0
DROP = 1
CENTRE = 0
SPREAD = 1

# The histograms from which x = log(r - lowest) is proposed.
FIRST_BIN = -14.0
BIN_WIDTH = 0.125
BINS = 184

LOCAL_SHARE = 0.15  # of redraws are random-walk steps, which also reach beyond the bins
REJECT = -np.inf  # as the log of a Hastings ratio


@named_record("bkmr.Proposals")
class Proposals(NamedTuple):
    """Related columns share an array, since compiled code counts references to every one."""

    moves: Array  # (moves, 2) of a sweep: the KIND, and the OPERAND, a group or which lambda
    members: Array  # (groups, p) the chance of proposing each exposure for a group
    flips: Array  # (groups, 2) the chance of trying to ADD it when out, and to DROP it when in
    bins: Array  # (p, BINS) the chance of each bin of x
    steps: Array  # (p,) typical spread of x
    partners: Array  # (p, p) the chance of each partner in a swap
    regression: Array  # (2p + 2,) of log lambda on `describe_state`
    residuals: Array  # (2, 2) the CENTRE and SPREAD of each log lambda, about the regression


@njit(cache=True, nogil=True, error_model="numpy")
def describe_state(theta: Array, out: Array) -> None:
    """Each exposure's indicator and log r; whether any is in, and the log of their sum."""
    p = len(theta[R])
    total = 0.0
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
    left = rng.random()
    last = 0
    for k in range(len(chances)):
        if chances[k] > 0:
            left = left - chances[k]
            last = k
            if left < 0:
                break
    return last


@njit(cache=True, nogil=True)
def _member(density: PriorDensity, theta: Array, group: int) -> int:
    """The group's exposure that is in, or -1."""
    for j in range(len(density.group)):
        if density.group[j] == group and theta[j] > 0:
            return j
    return -1


@njit(cache=True, nogil=True, error_model="numpy")
def _log_chance(density: PriorDensity, proposals: Proposals, theta: Array, j: int) -> float:
    """The density with which `_enter` proposes exposure j at its r."""
    at = (np.log(theta[j] - density.lowest) - FIRST_BIN) / BIN_WIDTH
    if not 0 <= at < BINS:
        return REJECT
    return np.log(proposals.members[density.group[j], j] * proposals.bins[j, int(at)] / BIN_WIDTH)


@njit(cache=True, nogil=True, error_model="numpy")
def _enter(
    rng: np.random.Generator, density: PriorDensity, proposals: Proposals, theta: Array, group: int
) -> float:
    """Bring in one of the group's exposures, and return the log density of that proposal."""
    j = _pick(rng, proposals.members[group])
    x = FIRST_BIN + BIN_WIDTH * (_pick(rng, proposals.bins[j]) + rng.random())
    theta[j] = density.lowest + np.exp(x)
    return _log_chance(density, proposals, theta, j)


@njit(cache=True, nogil=True, error_model="numpy")
def _swap(
    rng: np.random.Generator, density: PriorDensity, proposals: Proposals, theta: Array
) -> float:
    """Exchange the r of an exposure that is in with that of a correlated one."""
    j = -1
    seen = 0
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
    rng: np.random.Generator, density: PriorDensity, proposals: Proposals, theta: Array, move: int
) -> float:
    """Change r in place, and return the log of the Hastings ratio."""
    kind = proposals.moves[move, KIND]
    group = proposals.moves[move, OPERAND]
    if kind == SWAP:
        return _swap(rng, density, proposals, theta)
    if kind == SCALE:
        factor = np.exp(0.7 * rng.standard_normal())
        ratio = REJECT
        for j in range(len(density.group)):
            if theta[j] > 0:
                theta[j] = density.lowest + (theta[j] - density.lowest) * factor
                ratio = 0.0
        return ratio
    j = _member(density, theta, group)
    add = proposals.flips[group, ADD]
    drop = proposals.flips[group, DROP]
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
    at = LAMBDA + which
    centre = proposals.residuals[which, CENTRE] + (expected if which == 0 else 0.0)
    spread = 0.62 * proposals.residuals[which, SPREAD]
    chance = rng.random()
    fresh = np.log(chance / (1 - chance))
    if rng.random() < LOCAL_SHARE:
        theta[at] *= np.exp(2 * spread * fresh)
        return 0.0
    old = (np.log(theta[at]) - centre) / spread
    theta[at] = np.exp(centre + spread * fresh)
    return 2 * (np.log(np.cosh(fresh / 2)) - np.log(np.cosh(old / 2)))


@njit(cache=True, nogil=True)
def _shuffle(rng: np.random.Generator, order: Array) -> None:
    """Fill `order` with a random permutation, by the inside-out Fisher-Yates shuffle."""
    for k in range(len(order)):
        other = int(rng.random() * (k + 1))
        order[k] = order[other]
        order[other] = k


@njit(cache=True, nogil=True, error_model="numpy")
def sweep(
    rng: np.random.Generator,
    working: WorkingModel,
    basis: TruncatedBasis | None,
    density: PriorDensity,
    proposals: Proposals,
    theta: Array,
    value: float,
    sweeps: float,
) -> float:
    """Move `theta`, whose log-likelihood is `value`, in place, and return its new one.

    The likelihood is in the `basis` if there is one, and otherwise exact. A fraction of a sweep
    makes that share of its moves.
    """
    per_sweep = len(proposals.moves)
    order = np.empty(per_sweep, np.int64)
    trial = np.empty(len(theta))
    scratch = np.empty(len(proposals.regression))
    prior = log_prior(density, theta)
    expected = _expected_log_lambda(proposals, theta, scratch)
    total = int(np.ceil(sweeps * per_sweep))
    for made in range(0, total, per_sweep):
        _shuffle(rng, order)
        for position in range(min(per_sweep, total - made)):
            move = order[position]
            for j in range(len(theta)):
                trial[j] = theta[j]
            if proposals.moves[move, KIND] == VARIANCE:
                ratio = _move_variance(
                    rng, proposals, trial, proposals.moves[move, OPERAND], expected
                )
            else:
                ratio = _move_kernel(rng, density, proposals, trial, move)
            if not np.isfinite(ratio):
                continue
            trial_expected = _expected_log_lambda(proposals, trial, scratch)
            trial[LAMBDA] *= np.exp(trial_expected - expected)
            trial_prior = log_prior(density, trial)
            if not np.isfinite(trial_prior):
                continue
            # Numba decides this from the argument's type, and compiles only the branch taken.
            if basis is None:
                trial_value = dense_likelihood(working, trial)[0]
            else:
                trial_value = basis_likelihood(working, basis, trial)
            if np.log(rng.random()) < trial_value + trial_prior - value - prior + ratio:
                for j in range(len(theta)):
                    theta[j] = trial[j]
                value = trial_value
                prior = trial_prior
                expected = trial_expected
    return value
