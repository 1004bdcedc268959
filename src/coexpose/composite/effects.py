"""The few contrasts on which subgroups, outcomes and methods are compared."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from coexpose.arrays import Array
from coexpose.composite.stack import stack
from coexpose.errors import InputError
from coexpose.imputation.rules import PooledNormal
from coexpose.numerics.estimates import Estimate, Normal
from coexpose.results import contrasts
from coexpose.results.contrasts import Contrasts
from coexpose.results.mixture import TIED, MixtureFit
from coexpose.results.tables import Scale, add_note

TOGETHER = "(all exposures)"
CAPTION = (
    "From the 25th to the 75th percentile: of all exposures together, and of each with the others "
    "at their medians."
)


@dataclass(frozen=True)
class Effects:
    """Interquartile contrasts: the whole mixture's, where the fit has one, then each exposure's."""

    asked: Contrasts

    @classmethod
    def of(cls, fit: MixtureFit) -> Self:
        cohort = fit.cohort
        low, middle, high = cohort.quantiles(contrasts.QUARTILES)
        names, moved = list(cohort.names), np.eye(len(cohort.names), dtype=bool)
        if has_overall(fit):
            names, moved = [TOGETHER, *names], np.vstack([moved.any(axis=0), moved])
        profiles = np.stack([np.where(moved, end, middle) for end in (high, low)])
        return cls(Contrasts(pd.Index(names, name="exposure"), profiles))

    @property
    def shifts(self) -> Array:
        """(k, p) what a linear model multiplies its slopes by."""
        return self.asked.profiles[0] - self.asked.profiles[1]

    def estimate(self, fit: MixtureFit, part: int, scale: Scale = "link") -> Estimate:
        return fit.effect(self.asked, part, scale)

    def table(
        self, fit: MixtureFit, estimate: Estimate, level: float, scale: Scale
    ) -> pd.DataFrame:
        table = fit.effect_table(estimate, self.asked.index, level, scale)
        table["p_value"] = as_normal(estimate).p_values()
        table = fit.annotated(table, self.asked)
        table["p_value"] = table["p_value"].where(table["estimate"].notna())
        return add_note(table, self.asked.empty, TIED)


def has_overall(fit: MixtureFit) -> bool:
    """A model of one exposure at a time has no effect of them all."""
    try:
        fit.overall()
    except InputError:
        return False
    return True


def as_normal(estimate: Estimate) -> Normal:
    """With the same mean and covariance. Its `df` may be one for each entry."""
    if isinstance(estimate, Normal):
        return estimate.as_normal() if isinstance(estimate, PooledNormal) else estimate
    values = estimate.values
    return Normal(estimate.mean, (values - values.mean(axis=0)) / np.sqrt(len(values) - 1))


def effects(fit: Any, level: float = 0.95, scale: Scale = "link") -> pd.DataFrame:
    """By exposure, with a Wald `p_value`; for several fits in one, those of each."""
    if hasattr(type(fit), "key"):
        return stack({k: effects(own, level, scale) for k, own in fit.fits.items()}, fit.key)
    asked = Effects.of(fit)
    return fit.by_part(
        lambda part: asked.table(fit, asked.estimate(fit, part, scale), level, scale)
    )
