"""Whether a continuous outcome's variance changes with an exposure or a covariate.

The test is Koenker's (1981) studentised form of Breusch and Pagan's: the correlation of the
squared residuals with a column. Each column, and its square, is tested on its own, so that one
among many is not drowned by the rest. The smallest p-value is corrected for their number.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import special

from coexpose.arrays import Array
from coexpose.data.cohort import Cohort
from coexpose.data.variable import Variable
from coexpose.errors import InputError
from coexpose.results.checks import Check

Variance = Literal["constant"] | None
LEVEL = 0.05  # a smaller p-value calls for an allowance
ASSUMPTION = "constant variance"
TEST = "Breusch-Pagan (Koenker)"


def check_variance(variance: object) -> None:
    """Refuse a `variance` argument that is neither None nor "constant"."""
    if variance is not None and not (isinstance(variance, str) and variance == "constant"):
        raise InputError(
            f"variance={variance!r} is not known. Leave it out to allow for unequal variances "
            "where the data call for it, or give 'constant'."
        )


@dataclass(frozen=True)
class VarianceTest:
    p_value: float  # corrected for the number of tests
    column: str  # the exposure or covariate with the strongest evidence
    level: float = LEVEL

    @property
    def unequal(self) -> bool:
        return self.p_value < self.level

    def calls_for_allowance(self, variance: Variance) -> bool:
        """Whether a fit with this `variance` argument must allow for unequal variances."""
        return self.unequal and variance is None

    def check(self, variance: Variance, allowance: str) -> Check:
        """The row of `fit.checks()`. `allowance` says what the method does where one is needed."""
        changes = "changes" if self.p_value < LEVEL else "may change"
        finding = f"the variance {changes} with {self.column}"
        if not self.unequal:
            action = "none needed"
        elif variance == "constant":
            action = f"none, as variance='constant' asks; {finding}"
        else:
            action = f"{allowance}; {finding}"
        return Check(ASSUMPTION, TEST, self.p_value, action)


def variance_test(cohort: Cohort, residuals: Array, level: float = LEVEL) -> VarianceTest:
    """Test a fit's `residuals` (n,) against each of the cohort's exposures and covariates."""
    frequency = None if cohort.frequency is None else cohort.frequency.values
    n = cohort.n if frequency is None else frequency.sum()
    squares = _standardised(residuals**2, frequency)
    if squares is None:
        return VarianceTest(1.0, cohort.names[0])
    skewness_of_squares = _mean(squares * squares, squares, frequency)

    names, p_values = [], []
    for variable in (*cohort.exposures, *cohort.covariates):
        for column in _columns(variable, frequency):
            statistic = np.sqrt(n) * _mean(column, squares, frequency)
            skewness = _mean(column * column, column, frequency) * skewness_of_squares / np.sqrt(n)
            names.append(variable.name)
            p_values.append(_two_sided(statistic, skewness))
    if not names:
        return VarianceTest(1.0, cohort.names[0])
    best = int(np.argmin(p_values))
    # Sidak's correction, 1 - (1 - p)^tests, in a form that keeps a tiny p-value's digits.
    corrected = -np.expm1(special.xlog1py(len(names), -p_values[best]))
    return VarianceTest(float(corrected), names[best], level)


def _columns(variable: Variable, frequency: Array | None) -> Iterator[Array]:
    """Standardised: a category's indicators, or a number and its square."""
    if variable.levels:
        # With two levels, the second's indicator is the same test as the first's.
        levels = range(len(variable.levels) if len(variable.levels) > 2 else 1)
        columns = [_standardised(1.0 * (variable.values == k), frequency) for k in levels]
    else:
        line = _standardised(variable.analysed, frequency)
        columns = [line, None if line is None else _standardised(line * line, frequency)]
    return (column for column in columns if column is not None)


def _standardised(values: Array, frequency: Array | None) -> Array | None:
    """With mean 0 and variance 1, and blanks at the mean. None if the values do not vary."""
    blank = np.isnan(values)
    if blank.any():
        values = np.where(blank, np.nanmean(values), values)
    centre = np.average(values, weights=frequency)
    centred = values - centre
    sd = np.sqrt(_mean(centred, centred, frequency))
    if sd <= 1e-10 * abs(centre):
        return None
    centred /= sd
    return centred


def _mean(a: Array, b: Array, frequency: Array | None) -> float:
    """Of the product a * b."""
    if frequency is None:
        return float(a @ b / len(a))
    return float((frequency * a) @ b / frequency.sum())


def _two_sided(statistic: float, skewness: float) -> float:
    """The p-value of a statistic with mean 0, variance 1 and this skewness.

    Squares are skewed, so one tail is far longer than a normal's, and would raise false alarms.
    That tail is taken from the gamma distribution with the same three moments.
    """
    tail = special.ndtr(-abs(statistic))
    if statistic * skewness > 0 and abs(skewness) > 1e-4:
        shape = 4 / skewness**2
        tail = special.gammaincc(shape, shape + np.sqrt(shape) * abs(statistic))
    return float(2 * tail)
