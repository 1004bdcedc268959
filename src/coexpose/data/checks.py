"""Faults of the analysed rows as a whole: repeated columns, repeated rows, too few rows."""

import operator
import re
from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np
import pandas as pd

from coexpose.arrays import Array
from coexpose.data.cohort import Cohort, Variable
from coexpose.data.long_columns import by_column
from coexpose.errors import InputError
from coexpose.memory import check_memory
from coexpose.numerics.identifiability import AliasedError, factorise
from coexpose.wording import counted, listed, quoted

SMALLEST_LEVEL = 20  # rows in one level of a modifier
_CODE = re.compile(r"-?99+(\.9+)?")  # how surveys and monitoring networks write a missing value
_SCREEN = 5_000  # rows that are looked at first: columns that differ there differ everywhere


def check_covariates(covariates: Sequence[Variable], n: int) -> None:
    """Refuse covariates that no method could adjust for."""
    terms = sum(len(covariate.terms) for covariate in covariates)
    if terms + 2 >= n:
        widest = sorted(covariates, key=lambda covariate: -len(covariate.terms))
        sizes = listed(f"{covariate.name!r}: {len(covariate.terms)}" for covariate in widest)
        raise InputError(
            f"{counted(n, 'row')} cannot support an intercept, an exposure and "
            f"{counted(terms, 'covariate term')}{f' ({sizes})' if terms else ''}. "
            "Use fewer covariates or levels, or more rows."
        )
    check_memory(f"{terms:,} covariate terms in {n:,} rows", 16 * n * terms, "Merge levels.")
    if aliased := _aliased(covariates, n):
        *earlier, last = aliased
        raise InputError(
            f"The covariate {last!r} repeats {quoted(earlier) or 'itself'}: it is an exact "
            "combination, so their effects cannot be told apart. Remove one of them."
        )


def doubts_and_notes(cohort: Cohort, positions: Array) -> tuple[list[str], list[str]]:
    """What deserves a warning, and what only a note. `positions` are the rows' in the table."""
    searches = [
        partial(missing_codes, cohort.variables),
        partial(repeated_exposures, cohort),
        partial(repeated_rows, cohort, positions),
        partial(piled_at_least, cohort.exposures),
    ]
    *doubts, notes = by_column(operator.call, searches, cohort.n)
    return [doubt for found in doubts for doubt in found], notes


def repeated_exposures(cohort: Cohort) -> list[str]:
    """Warnings of exposures that some methods can fit and none can tell apart."""
    variables = [*cohort.covariates, *cohort.exposures]
    terms = sum(len(variable.terms) for variable in variables)
    if terms >= cohort.n:
        return [
            f"There are {terms:,} exposure and covariate terms and only {cohort.n:,} rows, "
            "so only methods that shrink or select can be fitted."
        ]
    if aliased := _aliased(variables, cohort.n):
        *earlier, last = aliased
        return [
            f"The exposure {last!r} repeats {quoted(earlier)}: it is an exact combination, "
            "so their effects cannot be told apart."
        ]
    return []


def _aliased(variables: Sequence[Variable], n: int) -> list[str]:
    """The variables of the first exact linear dependence, the dependent one last."""
    owners = [variable.name for variable in variables for _ in variable.terms]
    found: list[str] = []
    for step in dict.fromkeys([max(n // _SCREEN, 1), 1] if owners else []):
        x = np.hstack([variable.design(variable.values[::step]) for variable in variables])
        seen = ~np.isnan(x)
        x = np.where(seen, x - np.nansum(x, axis=0) / seen.sum(axis=0).clip(1), 0)
        try:
            factorise(x.T @ x)
        except AliasedError as error:
            found = list(dict.fromkeys(owners[column] for column in error.columns))
        else:
            return []
    return found


def repeated_rows(cohort: Cohort, positions: Array) -> list[str]:
    """A warning of more identical rows than chance explains. `positions` are in the table."""
    variables = [cohort.outcome, cohort.time, *cohort.exposures, *cohort.covariates]
    variables += [cohort.subject, cohort.visit]
    columns = [variable.values for variable in variables if variable is not None]
    # A cheap key on a few columns leaves few rows to compare in full.
    key = np.nan_to_num(sum(column * np.sqrt(k + 2) for k, column in enumerate(columns[:6])))
    ordered = np.sort(key)
    suspects = np.flatnonzero(pd.Series(key).isin(ordered[1:][np.diff(ordered) == 0]))
    rows = pd.DataFrame({k: column[suspects] for k, column in enumerate(columns)})
    repeats = rows.duplicated().to_numpy()
    if not repeats.any():
        return []
    shares = [np.unique(column, return_counts=True)[1] / cohort.n for column in columns]
    by_chance = cohort.n**2 / 2 * np.prod([share @ share for share in shares])
    if repeats.sum() <= 3 * by_chance + 3 * np.sqrt(by_chance):
        return []
    group = rows.groupby(list(rows.columns), dropna=False).ngroup().to_numpy()
    pairs = (
        f"row {positions[suspects[k]] + 1} repeats row "
        f"{positions[suspects[(group == group[k]).argmax()]] + 1}"
        for k in np.flatnonzero(repeats)[:3]
    )
    return [
        f"Duplicate rows: {repeats.sum():,} of {cohort.n:,} repeat an earlier row in every "
        f"analysed column ({', '.join(pairs)}). If they are copies, remove them: they make "
        "intervals too narrow."
    ]


def missing_codes(variables: Iterable[Variable]) -> list[str]:
    """A few rows at -999 are enough to flatten an effect. 999 could be real, so it only warns."""
    doubts = []
    for variable in variables:
        for end in variable.extremes:
            if not _CODE.fullmatch(f"{end:.7g}") or not _stands_apart(end, variable.values):
                continue
            rows = counted((variable.values == end).sum(), "row")
            doubt = (
                f"{variable.name!r} is {end:.7g} in {rows}, far from its other values, which looks "
                "like a code for missing. Blank those cells, or use "
                f"cx.read(..., na={{{variable.name!r}: {end:.7g}}}) (--na)."
            )
            if end < 0:
                raise InputError(doubt)
            doubts.append(doubt)
    return doubts


def piled_at_least(exposures: Iterable[Variable]) -> list[str]:
    """Agencies put one value in every non-detect's cell, which then passes for a measurement."""
    piles = []
    for exposure in exposures:
        least = exposure.extremes[0]
        if exposure.levels or exposure.limits is not None or not least > 0:
            continue
        tied = int((exposure.values == least).sum())
        if tied >= max(10, 0.05 * len(exposure.values)):
            counts = np.unique(exposure.values[exposure.values > least], return_counts=True)[1]
            if len(counts) > 20 and tied > 3 * counts.max():
                piles.append(f"{exposure.name} ({tied / len(exposure.values):.0%})")
    note = (
        f"Many rows share the lowest value of {listed(piles, 12)}. They are taken as measured. "
        "If they are non-detects, give their `limits`."
    )
    return [note] if piles else []


def _stands_apart(end: float, values: Array) -> bool:
    # Questionnaires have several codes side by side, such as 7777 and 9999.
    others = np.unique(values[np.abs(values) < 0.7 * abs(end)] if end > 0 else values[values > end])
    if len(others) < 3:
        return False
    if end < 0:
        low, high = np.percentile(others, [25, 75])
        return bool(others[0] - end > high - low)
    between = np.unique(values[values >= 0.7 * end])
    return len(between) <= 2 and bool(end - others[-1] > others[-1] - others[0])


def check_modifier(cohort: Cohort, modifier: Variable) -> None:
    """Refuse a modifier with a level that cannot be fitted on its own."""
    least = max(SMALLEST_LEVEL, len(cohort.exposures) + len(cohort.terms) + 2)
    sizes = np.bincount(modifier.values.astype(int))
    small = [f"{modifier.levels[k]!r} has {sizes[k]:,}" for k in np.flatnonzero(sizes < least)]
    if small:
        raise InputError(
            f"Each level of the modifier {modifier.name!r} needs at least {least} rows, but "
            f"{listed(small)}. Merge levels, or leave the small ones out."
        )
    for k, level in enumerate(modifier.levels):
        for variable in (cohort.outcome, *cohort.exposures):
            values = variable.values[modifier.values == k]
            all_events = cohort.time is not None and variable is cohort.outcome and values.all()
            if not np.fmin.reduce(values) < np.fmax.reduce(values) and not all_events:
                raise InputError(
                    f"{variable.name!r} does not vary in the {sizes[k]:,} rows where the modifier "
                    f"{modifier.name!r} is {level!r}. Merge that level with another."
                )
