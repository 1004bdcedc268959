"""From a cohort to the arrays that the sampler works on."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from coexpose.anova.fit import weighted
from coexpose.arrays import Array
from coexpose.data.cohort import Cohort
from coexpose.errors import InputError
from coexpose.methods.bkmr.prior import BkmrPrior
from coexpose.methods.bkmr.working import Working, with_pseudo_data
from coexpose.numerics import penalised
from coexpose.numerics.families import Family
from coexpose.numerics.families.probit import Probit
from coexpose.regression.models import family_of, named_errors, row_options, terms_of


@dataclass(frozen=True)
class Model:
    """The working model's columns are orthonormal, and a Gaussian y is their scaled residual."""

    working: Working
    family: Family | None  # None for a Gaussian outcome
    scale: float  # the unit of y
    origin: Array  # (terms + 1,)
    directions: Array  # (q, terms + 1)
    subject_prior: Array  # shape and rate

    def linear(self, beta: Array) -> Array:
        """The intercept and the covariates' coefficients, from the columns' `beta`."""
        return self.origin + beta @ self.directions


def likelihood_of(cohort: Cohort, *, probit: bool) -> Family:
    return Probit(cohort.y, **row_options(cohort)) if probit else family_of(cohort)


def model_of(cohort: Cohort, prior: BkmrPrior, precision: Array | None, *, probit: bool) -> Model:
    family = weighted(likelihood_of(cohort, probit=probit), precision)
    eta = _without_exposures(cohort, family)
    # A Cox model has no level, but its working model needs one.
    level = prior.intercept or cohort.family == "survival"
    columns, directions = _orthonormal(cohort.x, family.weights, level=level)
    origin, scale, y = np.zeros(len(cohort.terms) + 1), 1.0, np.zeros(cohort.n)
    gaussian = cohort.family == "gaussian"
    shape = rate = 0.0
    if gaussian:
        y = cohort.y - family.offset
        fitted = columns @ (family.weights * y) / family.n
        origin, y = fitted @ directions, y - fitted @ columns
        freedom = family.n - len(columns)
        if prior.scale_outcome:
            scale = float(np.sqrt(family.weights @ y**2 / freedom))
        shape, rate = prior.residual_precision[0] + freedom / 2, prior.residual_precision[1]
    working = Working(
        np.ascontiguousarray(cohort.z.T),
        family.weights,
        np.ascontiguousarray(np.vstack([columns, y / scale])),
        _subjects(cohort),
        float(shape),
        float(rate),
    )
    subject_prior = np.array(prior.subject_variance, float)
    if gaussian:
        return Model(working, None, scale, origin, scale * directions, subject_prior)
    start = family.initial()
    at = family.expand(eta if start is None else start)
    working = with_pseudo_data(working, at.eta, at.score, at.curvature)
    directions[:, 0] *= family.has_intercept
    return Model(working, family, scale, origin, directions, subject_prior)


def _without_exposures(cohort: Cohort, family: Family) -> Array:
    """The predictor from the covariates alone, whose flat priors need it to exist."""
    terms = terms_of(cohort, np.empty((cohort.n, 0)), ())
    if not terms.names:
        return np.zeros(cohort.n)
    with named_errors(terms.names):
        eta = penalised.fit(terms.matrix, family).at.eta
    if cohort.family == "gaussian" and np.std(cohort.y - eta) <= 1e-7 * np.std(cohort.y):
        raise InputError(
            f"The covariates predict {cohort.outcome.name!r} exactly, which leaves nothing for the "
            "exposures to explain. Remove the covariate that repeats the outcome."
        )
    return eta


def _orthonormal(x: Array, weights: Array, *, level: bool) -> tuple[Array, Array]:
    """(q, n) columns that span `x`, and each one's (q, terms + 1) coefficients."""
    full = np.column_stack([np.ones(len(x)), x])[:, 1 - level :]
    factor = np.linalg.qr(full * np.sqrt(weights / weights.sum())[:, None], "r")
    inverse = linalg.solve_triangular(factor, np.eye(len(factor))).T
    return inverse @ full.T, np.pad(inverse, ((0, 0), (1 - level, 0)))


def _subjects(cohort: Cohort) -> Array:
    """Codes, where anyone is seen twice."""
    if cohort.subject is None or cohort.subject.values.max() + 1 == cohort.n:
        return np.empty(0, np.int64)
    return cohort.subject.values.astype(np.int64)
