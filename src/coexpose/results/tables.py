"""From estimates to the columns that every table of estimates has."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from coexpose.errors import check_between, check_choice
from coexpose.numerics.estimates import Estimate

COLUMNS = ["estimate", "se", "lower", "upper"]
LINK_SCALES = ("link", "ratio", "percent")
RISK_SCALES = ("difference", "risk_ratio")  # standardised over the cohort's covariates


@dataclass(frozen=True)
class RiskBy:
    """A `scale` for survival outcomes: the risk of the event by `time`."""

    time: float
    scale: Literal["difference", "risk_ratio"] = "difference"

    def __post_init__(self) -> None:
        check_between("time", self.time, 0)
        check_choice("scale", self.scale, RISK_SCALES)


Scale = Literal["link", "ratio", "percent", "difference", "risk_ratio"] | RiskBy


def is_risk(scale: Scale) -> bool:
    return isinstance(scale, RiskBy) or scale in RISK_SCALES


def is_ratio(scale: Scale | None) -> bool:
    """Whether no effect is 1, and effects multiply."""
    return (scale.scale if isinstance(scale, RiskBy) else scale) in ("ratio", "risk_ratio")


def is_additive(scale: Scale) -> bool:
    return not is_ratio(scale) and scale != "percent"


def estimate_table(
    estimate: Estimate, index: pd.Index, level: float = 0.95, scale: Scale = "link"
) -> pd.DataFrame:
    """`estimate`, `se`, `lower` and `upper`. Off the link's scale, `se` is by the delta method."""
    check_between("level", level, 0, 1)
    return rescaled(pd.DataFrame(estimate.interval(level)._asdict(), index=index), scale)


def rescaled(table: pd.DataFrame, scale: Scale) -> pd.DataFrame:
    """A table of those four columns, changed in place from the link's scale."""
    if is_additive(scale):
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
    return remark(table, rows, note)


def remark(table: pd.DataFrame, rows: np.ndarray, note: str) -> pd.DataFrame:
    """Put a note beside `rows`, in place."""
    if rows.any():
        table["note"] = np.where(rows, note, table.get("note", ""))
    return table


def unscaled(table: pd.DataFrame, scale: Scale) -> pd.DataFrame:
    """The inverse of `rescaled`, as a new table of those four columns."""
    table, ends = table[COLUMNS].copy(), ["estimate", "lower", "upper"]
    if scale == "percent":
        table /= 100
        table[ends] += 1
    if not is_additive(scale):
        table["se"] /= table["estimate"]
        table[ends] = np.log(table[ends])
    return table
