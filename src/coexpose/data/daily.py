"""The checked arrays of one site's daily series."""

import numpy as np

from coexpose.arrays import Array
from coexpose.data.lags import Lags
from coexpose.data.variable import Variable
from coexpose.storage.records import record

WEEKDAYS = ("Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday")


@record("Confounder")
class Confounder:
    """A covariate: a category if its variable has levels, else a slope unless a size is set."""

    variable: Variable
    lags: Lags
    df: int | None = None  # of a natural spline
    k: int | None = None  # of a penalised spline

    @property
    def name(self) -> str:
        """One column may enter twice, at different lags."""
        name = self.variable.name
        return name if self.lags.last == 0 else f"{name} (lag {self.lags.span})"


@record("Daily")
class Daily:
    """n distinct days in order, not always consecutive. A blank cell is NaN."""

    site: str  # empty without sites
    day: Array  # (n,) whole days since 1970-01-01
    outcome: Variable
    exposures: tuple[Variable, ...]
    covariates: tuple[Confounder, ...] = ()
    offset: Variable | None = None

    @property
    def dates(self) -> Array:
        return self.day.astype("datetime64[D]")

    @property
    def weekday(self) -> Array:
        """(n,) positions in `WEEKDAYS`."""
        return (self.day + 4) % 7

    def exposure(self, name: str) -> Array:
        return next(exposure.values for exposure in self.exposures if exposure.name == name)

    def windows(self, values: Array, lags: Array) -> Array:
        """(n, lags) values so many calendar days earlier, and NaN where that day is absent."""
        day, margin = self.day - self.day[0], int(np.abs(lags).max())
        calendar = np.full(day[-1] + 1 + 2 * margin, np.nan)
        calendar[day + margin] = values
        return np.asarray(calendar[day[:, None] + margin - lags])
