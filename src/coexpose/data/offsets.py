"""An offset, and whether the outcome bears out that it is the natural log of person-time."""

from collections.abc import Mapping

import numpy as np

from coexpose.arrays import Array
from coexpose.data.cohort import Cohort
from coexpose.data.outcomes import OutcomeModel
from coexpose.data.outliers import outweighing
from coexpose.data.table import Table
from coexpose.data.variable import Transform, Variable
from coexpose.errors import InputError
from coexpose.wording import counted, in_rows, trust_remedy

_LARGEST = 30  # the log of 10^13 units of person-time
_WIDEST_FOR_PEOPLE = 2.0  # an SD of log follow-up; even exponential times have only 1.3
_SAMPLE = 5_000  # rows that are enough to find the slope
_MOST_TERMS = 200
_UNLOGGED = "If it is person-time itself, list it in `log` as well."


def read_offset(
    table: Table, column: str | None, scales: Mapping[str, Transform], outcome: OutcomeModel
) -> Variable | None:
    """The offset over all the table's rows, as written, with the log that `scales` asks for."""
    if column is None:
        return None
    name = table.name(column, "offset")
    values = table.numbers(name)
    if scales.get(name) == "log":
        table.refuse(name, values <= 0, "is zero or negative", "Person-time must be positive.")
        return Variable(name, values, "log")
    if outcome.link != "identity":
        remedy = f"An offset is log person-time. {_UNLOGGED}"
        table.refuse(name, np.abs(values) > _LARGEST, "is too large for a logarithm", remedy)
    return Variable(name, values)


def check_offset(cohort: Cohort, logged_here: bool, kept: Array) -> None:
    """Refuse the offset of a count, if the data show that it is on another scale, or mistyped.

    `kept` marks the cohort's rows in the table.
    """
    if cohort.offset is None or not cohort.outcome_model.counts:
        return
    name, offset = cohort.offset.name, cohort.offset.values
    if not np.ptp(offset):
        return
    if cohort.y.max() > 1:
        evidence = _against_counts(cohort, offset, logged_here)
    else:
        # One event ends a person's follow-up, so these outcomes do not rise with it.
        evidence = "" if logged_here else _against_follow_up(offset)
    evidence = evidence or _against_rows(cohort, offset, kept)
    if evidence:
        raise InputError(f"The offset {name!r} {evidence} {trust_remedy([name])}")


def _against_rows(cohort: Cohort, offset: Array, kept: Array) -> str:
    """A few rows may have most of the person-time, but then they have many of the events."""
    times = np.exp(offset - offset.max())
    heavy = outweighing(np.sort(times))
    if not len(heavy):
        return ""
    own = times >= heavy[0]
    share, events = heavy.sum() / times.sum(), cohort.y[own].sum()
    expected = cohort.y[~own].sum() * heavy.sum() / times[~own].sum()
    if 10 * (events + 1) > expected:
        return ""
    rows = np.zeros_like(kept)
    rows[kept] = own
    return (
        f"puts {share:.0%} of the person-time in {in_rows(rows)}, with {counted(events, 'event')} "
        f"where the others' rate gives {expected:,.0f}. Look for a slipped unit there."
    )


def _against_follow_up(offset: Array) -> str:
    if offset.min() < 0:
        return ""
    if not (offset % 1).any() and len(np.unique(offset)) > 2:
        return f"holds only whole numbers, so it is no logarithm. {_UNLOGGED}"
    if offset.std() > _WIDEST_FOR_PEOPLE:
        times = np.exp(np.ptp(np.quantile(offset, [0.05, 0.95])))
        return (
            f"is taken as a logarithm, so some people would have {times:,.0f} times the follow-up "
            f"of others. {_UNLOGGED}"
        )
    return ""


def _against_counts(cohort: Cohort, offset: Array, logged_here: bool) -> str:
    """A true offset has a slope of 1. It is refused only if another reading of it has."""
    slope, se = _slope(cohort, offset)
    if not abs(slope - 1) > max(5 * se, 0.25):
        return ""
    readings = {"If it is a base-10 logarithm, take the natural one.": offset * np.log(10)}
    if logged_here:
        readings = {"If it is a logarithm already, take it out of `log`.": np.exp(offset)}
    elif offset.min() > 0:
        readings[_UNLOGGED] = np.log(offset)
    for remedy, reading in readings.items():
        other, other_se = _slope(cohort, reading)
        if other > 4 * other_se and abs(other - 1) < min(max(3 * other_se, 0.15), 0.5):
            return (
                f"should have a slope of 1 on log {cohort.outcome.name}, but has {slope:.2f} "
                f"(standard error {se:.2f}). {remedy} Its slope is then {other:.2f}."
            )
    return ""


def _slope(cohort: Cohort, offset: Array) -> tuple[float, float]:
    """Of a Poisson regression with the covariates, and its robust error. NaN if there is none."""
    from coexpose.numerics.families import Poisson
    from coexpose.numerics.identifiability import FitError
    from coexpose.numerics.penalised import fit

    rows = slice(None, None, 1 + cohort.n // _SAMPLE)
    adjusted = cohort.covariates if len(cohort.terms) <= _MOST_TERMS else ()
    x = np.column_stack([offset[rows], *(c.design(c.values[rows]) for c in adjusted)])
    complete = ~np.isnan(x).any(axis=1)
    x, y = x[complete], cohort.y[rows][complete]
    if len(y) < 5 * x.shape[1] or not y.any():
        return np.nan, np.nan
    varies = np.ptp(x, axis=0) > 0
    varies[0] = True
    x = np.column_stack([(x - x.mean(axis=0))[:, varies], np.ones(len(y))])
    try:
        solution = fit(x, Poisson(y))
    except FitError:
        return np.nan, np.nan
    bread = np.linalg.inv(solution.information)[0]
    influences = x @ bread * (y - np.exp(x @ solution.coefficients))
    # With few rows the robust error is itself noisy, so the model's own is its floor.
    return solution.coefficients[0], np.sqrt(max(influences @ influences, bread[0]))
