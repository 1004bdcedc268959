"""Measurements, with the limit below which each non-detect lies."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from coexpose.arrays import Array
from coexpose.data.cells import label, refuse_words
from coexpose.data.cohort import Transform, Variable
from coexpose.data.table import Table
from coexpose.data.terms import LIMIT_PER_CELL, Flag, Limit
from coexpose.errors import InputError


def detection_limits(table: Table, limits: Any) -> dict[str, Limit]:
    """The user's `limits`, with every column under the table's own name."""
    if limits is not None and not isinstance(limits, Mapping):
        raise InputError("limits must be a dict from column to limit, such as {'lead': 0.05}.")
    found: dict[str, Any] = {}
    for pattern, limit in (limits or {}).items():
        if isinstance(limit, Flag):
            limit = Flag(table.name(limit.column, "non-detect flag"), limit.holds)
        elif isinstance(limit, str):
            limit = table.name(limit, "column of limits")
        elif isinstance(limit, bool) or not isinstance(limit, Real) or not math.isfinite(limit):
            raise InputError(
                f"The limit of {pattern!r} cannot be {limit!r}. "
                "Give a number, the name of a column of limits, or a cx.Flag."
            )
        found |= dict.fromkeys(table.names(pattern, "limits"), limit)
    return found


def limit_columns(limits: Mapping[str, Limit]) -> list[str]:
    """The columns of flags and of limits, which no pattern should take for measurements."""
    columns = [limit.column if isinstance(limit, Flag) else limit for limit in limits.values()]
    return [column for column in columns if isinstance(column, str)]


def measurement(
    table: Table, name: str, transform: Transform = "none", limit: Limit | None = None
) -> Variable:
    """A numeric column over all the table's rows. A non-detect stands at its limit over root 2."""
    values, below, words = table.cells(name)
    refuse_words(table.column(name), words)
    table.refuse(name, np.isinf(values), "is infinite", "Correct or blank those cells.")
    if limit is None and not below.any():
        return Variable(name, values, transform)

    limits = np.where(below, values, np.nan)
    if isinstance(limit, Flag):
        flagged = _flagged(table, name, limit.column)
        limits = np.where(flagged & ~below, values * LIMIT_PER_CELL[limit.holds], limits)
        below = below | flagged
    elif limit is not None:
        given = table.numbers(limit) if isinstance(limit, str) else np.full(table.n, float(limit))
        if transform == "log":
            _refuse_limits(name, given <= 0)
        at_limit = np.isclose(values, given, rtol=1e-6, atol=0)  # Stata stores single precision
        below = below | ((values < given) & ~at_limit)
        if not below.any():
            below = at_limit  # the laboratory wrote the limit itself in their cells
        limits = np.where(below & np.isnan(limits), given, limits)

    unbounded = below & np.isnan(limits)
    example = label(table.column(name).iloc[int(unbounded.argmax())])
    table.refuse(
        name,
        unbounded,
        f"has a non-detect with no detection limit ({'blank' if example == 'nan' else example})",
        f"Give the limit, as a number or a column: limits={{{name!r}: 0.05}} (--limits).",
    )
    if transform != "none":
        _refuse_limits(name, limits <= 0)
    stand_in = np.minimum(limits / math.sqrt(2), limits)
    return Variable(name, np.where(below, stand_in, values), transform, limits=limits)


def _flagged(table: Table, name: str, flag: str) -> Array:
    flags, cells = table.numbers(flag), table.cells(name)
    remedy = f"A flag is 1 where {name!r} is below its limit and 0 where it was detected."
    table.refuse(flag, ~np.isin(flags, (0, 1)) & ~np.isnan(flags), "is not 0 or 1", remedy)
    table.refuse(flag, np.isnan(flags) & ~np.isnan(cells.values), "is blank beside a value", remedy)
    flagged = flags == 1
    measured = flagged & ~np.isnan(cells.values)
    # Where other flagged cells hold a value, a blank one was not measured.
    return measured if measured.any() else flagged


def _refuse_limits(name: str, where: Array) -> None:
    remedy = "Give a positive limit in the column's own units, or leave it untransformed."
    Table.refuse(name, where, "has a detection limit that is not positive", remedy)
