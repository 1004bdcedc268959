"""Tests that the link is flat, and that it is straight.

Each statistic is divided by its design effect, where that is above one (Rao and Scott 1981), so
that it holds under clustering, sampling weights and overdispersion.
"""

from dataclasses import replace

import numpy as np
from scipy import special

from coexpose.arrays import Array
from coexpose.data.cohort import Cohort
from coexpose.methods.plsi.descent import State, damped_factor, linearise, marginal_loss
from coexpose.methods.plsi.search import Linear
from coexpose.methods.regression import linearised
from coexpose.numerics.identifiability import solve
from coexpose.numerics.penalised import Solution, fit

TESTED_BENDS = 3  # roughly a quadratic, a cubic and a quartic
_LINEAR_SHARE = 0.8  # of the flatness test's level; the rest goes to curved links


def flatness(cohort: Cohort, linear: Linear, curved: State, df: float) -> float:
    """The p-value for no association: linear or, failing that, along the best curved index.

    A flat link has no index, so the search for one inflates the second likelihood ratio. In
    simulations its tail stayed below that of a chi-square with the degrees of freedom used here.
    """
    p, predictors = len(cohort.exposures), curved.model.predictors
    likelihood, covariates = linear.likelihood, curved.model.covariates
    if covariates.size:
        deviance = fit(likelihood.whiten(covariates), likelihood.family).deviance
    else:
        deviance = likelihood.expand(np.zeros(cohort.n)).deviance

    def p_value(loss: float, solution: Solution, tested: Array, terms: float, left: float) -> float:
        ratio, n = 2 * max(likelihood.loss(deviance) - loss, 0), likelihood.family.n
        if likelihood.family.free_scale:
            ratio = left * np.expm1(min(ratio / n, 100))  # as in the exact F test
        return _tail(cohort, solution, tested, ratio, terms, min(left, df))

    size, n = linear.solution.design.size, likelihood.family.n
    slopes = np.arange(size).reshape(predictors, -1)[:, :p].ravel()
    straight = p_value(linear.loss, linear.solution, slopes, len(slopes), n - size)
    solution, searched = linearise(curved), (1 + predictors) * p + 2
    index = np.r_[: p - 1, [bends.start - 1 for bends in curved.model.bends]].astype(int)
    left = n - (size - len(slopes)) - searched
    bent = p_value(marginal_loss(curved), solution, index, searched, left)
    return min(straight / _LINEAR_SHARE, bent / (1 - _LINEAR_SHARE), 1.0)


def linearity(cohort: Cohort, state: State, df: float) -> float:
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
    return _tail(cohort, freed, tested, wald, len(tested), df)


def _tail(
    cohort: Cohort, solution: Solution, tested: Array, statistic: float, terms: float, df: float
) -> float:
    if df < 1:
        return 1.0
    family, inverse = solution.family, solution.inverse[:, tested]
    influence = family.row_scores(solution.design, solution.at) @ inverse
    robust = linearised(cohort, np.zeros(len(tested)), influence)
    effect = np.trace(np.linalg.solve(inverse[tested], robust.covariance())) / len(tested)
    scale = solution.deviance / family.n if family.free_scale else 1.0
    effect = effect / scale if effect > scale else 1.0
    return float(special.fdtrc(terms, min(df, robust.df), statistic / effect / terms))
