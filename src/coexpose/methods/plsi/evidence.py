"""Tests that the link is flat, and that it is straight.

Each statistic is divided by its design effect, where that is above one (as Rao and Scott do), so
that it holds under clustering, sampling weights and overdispersion. Unequal variances inflate
some directions far more than others, so there the degrees of freedom are corrected too.
"""

from dataclasses import replace

import numpy as np
from scipy import linalg, special

from coexpose.arrays import Array
from coexpose.data.cohort import Cohort
from coexpose.methods.plsi.descent import State, damped_factor, linearise, marginal_loss
from coexpose.methods.plsi.search import Linear
from coexpose.numerics.identifiability import solve
from coexpose.numerics.penalised import Solution, fit
from coexpose.regression.models import linearised
from coexpose.regression.robust import robust_uncertainty, row_variances

TESTED_BENDS = 3  # roughly a quadratic, a cubic and a quartic
_LINEAR_SHARE = 0.8  # of the flatness test's level; the rest goes to curved links


def flatness(cohort: Cohort, linear: Linear, curved: State, df: float, unequal: bool) -> float:
    """The p-value for no association: linear or, failing that, along the best curved index.

    Searching for an index would inflate the second likelihood ratio, so the index and the bends
    are integrated out of it. What is left to count is each link's slope and smoothness.
    """
    p, predictors = len(cohort.exposures), curved.model.predictors
    likelihood, covariates = linear.likelihood, curved.model.covariates
    if covariates.size:
        flat = fit(likelihood.whiten(covariates), likelihood.family).at
    else:
        flat = likelihood.expand(np.zeros(cohort.n))

    n, size, null = likelihood.family.n, linear.solution.design.size, likelihood.loss(flat.deviance)
    ratio = 2 * max(null - linear.loss, 0)
    if likelihood.family.free_scale:
        ratio = (n - size) * np.expm1(min(ratio / n, 100))  # as in the exact F test
    slopes = np.arange(size).reshape(predictors, -1)[:, :p].ravel()
    straight = _tail(
        cohort, linear.solution, slopes, ratio, len(slopes), min(df, n - size), unequal
    )

    # With few rows for each exposure a curved link can pass through them all, which proves nothing.
    left = n - size - 2 * p
    ratio = 2 * max(null - marginal_loss(curved), 0) * left / n
    index = np.r_[: p - 1, [bends.start - 1 for bends in curved.model.bends]].astype(int)
    solution = linearise(curved)
    bent = _tail(cohort, solution, index, ratio, 2 * predictors, min(df, left), unequal)
    if unequal and bent < 1:
        # The search is drawn to the noisiest rows, which the design effect of the index misses.
        # Only the fit's gain is inflated: the price of the search stays as it is.
        gain = 2 * (null - likelihood.loss(solution.deviance)) * left / n
        inflation, rows = _variance_where_it_moves(solution, flat.eta)
        ratio = max(ratio - gain * (1 - 1 / inflation), 0)
        bent = max(bent, float(special.fdtrc(2, min(df, left, rows), ratio / 2)))
    return min(straight / _LINEAR_SHARE, bent / (1 - _LINEAR_SHARE), 1.0)


def _variance_where_it_moves(solution: Solution, flat: Array) -> tuple[float, float]:
    """The rows' variance, weighted by how far the fit is from `flat`, over the average variance.

    Also the effective number of rows behind it, which is small for a bend in one tail.
    """
    squares = (solution.at.eta - flat) ** 2
    weights = solution.family.frequency * squares
    # Leaving out a row at the end of a steep link would blame its variance for the extrapolation.
    variances = row_variances(solution, power=1)
    inflation = np.average(variances, weights=weights) / solution.scale
    return float(inflation), float(weights.sum() ** 2 / (weights @ squares))


def linearity(cohort: Cohort, state: State, df: float, unequal: bool) -> float:
    """The p-value for a straight link: Wald's test of its smoothest bends, freed of the penalty."""
    solution = linearise(state)
    sizes = solution.information.diagonal()
    # An index with few distinct values has fewer bends.
    tested = np.array(
        [
            j
            for bends in state.model.bends
            for j in range(bends.start, bends.start + TESTED_BENDS)
            if sizes[j] > 1e-9 * sizes[bends.start - 1]
        ]
    )
    if not len(tested):
        return np.nan
    penalty = solution.penalty.diagonal().copy()
    penalty[tested] = 0
    freed = replace(solution, factor=damped_factor(solution.information, penalty))
    score = solution.design.project(solution.at.score) - penalty * solution.coefficients
    bends = (solution.coefficients + solve(freed.factor, score))[tested]
    wald = bends @ np.linalg.solve(freed.inverse[np.ix_(tested, tested)], bends) / solution.scale
    return _tail(cohort, freed, tested, wald, len(tested), df, unequal)


def _tail(
    cohort: Cohort,
    solution: Solution,
    tested: Array,
    statistic: float,
    terms: float,
    df: float,
    unequal: bool,
) -> float:
    if df < 1:
        return 1.0
    if unequal:
        return _tail_under_unequal_variances(cohort, solution, tested, statistic, terms, df)
    family, inverse = solution.family, solution.inverse[:, tested]
    influence = family.row_scores(solution.design, solution.at) @ inverse
    robust = linearised(cohort, np.zeros(len(tested)), influence)
    effect = np.trace(np.linalg.solve(inverse[tested], robust.covariance())) / len(tested)
    scale = solution.deviance / family.n if family.free_scale else 1.0
    effect = effect / scale if effect > scale else 1.0
    return float(special.fdtrc(terms, min(df, robust.df), statistic / effect / terms))


def _tail_under_unequal_variances(
    cohort: Cohort, solution: Solution, tested: Array, statistic: float, terms: float, df: float
) -> float:
    """Rao and Scott's second-order correction, from the design effects of the `tested` terms."""
    robust, block = robust_uncertainty(cohort, solution), np.ix_(tested, tested)
    effects = linalg.eigvalsh(robust.covariance()[block], solution.covariance[block])
    evenness = effects.mean() ** 2 / np.mean(effects**2)
    ratio = statistic / max(effects.mean(), 1.0) / terms
    return float(special.fdtrc(terms * evenness, min(df, robust.df), ratio))
