"""The tables that a fit has only if its study has imputed values, a modifier or several outcomes.

`cx.linear(study)` and the other cohort methods then return a fit made of the method's own fits,
with all their tables and these too. No annotation can tell which study a call is given, so every
cohort fit declares them, and one that lacks them says what its study would need.
"""

from collections.abc import Mapping
from typing import Any, Self

import pandas as pd

from coexpose.errors import InputError, needs_modifier, needs_outcomes
from coexpose.scales import Scale


class StudyTables:
    """`ImputedFit`, `SubgroupFit` and `OutcomesFit` have the real ones."""

    # Annotations alone, since a property here would block the fields of the fits that have them.
    copies: tuple[Any, ...]  # only with imputed values: each completed copy's own fit
    failures: Mapping[str, str]  # only with several outcomes: why one was not fitted

    def imputation(self) -> pd.DataFrame:
        """With imputed values: the share of each estimate's variance that is due to them."""
        raise InputError(
            "imputation() needs a study with `limits` or missing='impute', and values to impute. "
            "If only some levels of a modifier have any, use fit[level].imputation()."
        )

    def effects(self, *, level: float = 0.95, scale: Scale = "link") -> pd.DataFrame:
        """With a modifier: the interquartile effects in each of its levels."""
        raise needs_modifier("effects")

    def modification(self, *, level: float = 0.95, scale: Scale = "link") -> pd.DataFrame:
        """With a modifier: each of `effects` minus that in the first level."""
        raise needs_modifier("modification")

    def modification_test(self) -> pd.DataFrame:
        """With a modifier: tests that each effect is the same in every level."""
        raise needs_modifier("modification_test")

    def discoveries(self, *, level: float = 0.95, scale: Scale = "link") -> pd.DataFrame:
        """With several outcomes: the interquartile effects, with q-values across the outcomes."""
        raise needs_outcomes("discoveries")

    def __getitem__(self, name: str) -> Self:
        """With a modifier or several outcomes: the fit of one level, or of one outcome."""
        raise InputError(
            f"fit[{name!r}] picks a level of the modifier or one of several outcomes, and this fit "
            "has neither. A table is a method, such as fit.overall()."
        )
