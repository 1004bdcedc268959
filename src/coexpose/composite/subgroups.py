"""A method fitted within each level of the modifier."""

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd

from coexpose.arrays import Array
from coexpose.composite.differences import Differences, overall_test, shared_slopes
from coexpose.composite.effects import CAPTION, TOGETHER, InterquartileContrasts, effects
from coexpose.composite.stack import Stack, stacked
from coexpose.numerics.estimates import Estimate, Normal
from coexpose.numerics.multiplicity import FALSE_DISCOVERY_RATE, q_values
from coexpose.results.fit import Exhibit
from coexpose.results.labelled import Labelled, value_rows
from coexpose.results.mixture import MixtureFit
from coexpose.results.standardisation import Link
from coexpose.results.tables import table
from coexpose.sampling.parallel import one_blas_thread
from coexpose.scales import Scale
from coexpose.storage.records import record
from coexpose.summary import format_number
from coexpose.wording import listed

if TYPE_CHECKING:
    from coexpose.composite.subgroup_plots import SubgroupPlots

ANY = "(any difference)"


@record("SubgroupFit")
class SubgroupFit(Stack, MixtureFit):
    """It has every table and plot of the method, by `level`. `fit[level]` is one level's own fit.

    Effects in every level are between the same exposures: the quantiles of all the rows.
    """

    key: ClassVar[str] = "level"

    @table
    def importance(self) -> Labelled:
        """The method's own table, by level."""
        return self.of_members("importance")

    @table
    def coefficients(self, *, level: float = 0.95, scale: Scale = "link") -> Labelled:
        """The method's own table, by level."""
        return self.of_members("coefficients", level=level, scale=scale)

    @property
    def modifier(self) -> str:
        assert self.cohort.modifier is not None
        return self.cohort.modifier.name

    @property
    def method(self) -> str:
        return self.first.method

    @property
    def title(self) -> str:
        return f"{self.first.title}, by {self.modifier}"

    @property
    def ratio_name(self) -> str | None:
        return self.first.ratio_name

    @property
    def outcome_link(self) -> Link | None:
        return self.first.outcome_link

    @property
    def effect_label(self) -> str:
        return self.first.effect_label

    @property
    def plot(self) -> "SubgroupPlots":
        from coexpose.composite.subgroup_plots import SubgroupPlots

        return SubgroupPlots(self)

    @property
    def parts(self) -> pd.Index:
        levels, own = pd.Index(list(self.fits), name="level"), self.first.parts
        return levels if own is None else pd.MultiIndex.from_product([own, levels])

    def response(self, z: Array, x: Array | None = None, part: int = 0) -> Estimate:
        own, level = divmod(part, len(self.fits))
        fit = list(self.fits.values())[level]
        if x is not None:
            columns = dict(zip(self.cohort.terms, x.T, strict=True))
            x = np.array([columns.get(t, np.zeros(len(z))) for t in fit.cohort.terms])
            x = x.reshape(-1, len(z)).T
        return fit.response(z, x, own)

    @table
    def effects(self, *, level: float = 0.95, scale: Scale = "link") -> Labelled:
        """By (level, exposure): the effects that `modification` compares, with `p_value`."""
        return effects(self, level, scale)

    @table
    def modification(self, *, level: float = 0.95, scale: Scale = "link") -> Labelled:
        """By (level, exposure): each of `effects` minus that in the first level, with `p_value`."""

        def one(k: int) -> Labelled:
            return self.first.by_part(
                lambda part: self._asked.rows(
                    self.first, self._differences(part, scale).against_first(k), level, scale
                )
            )

        return stacked({name: one(k) for k, name in enumerate(self.fits) if k}, "level")

    @table
    def modification_test(self) -> Labelled:
        """By exposure: the `p_value` that its effect is the same in every level.

        The first row, "(any difference)", is the one overall test. `q_value` holds the false
        discovery rate among the single exposures.
        """
        index = self._asked.asked.index
        single = index != TOGETHER

        def one(part: int) -> Labelled:
            p, q = self._differences(part).p_values(), np.full(len(index), np.nan)
            q[single] = q_values(p[single])
            overall = overall_test(None if single[0] else p[0], p[single])
            return value_rows(
                index.insert(0, ANY), p_value=np.r_[overall, p], q_value=np.r_[np.nan, q]
            )

        return self.first.by_part(one)

    @cached_property
    def _asked(self) -> InterquartileContrasts:
        return InterquartileContrasts.of(self.first)

    @cached_property
    def _shared(self) -> Normal | None:
        with one_blas_thread():
            return shared_slopes(self.cohort, [fit.cohort for fit in self.fits.values()])

    def _differences(self, part: int, scale: Scale = "link") -> Differences:
        levels = [self._asked.estimate(fit, part, scale) for fit in self.fits.values()]
        return Differences.of(levels, self._shared, self._asked.shifts, part)

    def findings(self) -> list[str]:
        if self.first.parts is not None or not self.converged:
            return []
        tests, picked = self.modification_test(), self.importance()["selected"]
        differing = listed(tests.index[tests["q_value"] <= FALSE_DISCOVERY_RATE], 12)
        return [
            *(
                f"Selected where {self.modifier} is {name}: "
                f"{', '.join(picked[name].index[picked[name]]) or 'no exposure'}."
                for name in self.fits
            ),
            f"The test of any difference by {self.modifier} has p = "
            f"{format_number(tests['p_value'][ANY])}"
            f"{f', and the effect differs for {differing}' * bool(differing)}.",
        ]

    def exhibits(self) -> list[Exhibit]:
        name, reference = self.modifier, next(iter(self.fits))
        tests = (
            f"Tests that an effect is the same in every level. '{ANY}' is the one overall test, "
            "which combines the others; q allows for testing each exposure."
        )
        others = [{exhibit.name for exhibit in fit.exhibits()} for fit in self.fits.values()]
        shared: Any = set.intersection(*others)
        return [
            Exhibit("effects", f"Effects by {name}", CAPTION, in_summary=True, scaled=True),
            Exhibit(
                "modification",
                f"Differences from {name} = {reference}",
                f"Each of those effects, minus the same effect where {name} is {reference}.",
                scaled=True,
                in_summary=True,
            ),
            Exhibit(
                "modification_test", "Tests of modification", tests, figure=False, in_summary=True
            ),
            *(
                replace(exhibit, in_summary=exhibit.name == "importance")
                for exhibit in self.first.exhibits()
                if exhibit.name in shared
            ),
        ]

    def data_lines(self) -> list[str]:
        sizes = listed((f"{name} ({fit.n:,} rows)" for name, fit in self.fits.items()), 12)
        return [*super().data_lines(), f"Fitted within each level of {self.modifier}: {sizes}."]

    def methods_paragraph(self) -> str:
        shared = self.cohort.weights is not None or self.cohort.subject is not None
        return (
            f"We fitted the model separately within each level of {self.modifier} "
            f"({', '.join(self.fits)}), with effects between the quantiles of all {self.n:,} rows. "
            "Interquartile effects of the mixture and of each exposure were compared by Wald tests"
            f"{', allowing for the sampling units or subjects that levels share' * shared}, and "
            "the tests combined into one by Simes's method, with half the weight on the mixture. "
            f"For {next(iter(self.fits))}: {self.first.methods_paragraph()}"
        )
