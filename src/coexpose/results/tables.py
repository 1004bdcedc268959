"""From estimates to the columns that every table of estimates has."""

from typing import Literal

import numpy as np
import pandas as pd

from coexpose.errors import check_between
from coexpose.numerics.estimates import Estimate

Scale = Literal["link", "ratio", "percent"]
COLUMNS = ["estimate", "se", "lower", "upper"]


def estimate_table(
    estimate: Estimate, index: pd.Index, level: float = 0.95, scale: Scale = "link"
) -> pd.DataFrame:
    """`estimate`, `se`, `lower` and `upper`. Off the link's scale, `se` is by the delta method."""
    check_between("level", level, 0, 1)
    return rescaled(pd.DataFrame(estimate.interval(level)._asdict(), index=index), scale)


def rescaled(table: pd.DataFrame, scale: Scale) -> pd.DataFrame:
    """A table of those four columns, changed in place from the link's scale."""
    if scale == "link":
        return table
    ends = ["estimate", "lower", "upper"]
    table[ends] = np.exp(table[ends])
    table["se"] *= table["estimate"]
    if scale == "percent":
        table[ends] -= 1
        table *= 100
    return table


def add_note(table: pd.DataFrame, rows: np.ndarray, note: str) -> pd.DataFrame:
    """Blank the estimates in `rows`, and say why in a `note` column."""
    if rows.any():
        table.loc[rows, COLUMNS] = np.nan
        table["note"] = np.where(rows, note, table.get("note", ""))
    return table
