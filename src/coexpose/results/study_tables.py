"""The tables that a fit has only if its study has imputed values, a modifier or several outcomes.

`cx.linear(study)` and the other cohort methods then return a fit made of the method's own fits,
with all their tables and these too. No annotation can tell which study a call is given, so they are
declared for every cohort fit. That is for type checkers alone: `hasattr` tells what a fit has.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from coexpose.scales import Scale


class StudyTables:
    """`ImputedFit`, `SubgroupFit` and `OutcomesFit` have the real ones."""

    if TYPE_CHECKING:
        copies: tuple[Any, ...]  # with imputed values: each completed copy's own fit
        failures: Mapping[str, str]  # with several outcomes: why one was not fitted

        def imputation(self) -> pd.DataFrame:
            """With imputed values: the share of each estimate's variance that is due to them."""

        def effects(self, *, level: float = 0.95, scale: Scale = "link") -> pd.DataFrame:
            """With a modifier: the interquartile effects in each of its levels."""

        def modification(self, *, level: float = 0.95, scale: Scale = "link") -> pd.DataFrame:
            """With a modifier: each of `effects` minus that in the first level."""

        def modification_test(self) -> pd.DataFrame:
            """With a modifier: tests that each effect is the same in every level."""

        def discoveries(self, *, level: float = 0.95, scale: Scale = "link") -> pd.DataFrame:
            """With several outcomes: the interquartile effects, with q-values across them."""

        def __getitem__(self, name: str) -> Self:
            """With a modifier or several outcomes: the fit of one level, or of one outcome."""
