"""Fitting the moves' proposals to the draws of warm-up."""

import numpy as np

from coexpose.arrays import Array
from coexpose.methods.bkmr import walk
from coexpose.methods.bkmr.prior import Density, log_slab
from coexpose.methods.bkmr.walk import Proposals

_CENTRES = walk.FIRST_BIN + walk.BIN_WIDTH * (np.arange(walk.BINS) + 0.5)
LEAST_FLIP = 0.1  # chance of trying to add or drop a group in a sweep


def fit_proposals(density: Density, correlation: Array, draws: Array) -> Proposals:
    """From (draws, p + 2) values of theta, of which there may be none yet."""
    p, groups = len(density.group), len(density.size) - 1
    r = draws[:, :p]
    belongs = density.group == np.arange(groups)[:, None]
    counts = (r > 0).sum(axis=0)
    on = (belongs @ counts + 1) / (len(draws) + 2)
    flips = np.column_stack([on / (1 - on), (1 - on) / on]).clip(LEAST_FLIP, 1)
    members = _shares(belongs * (counts + 1.0)) * 0.8 + _shares(belongs * 1.0) * 0.2
    slab = np.array([log_slab(density, density.lowest + x) for x in np.exp(_CENTRES)])
    # The slab, and its square root for the sake of the tails.
    vague = _shares(np.exp(np.outer([1, 0.5], slab - slab.max())) + 1e-300).mean(axis=0)
    bins, steps = zip(
        *(_histogram(np.log(column[column > 0] - density.lowest), vague) for column in r.T),
        strict=True,
    )
    included = (counts + 1) / (len(draws) + 2)
    partners = (correlation**4 + 0.02) * (included + 0.1) * (1 - np.eye(p)) + 1e-300
    return Proposals(
        _deck(density, belongs.sum(axis=1), included),
        members,
        flips,
        np.array(bins),
        np.array(steps),
        _shares(partners),
        *_regress_variances(draws, len(density.variances)),
    )


def evaluations(proposals: Proposals, density: Density, draws: Array) -> float:
    """About how many likelihoods a sweep computes."""
    on = np.bincount(density.group, (draws[:, :-2] > 0).mean(axis=0))
    kind, group = proposals.deck.T
    flipped = (1 - on) * proposals.flips[:, 0] + on * proposals.flips[:, 1]
    grouped = flipped[group[kind == walk.FLIP]].sum() + on[group[kind == walk.REDRAW]].sum()
    return float(grouped + (kind > walk.REDRAW).sum())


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


def _deck(density: Density, sizes: Array, included: Array) -> Array:
    cards = [(walk.SCALE, 0)] + [(walk.VARIANCE, k) for k in range(len(density.variances))] * 2
    for group, size in enumerate(sizes):
        cards += [(walk.REDRAW, group)] * int(np.ceil(np.sqrt(size)))
        if np.isfinite(density.size[0]):
            cards.append((walk.FLIP, group))
    if len(included) > 1:
        cards += [(walk.SWAP, 0)] * int(np.ceil((included * (1 - included)).sum()))
    return np.array(cards, np.int64)


def _regress_variances(draws: Array, sampled: int) -> tuple[Array, Array]:
    """The ridge regression of log lambda on r, and each log lambda's centre and spread."""
    p = draws.shape[1] - 2
    slopes, residuals = np.zeros(2 * p + 2), np.array([[0.0, 1.5], [0.0, 1.0]])
    if len(draws) < 20:
        return slopes, residuals
    features = np.empty((len(draws), 2 * p + 2))
    for theta, row in zip(draws, features, strict=True):
        walk.describe_state(theta, row)
    logs = np.log(draws[:, p : p + sampled])
    centred = features - features.mean(axis=0)
    # Exposures have slopes of their own only where the draws insist.
    ridge = np.diag([10.0] * (2 * p) + [1.0, 1.0])
    slopes = np.linalg.solve(centred.T @ centred + ridge, centred.T @ logs[:, 0])
    logs[:, 0] -= features @ slopes
    residuals[:sampled] = np.column_stack([logs.mean(axis=0), logs.std(axis=0).clip(0.005)])
    return slopes, residuals
