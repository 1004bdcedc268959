"""Design-based uncertainty by Taylor linearisation, for any estimator with influence values."""

import numpy as np

from coexpose.arrays import Array
from coexpose.data.cohort import Cohort
from coexpose.data.units import Units
from coexpose.errors import InputError
from coexpose.numerics.estimates import Normal
from coexpose.numerics.sandwich import degrees_of_freedom, sandwich


def linearised(cohort: Cohort, estimates: Array, influence: Array) -> Normal:
    """Estimates whose errors are the sum of the rows of `influence` (n, m).

    The covariance is between the cohort's independent units: rows, subjects, or a survey's primary
    sampling units within their strata. Intervals are t, on units less strata.
    """
    units = Units.of(cohort)
    df = degrees_of_freedom(units.of_row, units.copies, units.strata)
    if df < 1:
        raise InputError(
            f"The {cohort.n:,} rows come from {len(np.unique(units.of_row)):,} subjects or primary "
            "sampling units, with no two in one stratum, so there is nothing to estimate a "
            "standard error from. Check the `subject`, `psu` and `strata` columns."
        )
    covariance = sandwich(influence, units.copies, units.of_row, units.strata)
    return Normal.from_covariance(estimates, covariance, df)


def means(cohort: Cohort, columns: Array) -> Normal:
    """The weighted means of `columns` (n, m), each over the rows where it is not NaN."""
    weights = ~np.isnan(columns) * 1.0
    for variable in (cohort.weights, cohort.frequency):
        if variable is not None:
            weights *= variable.values[:, None]
    weights /= weights.sum(axis=0)
    filled = np.nan_to_num(columns)
    estimates = (weights * filled).sum(axis=0)
    return linearised(cohort, estimates, weights * (filled - estimates))
