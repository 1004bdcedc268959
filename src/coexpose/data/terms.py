"""How a column enters the analysis. Terms are plain data, never text to be evaluated."""

import math
from dataclasses import dataclass
from typing import Literal

from coexpose.errors import InputError, check_choice, check_whole

Level = str | float | bool

# What a non-detect's cell is multiplied by to give its limit.
LIMIT_PER_CELL = {"limit": 1.0, "limit/2": 2.0, "limit/sqrt2": math.sqrt(2)}


@dataclass(frozen=True)
class Binary:
    """A column with two values, of which `event` is the one that counts as yes."""

    column: str
    event: Level


@dataclass(frozen=True)
class Survival:
    """Follow-up from `entry` (or zero) to `time`, where `event` is 1 or else it is censored."""

    time: str
    event: str | Binary
    entry: str | None = None


@dataclass(frozen=True)
class Category:
    """A column of levels, compared with `reference` (left out: the first in sorted order)."""

    name: str
    reference: Level | None = None


@dataclass(frozen=True)
class Numeric:
    """A covariate with one slope, however few values it takes."""

    name: str


@dataclass(frozen=True)
class Spline:
    """A natural cubic spline with `df` terms and knots at quantiles, as R's `ns`."""

    name: str
    df: int

    def __post_init__(self) -> None:
        check_whole("df", self.df, 1)


@dataclass(frozen=True)
class Smooth:
    """A penalised spline of at most `k` basis functions, in a `Series`."""

    name: str
    k: int = 10

    def __post_init__(self) -> None:
        check_whole("k", self.k, 3)


@dataclass(frozen=True)
class Flag:
    """A column where 1 marks a non-detect. `holds` is what the measurement's cell then contains."""

    column: str
    holds: Literal["limit", "limit/2", "limit/sqrt2"]

    def __post_init__(self) -> None:
        check_choice("holds", self.holds, LIMIT_PER_CELL)


@dataclass(frozen=True)
class Limits:
    """What `limits` takes for a column that needs more than a lower limit.

    lower: the detection limit: a number, a column of limits, or a `Flag`.
    upper: the top of the assay's range: a number, or a column.
    blank: "below" if the laboratory left its non-detects blank.
    """

    lower: float | str | Flag | None = None
    upper: float | str | None = None
    blank: Literal["missing", "below"] = "missing"

    def __post_init__(self) -> None:
        check_choice("blank", self.blank, ["missing", "below"])
        if self.blank == "below" and (self.lower is None or isinstance(self.lower, Flag)):
            raise InputError(
                "Blank non-detects need their lower limit, as a number or a column: "
                "cx.Limits(0.05, blank='below') (--limits, with --blank-below)."
            )


@dataclass(frozen=True)
class Survey:
    """Columns of sampling weights, strata and primary sampling units.

    `subset` is a 0/1 column, or a `Binary`, that marks a subpopulation. Use it rather than remove
    rows, because the variance depends on the whole design.
    """

    weights: str
    strata: str | None = None
    psu: str | None = None
    subset: str | Binary | None = None


Term = Category | Numeric | Spline | Smooth
Limit = float | str | Flag | Limits
