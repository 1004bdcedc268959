"""The outcome: its columns, its family, and the checks that each family needs."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import get_args

import numpy as np

from coexpose.arrays import Array
from coexpose.data.cells import find_level, label
from coexpose.data.cohort import Family, Transform, Variable
from coexpose.data.detection import measurement
from coexpose.data.table import Table
from coexpose.data.terms import Binary, Category, Limit, Survival
from coexpose.data.variables import FEW_VALUES, category, settle
from coexpose.errors import InputError, check_choice
from coexpose.numerics.risk_sets import merge_near_ties
from coexpose.wording import counted, quoted

_FAMILY_OF = {Survival: "survival", Binary: "binomial", Category: "multinomial"}


@dataclass(frozen=True)
class Outcome:
    """The outcome's columns over all the table's rows."""

    family: Family
    variable: Variable
    time: Variable | None = None
    entry: Variable | None = None
    reference: object = None

    @property
    def columns(self) -> list[Variable]:
        return [column for column in (self.variable, self.time, self.entry) if column is not None]

    def settled(self, kept: Array) -> "Outcome":
        """On the rows marked in `kept`."""
        if self.time is None:
            variable = settle(self.variable, kept, "outcome", self.reference)
            if lost := [level for level in self.variable.levels if level not in variable.levels]:
                raise _empty_level(variable.name, lost)
            if self.family == "multinomial" and len(variable.levels) < 3:
                raise InputError(
                    f"The outcome {variable.name!r} has two levels, {quoted(variable.levels)}. "
                    f"Use cx.Binary({variable.name!r}, event=...)."
                )
            return replace(self, variable=variable)
        time, entry = _tied(self.time, self.entry, kept)
        Table.refuse(
            time.name,
            kept & (time.values < 0 if entry is None else time.values <= entry.values),
            "is negative" if entry is None else f"is not after the entry time {entry.name!r}",
            "Correct the follow-up times, or remove those rows.",
        )
        if not self.variable.values[kept].any():
            raise InputError(
                f"{self.variable.name!r} has no event in the {counted(kept.sum(), 'analysed row')}"
                ". Check which value marks one."
            )
        return Outcome("survival", *(v.take(kept) for v in (self.variable, time, entry) if v))


def _tied(time: Variable, entry: Variable | None, kept: Array) -> tuple[Variable, Variable | None]:
    """Times of exit and of entry, made equal where they differ only by rounding error."""
    values = np.array([column.values for column in (time, entry) if column is not None])
    values[:, kept] = merge_near_ties(values[:, kept])
    return replace(time, values=values[0]), entry and replace(entry, values=values[1])


def yes_or_no(table: Table, term: str | Binary, role: str) -> Variable:
    """A 0/1 variable with the levels (other, event), from a `Binary` or a 0/1 column."""
    name = table.name(term.column if isinstance(term, Binary) else term, role)
    codes, levels = table.categories(name)
    if len(levels) > 2:
        raise InputError(
            f"The {role} {name!r} must have two values, but has {len(levels):,}: {quoted(levels)}. "
            "Recode it, and blank any code that means refused or unknown."
        )
    if not isinstance(term, Binary):
        cells = table.cells(name)
        if cells.words.any() or not np.isin(cells.values[~np.isnan(codes)], (0, 1)).all():
            raise InputError(
                f"The {role} {name!r} is coded {quoted(levels)}, not 0 and 1. Say which value "
                f"means yes: cx.Binary({name!r}, event={levels[0]!r}), for example (--event)."
            )
        return Variable(name, cells.values, levels=("0", "1"))
    event = find_level(levels, term.event)
    if event is None:
        raise InputError(
            f"The {role} {name!r} never has the value {term.event!r}. "
            f"Choose the event from {quoted(levels)}."
        )
    other = levels[1 - event] if len(levels) == 2 else "other"
    values = np.where(np.isnan(codes), np.nan, codes == event)
    return Variable(name, values, levels=(other, levels[event]))


def read_outcome(
    table: Table,
    term: str | Binary | Category | Survival,
    family: Family | None,
    scales: Mapping[str, Transform],
    limits: Mapping[str, Limit],
    has_offset: bool,
) -> Outcome:
    check_choice("family", family, [None, *get_args(Family)])
    implied = _FAMILY_OF.get(type(term))
    if family is not None and family != implied and (implied or family == "survival"):
        raise InputError(f"family={family!r} does not suit the outcome {term!r}. Leave it out.")
    if isinstance(term, Survival):
        time, entry = (
            None if column is None else _follow_up(table, column)
            for column in (term.time, term.entry)
        )
        outcome = Outcome("survival", yes_or_no(table, term.event, "event"), time, entry)
    elif isinstance(term, Binary):
        outcome = Outcome("binomial", yes_or_no(table, term, "outcome"))
    elif isinstance(term, Category):
        variable = _categories(table, table.name(term.name, "outcome"))
        outcome = Outcome("multinomial", variable, reference=term.reference)
    else:
        name = table.name(term, "outcome")
        family = family or _evident_family(table, name, name in scales, has_offset)
        outcome = Outcome(family, _plain(table, name, family, scales, limits))
    for column in outcome.columns:
        if outcome.family != "gaussian" and (column.name in scales or column.name in limits):
            raise InputError(
                f"{column.name!r} belongs to a {outcome.family} outcome, which cannot be "
                "transformed or have a detection limit. Take it out of log, sqrt and limits."
            )
    return outcome


def _categories(table: Table, name: str) -> Variable:
    column = table.column(name)
    if column.dtype == "category":
        counts = column.value_counts()
        if not counts.all():
            raise _empty_level(name, list(counts.index[counts == 0]))
    return category(table, name)


def _empty_level(name: str, levels: list[str]) -> InputError:
    return InputError(
        f"The outcome {name!r} has no analysed row at the level {quoted(levels)}. "
        "Remove that level, or merge it with another."
    )


def _follow_up(table: Table, column: str) -> Variable:
    name = table.name(column, "survival time")
    if table.column(name).dtype.kind in "mM":
        raise InputError(f"{name!r} holds dates. Give follow-up as a number, such as years or age.")
    return Variable(name, table.numbers(name))


def _plain(
    table: Table,
    name: str,
    family: Family,
    scales: Mapping[str, Transform],
    limits: Mapping[str, Limit],
) -> Variable:
    if family == "binomial":
        return yes_or_no(table, name, "outcome")
    if family == "multinomial":
        return _categories(table, name)
    if family == "gaussian":
        return measurement(table, name, scales.get(name, "none"), limits.get(name))
    counts = table.numbers(name)
    remedy = f"A {family} outcome is a count. For a rate, give the count and an offset."
    table.refuse(name, (counts < 0) | (counts % 1 > 0), "is negative or not whole", remedy)
    return Variable(name, counts)


def _evident_family(table: Table, name: str, transformed: bool, has_offset: bool) -> Family:
    if has_offset:
        raise InputError(
            f"With an offset, say how {name!r} is distributed: family='poisson' or 'negbin'."
        )
    cells = table.cells(name)
    if cells.is_text:
        levels = table.categories(name)[1]
    elif transformed or cells.words.any() or cells.censored.any():
        return "gaussian"
    else:
        distinct = np.unique(cells.values[~np.isnan(cells.values)])
        levels = tuple(map(label, distinct[: FEW_VALUES.stop]))
        if len(levels) != 2 and len(levels) not in FEW_VALUES:
            return "gaussian"
    if len(levels) <= 2:
        return "binomial"
    others = "" if cells.is_text else ", 'poisson' or 'negbin' for counts, or 'gaussian'"
    raise InputError(
        f"The outcome {name!r} has {len(levels):,} distinct values ({quoted(levels)}), so its "
        f"family must be given: family='multinomial' for categories{others}. If it is yes or no, "
        "blank the codes that mean refused or unknown."
    )
