"""A linear model that always exists, for questions about the design and not about the mixture."""

import numpy as np

from coexpose.arrays import Array
from coexpose.data.cohort import Cohort
from coexpose.data.linearisation import linearised
from coexpose.numerics.families import Family
from coexpose.numerics.penalised import Penalty, Solution, fit
from coexpose.regression.models import family_of, named_errors

SPARE_ROWS = 10  # beyond the covariates' terms, that a tempered likelihood is always worth


def working_columns(cohort: Cohort, *, exposures: bool = True) -> Array:
    """(n, terms) exposures, covariates in SDs, then any intercept. A blank is at the mean."""
    columns = np.hstack([cohort.z, cohort.x]) if exposures else cohort.x
    columns = np.nan_to_num(columns - np.nanmean(columns, axis=0))
    own = len(cohort.names) * exposures
    spread = columns[:, own:].std(axis=0)
    columns[:, own:] /= np.where(spread > 0, spread, 1)
    return np.hstack([columns, np.ones((cohort.n, int(cohort.outcome_model.has_intercept)))])


def ridge(columns: Array, family: Family, strength: float) -> Solution:
    """A slight penalty on every coefficient but the intercept prevents aliasing and separation."""
    size, predictors = columns.shape[1], getattr(family, "predictors", 1)
    slopes = size - family.has_intercept
    penalties = [Penalty(k * size, np.eye(slopes)) for k in range(predictors if slopes else 0)]
    with named_errors(["a linear model of the study"]):
        return fit(columns, family, penalties, np.full(len(penalties), strength))


def design_effect(cohort: Cohort) -> float:
    """How many times the design inflates the variance of the exposures' slopes, on average.

    This is the first-order correction of Rao and Scott. It is held to at least one.
    """
    solution, p = ridge(working_columns(cohort), family_of(cohort), 1.0), len(cohort.names)
    influence = solution.influence()[:, :p]
    designed = linearised(cohort, np.zeros(p), influence).covariance().diagonal()
    assumed = solution.frequentist_covariance.diagonal()[:p]
    varying = assumed > 0
    ratio = np.mean(designed[varying] / assumed[varying]) if varying.any() else 1.0
    return float(max(1.0, min(ratio, cohort.n / (len(cohort.terms) + SPARE_ROWS))))
