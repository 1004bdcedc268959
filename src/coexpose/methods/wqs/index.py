"""Finding the index's weights in some rows, and its effect in others.

An effect b of one sign, times weights that add to one, is any set of slopes of that sign. So the
best index is a regression with non-negative slopes: a convex problem, with no starting values.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.optimize import nnls

from coexpose.arrays import Array
from coexpose.data.cohort import Cohort
from coexpose.data.exposures import Exposures
from coexpose.data.units import Units
from coexpose.numerics.designs import Dense
from coexpose.numerics.families import Family, NegativeBinomial
from coexpose.numerics.identifiability import FitError, factorise, solve
from coexpose.numerics.penalised import Penalty, fit
from coexpose.numerics.sandwich import sandwich
from coexpose.regression.models import family_of, needs_sandwich
from coexpose.regression.robust import hc3

# On columns of unit spread. A rare category that a resample lacks then does not stop its fit.
RIDGE = 1e-4
_STEPS, _HALVINGS = 30, 20
_ENOUGH = 1e-2  # a Newton step that promises less deviance than this is the last


@dataclass(frozen=True)
class Sample:
    """Some of a cohort's rows."""

    cohort: Cohort
    family: Family
    matrix: Array  # (n, free + p): any intercept, scaled covariates, then the centred scores
    free: int  # how many columns come before the scores, which have the direction's sign
    start: Array  # coefficients near the fit

    def part(self, shares: Array) -> Self:
        """The rows that have a share, each with that share of its frequency."""
        kept = shares > 0
        cohort = replace(self.cohort, exposures=Exposures(()), covariates=()).take(kept)
        if cohort.frequency is not None:
            counts = np.rint(cohort.frequency.values * shares[kept])
            cohort = replace(cohort, frequency=replace(cohort.frequency, values=counts))
        family = family_of(cohort)
        if isinstance(family, NegativeBinomial) and isinstance(self.family, NegativeBinomial):
            family = family.with_theta(self.family.theta)
        return replace(self, cohort=cohort, family=family, matrix=self.matrix[kept])

    @np.errstate(over="ignore", invalid="ignore", divide="ignore")  # step control rejects these
    def slopes(self, counts: Array | None, start: Array) -> tuple[Array, float]:
        """The coefficients with non-negative slopes, and the squared t statistic of their index.

        Any weights that are found without the held-out rows leave the test on those rows valid.
        So a resample with no maximum, as under separation, just stops early.
        """
        family = self.family if counts is None else self.family.resampled(counts)
        design, free, ridge = Dense(self.matrix), self.free, self._ridge
        coefficients, at = start, family.expand(design.predict(start))
        objective = at.deviance + start @ ridge @ start
        for _ in range(_STEPS):
            hessian = family.information(design, at) + ridge
            try:
                factor = factorise(hessian, ridge)
            except FitError:
                return start, 0.0
            gradient = design.project(at.score) - ridge @ coefficients
            target = coefficients + solve(factor, gradient)
            # The factor's last block is that of the slopes, with the other terms profiled out.
            root = factor[free:, free:].T
            slopes = nnls(root, root @ target[free:], maxiter=100 * len(root))[0]
            if free:
                pull = hessian[:free, free:] @ (target[free:] - slopes)
                target[:free] += solve(factor[:free, :free], pull)
            target[free:] = slopes
            step = target - coefficients
            gain = float(step @ (2 * gradient - hessian @ step))
            if family.quadratic or gain < _ENOUGH:
                coefficients, objective = target, objective - gain
                break
            for _ in range(_HALVINGS):
                target = coefficients + step
                at = family.expand(design.predict(target))
                if (trial := at.deviance + target @ ridge @ target) <= objective:
                    break
                step /= 2
            else:
                return start, 0.0
            coefficients, objective = target, trial
        signal = root @ coefficients[free:]
        scale = max(objective, 1e-9 * at.deviance) / family.n if family.free_scale else 1.0
        return coefficients, float(signal @ signal / scale) if scale > 0 else 0.0

    def train(self, rng: np.random.Generator, resamples: int) -> Array:
        """The mean of the resamples' weights, by their squared t; equal if none finds an effect."""
        whole = self.slopes(None, self.start)
        units = Units.of(self.cohort)
        fits = [self.slopes(units.resample(rng)[0], whole[0]) for _ in range(resamples)] or [whole]
        return mean_weights(np.array([self.weighed(*found) for found in fits]))

    def weighed(self, coefficients: Array, signal: float) -> Array:
        """(p + 1,) a fit's weights, then its signal."""
        slopes = coefficients[self.free :]
        return np.append(slopes / (slopes.sum() or 1.0), signal)

    def test(self, weights: Array) -> tuple[float, float, float]:
        """The effect of the index, its variance, and its variance if the outcome's is unequal."""
        free, cohort = self.free, self.cohort
        design = np.column_stack([self.matrix[:, :free], self.matrix[:, free:] @ weights])
        first = int(self.family.has_intercept)
        penalties = [Penalty(first, np.eye(free - first))] if free > first else []
        start = np.append(self.start[:free], 0.0)
        solution = fit(design, self.family, penalties, [RIDGE] * len(penalties), start=start)
        if needs_sandwich(cohort):
            units, influence = Units.of(cohort), solution.influence()[:, -1:]
            usual = robust = sandwich(influence, units.copies, units.of_row, units.strata)
        else:
            usual = solution.covariance
            robust = hc3(solution) if cohort.outcome_model.normal else usual
        return solution.coefficients[-1], usual[-1, -1], robust[-1, -1]

    @cached_property
    def _ridge(self) -> Array:
        return np.diag(RIDGE * (np.arange(len(self.start)) >= self.family.has_intercept))


def mean_weights(fits: Array) -> Array:
    """From rows of weights that each end with their signal."""
    total = fits[:, -1] @ fits[:, :-1]
    return total / total.sum() if total.sum() > 0 else np.full(len(total), 1 / len(total))
