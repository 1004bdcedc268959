"""The terms' prior variances: a floor, plus as much again as each block's data ask for.

Variances are counted in sampling variances of the block's first term. A block's term of order k
gets a share of them in proportion to k^-decay. Steps have a decay of 2, and smooth curves more.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg, special

from coexpose.anova.basis import HIGHEST_ORDER, Basis, Block
from coexpose.anova.likelihood import Quadratic
from coexpose.arrays import Array

DECAYS = (2.0, 4.0, 8.0)
FLOOR_DECAY = 4.0
SIZES = 2.0 ** np.arange(-1, 24, 1.5)  # of the variance that a block may add to its floor
ROUNDS = 5
NEGLIGIBLE = 0.15  # a term's prior variance, below which a block does not grow to include it
RIDGE = 0.02  # bounds the inflation of a slope's variance by correlated exposures
TYPICAL = 4.0  # the prior median of what a block adds


class Prior(NamedTuple):
    """By kind of block: its floor, and the prior probability that it has more."""

    floors: dict[str, float]
    chances: dict[str, float]
    most_inflation: float = np.inf  # bounds every block's variances, as a multiple of the usual


class Scales(NamedTuple):
    variances: Array  # (m,) in the predictor's own units
    blocks: list[Block]  # each of the order that its variances call for
    multiples: Array  # (m,) the variance of each term's block, over that block's floor


def learn_scales(
    basis: Basis, blocks: list[Block], places: list[slice], data: Quadratic, prior: Prior
) -> Scales:
    """Update each block's variances in turn, given the others'.

    The other blocks are integrated out, as in expectation propagation. A block's variances are then
    averaged over their posterior on a grid, since at its mode a weak signal would get none.
    """
    # A term that the covariates all but explain would otherwise get a boundless prior.
    least = np.maximum(RIDGE * data.unadjusted, 1e-12 * data.unadjusted.max())
    informed = np.maximum(data.information.diagonal(), least)
    units = np.concatenate([np.full(at.stop - at.start, 1 / informed[at.start]) for at in places])
    roots = np.sqrt(units)
    information, score = data.information * np.outer(roots, roots), data.score_alone * roots
    groups = _alike(basis, blocks, places, information, prior)
    variances = np.empty(len(units))
    for group in groups:
        variances[group.terms] = group.options[:, 0]
    for turn in range(ROUNDS):
        roots = np.sqrt(variances)
        covariance = whitened_covariance(information, roots)
        mean = covariance @ (roots * score)
        for group in groups:
            old = variances[group.terms]
            new = _averaged(group, old, mean, covariance)
            # Correlated blocks all reach for the same signal, so they go half way at a time.
            variances[group.terms] = np.sqrt(old * new) if turn else new
    grown = [
        _grown(block, basis.orders[place][-1], variances[place][-1])
        for block, place in zip(blocks, places, strict=True)
    ]
    multiples = np.empty(len(units))
    for block, place in zip(blocks, places, strict=True):
        multiples[place] = variances[place].sum() / prior.floors[block.kind]
    return Scales(variances * units, grown, multiples)


def whitened_covariance(information: Array, roots: Array) -> Array:
    """The posterior covariance of coefficients that are divided by their prior SDs, `roots`."""
    precision = information * np.outer(roots, roots) + np.eye(len(roots))
    return linalg.inv(precision, overwrite_a=True, check_finite=False, assume_a="pos")


class _Group(NamedTuple):
    """Blocks of one kind whose k terms have the same orders, to be updated together."""

    terms: Array  # (blocks, k)
    options: Array  # (blocks, grid, k) variances, the floor first
    log_prior: Array  # (grid,)


def _alike(
    basis: Basis, blocks: list[Block], places: list[slice], information: Array, prior: Prior
) -> list[_Group]:
    members: dict[tuple[str, tuple[int, ...]], list[Array]] = {}
    orders = basis.orders
    for block, place in zip(blocks, places, strict=True):
        key = (block.kind, tuple(orders[place]))
        members.setdefault(key, []).append(np.arange(place.start, place.stop))
    groups = []
    for (kind, own_orders), listed in members.items():
        terms = np.array(listed)
        options, log_prior = _grid(np.array(own_orders), prior.floors[kind], prior.chances[kind])
        inflation = np.ones(len(terms))
        if kind == "slope":
            # Among correlated exposures, a slope is weak if it is small beside its own error.
            among = information[np.ix_(terms[:, 0], terms[:, 0])] + RIDGE * np.eye(len(terms))
            inflation = np.linalg.inv(among).diagonal()
        inflation = inflation.clip(max=prior.most_inflation)
        groups.append(_Group(terms, inflation[:, None, None] * options, log_prior))
    return groups


def _grid(orders: Array, floor: float, chance: float) -> tuple[Array, Array]:
    """(grid, k) a block's possible variances, and (grid,) their log prior probabilities."""
    decays = DECAYS if len(orders) > 1 else DECAYS[:1]
    spectra = (orders / orders[0]) ** -np.array([FLOOR_DECAY, *decays])[:, None]
    spectra /= spectra.sum(axis=1, keepdims=True)
    added = (SIZES[:, None, None] * spectra[1:]).reshape(-1, len(orders))
    # A half-Cauchy prior on the SD, as masses on a grid of its logarithm.
    masses = np.repeat(np.sqrt(SIZES) / (TYPICAL + SIZES), len(decays))
    options = floor * spectra[0] + np.vstack([np.zeros(len(orders)), added])
    return options, np.log(np.r_[1 - chance, chance * masses / masses.sum()])


def _averaged(group: _Group, old: Array, mean: Array, covariance: Array) -> Array:
    """(blocks, k) variances that shrink each term by its posterior mean share."""
    terms, identity = group.terms, np.eye(old.shape[1])
    precision = np.linalg.inv(covariance[terms[:, :, None], terms[:, None, :]])
    score = np.einsum("bij,bj->bi", precision, mean[terms])
    information = precision - identity
    ratios = np.sqrt(group.options / old[:, None])
    factors = np.linalg.cholesky(
        information[:, None] * ratios[..., None] * ratios[..., None, :] + identity
    )
    white = np.linalg.solve(factors, (ratios * score[:, None])[..., None])[..., 0]
    log_determinants = np.log(np.einsum("bgii->bgi", factors)).sum(axis=-1)
    posterior = special.softmax(group.log_prior + (white**2).sum(-1) / 2 - log_determinants, axis=1)
    own = (np.einsum("bii->bi", information) / old).clip(1e-9)
    shrinkage = 1 / (1 + own[:, None] * group.options)
    kept = np.einsum("bg,bgk->bk", posterior, shrinkage * group.options)
    return kept / np.einsum("bg,bgk->bk", posterior, shrinkage)


def _grown(block: Block, order: int, variance: float) -> Block:
    """With more terms if its last, of this `order` and `variance`, is far from negligible."""
    if block.kind == "slope" or order < block.order or variance < 2 * NEGLIGIBLE:
        return block
    reach = min(np.sqrt(variance / NEGLIGIBLE), 4.0)
    return block._replace(order=min(int(np.ceil(order * reach)), HIGHEST_ORDER))
