"""Fitting the moves' proposals to the draws of warm-up."""

import numpy as np

from coexpose.arrays import Array
from coexpose.methods.bkmr import moves
from coexpose.methods.bkmr.moves import Proposals
from coexpose.methods.bkmr.parameters import LAMBDA, R
from coexpose.methods.bkmr.prior import PriorDensity, log_slab

_CENTRES = moves.FIRST_BIN + moves.BIN_WIDTH * (np.arange(moves.BINS) + 0.5)
LEAST_FLIP = 0.1  # chance of trying to add or drop a group in a sweep


def fit_proposals(density: PriorDensity, correlation: Array, draws: Array) -> Proposals:
    """From (draws, p + 2) values of theta, of which there may be none yet."""
    p = len(density.group)
    r = draws[:, R]
    belongs = density.group == np.arange(density.group_count)[:, None]
    counts = (r > 0).sum(axis=0)
    included = (counts + 1) / (len(draws) + 2)
    group_included = (belongs @ counts + 1) / (len(draws) + 2)

    slab = np.array([log_slab(density, density.lowest + x) for x in np.exp(_CENTRES)])
    # The slab, and its square root for the sake of the tails.
    vague = _shares(np.exp(np.outer([1, 0.5], slab - slab.max())) + 1e-300).mean(axis=0)
    bins = np.empty((p, moves.BINS))
    steps = np.empty(p)
    for j, column in enumerate(r.T):
        bins[j], steps[j] = _histogram(np.log(column[column > 0] - density.lowest), vague)

    add = group_included / (1 - group_included)
    drop = (1 - group_included) / group_included
    partners = (correlation**4 + 0.02) * (included + 0.1) * (1 - np.eye(p)) + 1e-300
    regression, centres, spreads = _regress_variances(draws, len(density.variances))
    return Proposals(
        moves=_list_moves(density, belongs.sum(axis=1), included),
        members=_shares(belongs * (counts + 1.0)) * 0.8 + _shares(belongs * 1.0) * 0.2,
        flips=np.column_stack([add, drop]).clip(LEAST_FLIP, 1),
        bins=bins,
        steps=steps,
        partners=_shares(partners),
        regression=regression,
        residuals=np.column_stack([centres, spreads]),
    )


def evaluations_per_sweep(proposals: Proposals, density: PriorDensity, draws: Array) -> float:
    """About how many likelihoods a sweep computes. A move that is not tried needs none."""
    included = np.bincount(density.group, (draws[:, R] > 0).mean(axis=0))
    add, drop = proposals.flips.T
    kinds, operands = proposals.moves.T
    flipped = (1 - included) * add + included * drop
    is_flip = kinds == moves.FLIP
    is_redraw = kinds == moves.REDRAW
    flips = flipped[operands[is_flip]].sum()
    redraws = included[operands[is_redraw]].sum()
    others = (~is_flip & ~is_redraw).sum()
    return float(flips + redraws + others)


def _shares(weights: Array) -> Array:
    return weights / weights.sum(axis=-1, keepdims=True)


def _histogram(x: Array, vague: Array) -> tuple[Array, float]:
    """A smoothed density of x with some of `vague` mixed in, and the spread of x."""
    if len(x) < 5:
        return vague, 1.0
    spread = max(float(x.std()), 0.1)
    smooth = 1 / (1 + ((_CENTRES - x[-500:, None]) / (0.7 * spread)) ** 2) ** 3
    share = 0.05 + 5 / (5 + len(x))
    return (1 - share) * _shares(smooth.sum(axis=0)) + share * vague, spread


def _list_moves(density: PriorDensity, sizes: Array, included: Array) -> Array:
    """The kind and the operand of each move of a sweep."""
    listed = [(moves.SCALE, 0)]
    for _ in range(2):
        listed += [(moves.VARIANCE, which) for which in range(len(density.variances))]
    for group, size in enumerate(sizes):
        redraws = int(np.ceil(np.sqrt(size)))
        listed += [(moves.REDRAW, group)] * redraws
        if density.selects:
            listed.append((moves.FLIP, group))
    if len(included) > 1:
        # Swaps help as far as it is uncertain which exposures are in.
        swaps = int(np.ceil((included * (1 - included)).sum()))
        listed += [(moves.SWAP, 0)] * swaps
    return np.array(listed, np.int64)


def _regress_variances(draws: Array, sampled: int) -> tuple[Array, Array, Array]:
    """The ridge regression of log lambda on r, and each log lambda's centre and spread."""
    p = draws[:, R].shape[1]
    slopes: Array = np.zeros(2 * p + 2)
    centres = np.zeros(2)
    spreads = np.array([1.5, 1.0])
    if len(draws) < 20:
        return slopes, centres, spreads
    features = np.empty((len(draws), len(slopes)))
    for theta, row in zip(draws, features, strict=True):
        moves.describe_state(theta, row)
    logs = np.log(draws[:, LAMBDA:][:, :sampled])
    centred = features - features.mean(axis=0)
    # Exposures have slopes of their own only where the draws insist.
    ridge = np.diag([10.0] * (2 * p) + [1.0, 1.0])
    slopes = np.linalg.solve(centred.T @ centred + ridge, centred.T @ logs[:, 0])
    logs[:, 0] -= features @ slopes
    centres[:sampled] = logs.mean(axis=0)
    spreads[:sampled] = logs.std(axis=0).clip(0.005)
    return slopes, centres, spreads
