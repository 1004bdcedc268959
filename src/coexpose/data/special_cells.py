"""Cells that carry what their file said of them. Unlike a frame's `attrs`, they survive a merge."""

from collections.abc import Iterable
from dataclasses import dataclass

import pandas as pd

from coexpose.errors import InputError


class ValueLabel(str):
    """The label of a code in a Stata, SPSS or R file, as a category's level."""

    code: float


def with_codes(column: pd.Series) -> pd.Series:
    """A labelled column as its codes, for where numbers are wanted. Any other is unchanged."""
    if not isinstance(column.dtype, pd.CategoricalDtype):
        return column
    levels = list(column.cat.categories)
    if not levels or not all(isinstance(level, ValueLabel) for level in levels):
        return column
    return column.cat.rename_categories([level.code for level in levels]).astype(float)


@dataclass(frozen=True)
class Unreadable:
    """Stands for a value that could not be read, which matters only if its column is analysed."""

    reason: str  # follows the column's name, and ends with the remedy

    def __str__(self) -> str:
        return "(unreadable)"


def unreadable_column(reason: str, rows: int) -> pd.Series:
    return pd.Series([Unreadable(reason)] * rows, dtype=object)


def refuse_unreadable(name: object, cells: Iterable[object]) -> None:
    for cell in cells:
        if isinstance(cell, Unreadable):
            raise InputError(f"{name!r} {cell.reason}")
