"""Trends within clusters, which the effect tables add to the clusters' own response.

The model gives everyone in a cluster one risk. Two exposure profiles in the same cluster would
then differ by exactly zero, with certainty, whatever the data say. So the outcome is regressed on
the exposures beside the clusters' response m(z), and in draw s the response is

    m_s(z) + slopes_s' (mean of m(z), z)

The mean of m(z) has a slope of its own so that steps between clusters can give way to a line.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from coexpose.arrays import Array
from coexpose.data.cohort import Cohort
from coexpose.data.variable import Variable
from coexpose.methods.profiles.coding import fences
from coexpose.numerics.estimates import Normal
from coexpose.numerics.families import Gaussian
from coexpose.regression.models import family_of
from coexpose.regression.robust import allowance_for, robust_uncertainty
from coexpose.regression.variance import Variance
from coexpose.survey.working import ridge, working_columns

NOTE = "allows for trends within clusters"
_PRECISION = 1.0  # of each slope's prior: one residual SD, or one on the link's scale, for each SD


@dataclass(frozen=True)
class Trends:
    cohort: Cohort
    limits: Array  # (2, p) of z, so that no outlier decides a slope
    centres: Array  # (k,) of the columns
    slopes: Array  # (S, k)

    @classmethod
    def of(
        cls,
        cohort: Cohort,
        responses: Callable[[], Iterator[Array]],
        variance: Variance,
        precision: Array | None,
        rng: np.random.Generator,
    ) -> Self:
        """`responses()` yields m_s at the cohort's rows, some draws at a time.

        `precision` (n,) holds any weights that the sampler gave the rows.
        """
        total, draws = np.zeros(cohort.n), 0
        for some in responses():
            total += some.sum(axis=0)
            draws += len(some)
        mean = total / draws

        limits = np.column_stack([fences(column) for column in cohort.z.T])
        own = _columns(cohort, limits, cohort.z, mean)
        centres = np.nanmean(own, axis=0)
        scales = np.nanstd(own, axis=0).clip(1e-12)
        # The first slope is a share of the clusters' response, however small that is.
        scales[0] = cohort.y.std() if cohort.outcome_model.normal else 1.0
        own = np.nan_to_num((own - centres) / scales)
        design = np.hstack([own, working_columns(cohort, exposures=False)])
        weights = np.ones(cohort.n) if precision is None else precision
        slopes = _not_amplified(_regression(cohort, design, mean, weights, variance))
        slopes_drawn = slopes.sample(rng, draws).values

        # The regression has its own error, so the part of each draw's that it could fit is removed.
        centred = design - np.average(design, axis=0, weights=weights)
        weighted = weights[:, None] * centred
        gram = centred.T @ weighted + _PRECISION * np.eye(design.shape[1])
        products = np.vstack([(some - mean) @ weighted for some in responses()])
        errors = slopes_drawn - slopes_drawn.mean(axis=0) - np.linalg.solve(gram, products.T).T
        return cls(cohort, limits, centres, (slopes.mean + errors)[:, : len(scales)] / scales)

    def added_to(self, responses: Array, z: Array) -> Array:
        """(S, m) from the clusters' `responses` (S, m) at exposures `z`."""
        columns = _columns(self.cohort, self.limits, z, responses.mean(axis=0))
        return responses + self.slopes @ np.nan_to_num(columns - self.centres).T


def _columns(cohort: Cohort, limits: Array, z: Array, mean: Array) -> Array:
    """(m, k) the mean response, then each exposure or a category's indicators."""
    blocks = [mean[:, None]]
    for j, exposure in enumerate(cohort.exposures):
        if exposure.levels:
            blocks.append(exposure.design(z[:, j]))
        else:
            blocks.append(z[:, [j]].clip(*limits[:, j]))
    return np.hstack(blocks)


def _regression(
    cohort: Cohort, design: Array, mean: Array, weights: Array, variance: Variance
) -> Normal:
    offset = mean + (0 if cohort.offset is None else cohort.offset.analysed)
    family = family_of(replace(cohort, offset=Variable("the clusters' response", offset)))
    if cohort.outcome_model.normal:
        roots = np.sqrt(weights)
        design, family = roots[:, None] * design, Gaussian(roots * (cohort.y - offset))
    solution = ridge(design, family, _PRECISION)
    if allowance_for(cohort, solution, variance, robust=False).needed:
        return robust_uncertainty(cohort, solution)
    return Normal.from_covariance(solution.coefficients, solution.covariance)


def _not_amplified(slopes: Normal) -> Normal:
    """With the first slope at most zero, and the others moved as they covary with it.

    The clusters were fitted to this same outcome, so a positive slope would magnify their noise.
    """
    covariances = slopes.root[:, 0] @ slopes.root
    excess = max(slopes.mean[0], 0.0)
    if excess == 0:
        return slopes
    return replace(slopes, mean=slopes.mean - excess * covariances / covariances[0])
