"""Whether the data bear out a declared detection limit or flag."""

import numpy as np

from coexpose.arrays import Array
from coexpose.data.checks import pile_at_least
from coexpose.data.detection import limit_by_row
from coexpose.data.table import Table
from coexpose.data.terms import LIMIT_PER_CELL, Flag, Limits
from coexpose.data.variable import Variable
from coexpose.errors import InputError
from coexpose.wording import counted, in_rows, trust_remedy

_ENOUGH = 10  # rows, to count as evidence
_SCATTERED = 20  # distinct values: measurements, and not one stand-in for each batch
# A limit of quantification is up to 7 times a stand-in. Other units are 10 times or more.
_OTHER_UNITS = 9.5
_NEARLY_ALL = 0.95
_FLAGGED_HIGH = 0.4  # of the flagged cells; half would be, if the flag had nothing to do with them
_ROUNDING = 1.25  # how far a limit that comes from a rounded stand-in may be off


def check_limits(table: Table, variable: Variable, declared: Limits) -> None:
    """Refuse a declaration that the column's cells contradict. `variable` spans the table."""
    cells = table.cells(variable.name)
    written = np.where(cells.censored, np.nan, cells.values)
    detected = np.sort(written[~variable.censored & ~np.isnan(written)])
    limit, evidence = declared.lower, ""
    if isinstance(limit, Flag):
        evidence = _against_flag(table, variable, limit, written, detected)
    elif not len(detected):
        return  # refused later, as a column that was never detected
    elif limit is not None:
        evidence = _against_limit(table, variable, limit, written)
    if limit is not None:
        evidence = evidence or _pile_above(detected) or _gap_above(variable, detected, limit)
    if declared.upper is not None and not evidence:
        evidence = _nearly_all(written[variable.above], written, "above its upper limit")
    if evidence:
        raise InputError(
            f"The data contradict the limits given for {variable.name!r}: {evidence} "
            + trust_remedy([variable.name])
        )


def _against_flag(
    table: Table, variable: Variable, flag: Flag, written: Array, detected: Array
) -> str:
    flags = table.numbers(flag.column)
    unflagged = table.cells(variable.name).below & (flags == 0)
    if unflagged.any():
        return (
            f"it is written as a non-detect where {flag.column!r} is 0, in {in_rows(unflagged)}. "
            "A flag is 1 for a non-detect: check the column, and its coding."
        )
    if not len(detected):
        return ""
    middle = np.median(detected)
    ordinary = variable.above & (flags == 2) & (written <= middle)
    if ordinary.any():
        return (
            f"{flag.column!r} is 2, for over the range, in {in_rows(ordinary)} with a value at or "
            "below the median. See what 2 means in the codebook, and recode it."
        )
    flagged = written[variable.below & ~np.isnan(written)]
    stand_ins = np.unique(flagged)
    most = _FLAGGED_HIGH if len(detected) >= _ENOUGH else _NEARLY_ALL
    if len(stand_ins) >= _ENOUGH and (share := np.mean(flagged > middle)) > most:
        return (
            f"{share:.0%} of the {len(flagged):,} cells that {flag.column!r} flags are above the "
            f"median of the others, {middle:g}. A flag is 1 for a non-detect: check that it is "
            "not reversed, and is not another analyte's."
        )
    if not len(flagged) or stand_ins[0] <= 0:
        return ""
    implied = stand_ins[0] * LIMIT_PER_CELL[flag.holds]
    under = np.searchsorted(detected, implied / _ROUNDING)
    # Values below the stand-in itself come from a batch with a lower limit.
    if under >= _ENOUGH / 2 and detected[0] >= stand_ins[0]:
        return (
            f"holds={flag.holds!r} makes the limit {implied:.3g}, but {counted(under, 'value')} "
            f"below that were detected, from {detected[0]:g}. Check what a flagged cell holds."
        )
    return ""


def _against_limit(table: Table, variable: Variable, limit: float | str, written: Array) -> str:
    given, cells = limit_by_row(table, limit), table.cells(variable.name)
    if isinstance(limit, str) and np.unique(given[~np.isnan(given)]).tolist() == [0, 1]:
        return (
            f"{limit!r} holds only 0 and 1. For a flag, use cx.Flag({limit!r}, holds=) (--flags)."
        )
    stated = cells.below & (cells.values > 0) & (given > 0)
    if stated.any():
        ratio = np.median(given[stated] / cells.values[stated])
        if not 1 / _OTHER_UNITS < ratio < _OTHER_UNITS:
            return (
                f"the limit is {ratio:.3g} times the one that its cells state, in "
                f"{in_rows(stated)}. Check its units, or leave it out."
            )
    under = written[variable.below & ~np.isnan(written)]
    if tied := pile_at_least(under):
        least = under.min()
        times = np.median(given[written == least]) / least
        if times >= _OTHER_UNITS:
            return (
                f"{tied:,} rows hold {least:g}, as the laboratory's non-detects would, and the "
                f"limit is {times:.3g} times that, above {len(under) - tied:,} measured values. "
                "Check its units."
            )
    return _nearly_all(under, written, "below its limit")


def _nearly_all(beyond: Array, written: Array, side: str) -> str:
    """`beyond` are the numbers that a limit censors, among all those `written`."""
    beyond, numbers = beyond[~np.isnan(beyond)], np.count_nonzero(~np.isnan(written))
    if len(beyond) <= _NEARLY_ALL * numbers or len(np.unique(beyond)) <= _SCATTERED:
        return ""
    return (
        f"{len(beyond):,} of its {numbers:,} values are {side}, though they look measured, with a "
        f"median of {np.median(beyond):.3g}. Check the limit's units."
    )


def _pile_above(detected: Array) -> str:
    if tied := pile_at_least(detected):
        return (
            f"{tied:,} rows hold {detected[0]:g}, as non-detects would, but count as detected. "
            "Check the limit's units, or the flag's column."
        )
    return ""


def _gap_above(variable: Variable, detected: Array, limit: float | str | Flag) -> str:
    """Beside many non-detects, detected values begin at the limit."""
    limits = np.asarray(variable.limits)[variable.below]
    distinct = np.unique(detected)
    if len(limits) < _ENOUGH or len(distinct) <= _SCATTERED or limits.max() <= 0:
        return ""
    highest, first = limits.max(), detected[0]
    step = np.diff(distinct[:_SCATTERED]).min()
    if first < _ROUNDING * highest or first - highest < 1.5 * step:
        return ""
    width = min(first / highest, np.sqrt(2))
    near, further = np.diff(np.searchsorted(detected, first * width ** np.arange(3)))
    if near < 1.5 * _ENOUGH or near < further / 2:
        return ""  # a thin tail, apart from the unexposed
    what = "what a flagged cell holds" if isinstance(limit, Flag) else "the limit and its units"
    return (
        f"{len(limits):,} rows are below {highest:.3g}, yet detected values begin abruptly at "
        f"{first:g}, with none between. Check {what}."
    )


def blanks_doubt(table: Table, variable: Variable, declared: Limits, imputed: bool) -> str:
    """Ask whether blanks are the non-detects, where a limit finds hardly any others.

    If they would be `imputed` as any value, and may well be non-detects, this refuses them.
    Otherwise it returns a warning, or nothing.
    """
    limit, name = declared.lower, variable.name
    if limit is None or isinstance(limit, Flag) or declared.blank == "below":
        return ""
    given = limit_by_row(table, limit)
    blank = np.isnan(variable.values) & ~np.isnan(given)
    detected = ~variable.censored & ~np.isnan(variable.values + given)
    found = int(variable.below.sum())
    if 10 * found >= blank.sum() or not detected.any():
        return ""
    values, limits = variable.values[detected], given[detected]
    heights = np.sort(np.log(values / limits) if limits.min() > 0 else values - limits)
    quartile = heights[len(heights) // 4]
    # A distribution that its limit cut is as dense just above the limit as further on.
    near = np.searchsorted(heights, quartile / 3, "right")
    cut = near > max(len(heights) / 100, 3 * found)
    if not cut and (found or not imputed):
        return ""
    doubt = (
        f"{name!r} is blank in {counted(blank.sum(), 'row')}, and its limit finds "
        f"{counted(found, 'non-detect')}. Are the blanks non-detects? If so, use "
        f"limits={{{name!r}: cx.Limits({limit!r}, blank='below')}} (--blank-below). If they were "
        f"not measured, use trust=[{name!r}] (--trust)."
    )
    if cut and imputed:
        raise InputError(doubt)
    return doubt
