"""The result of `cx.compare`."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
from scipy import special

from coexpose.arrays import Array
from coexpose.composite import verdicts
from coexpose.composite.cross_validation import Scores
from coexpose.composite.discoveries import adjusted_effects, adjusted_importance
from coexpose.composite.effects import CAPTION, effects
from coexpose.composite.outcomes import OutcomesFit
from coexpose.composite.stack import Stack, stack
from coexpose.composite.subgroups import SubgroupFit
from coexpose.data.cohort import Cohort
from coexpose.data.describe import Description
from coexpose.errors import InputError
from coexpose.results.fit import Exhibit, Fit
from coexpose.results.tables import COLUMNS, Scale, remark, rescaled, unscaled
from coexpose.storage.records import record
from coexpose.wording import listed

if TYPE_CHECKING:
    from coexpose.composite.plots import ComparisonPlots

STACKED, BASELINE = "stacked", "covariates only"
_STACKED_NOTE = "see the methods' notes; a method with a blank is left out"


@record("Comparison")
class Comparison(Stack):
    """Tables are by `method`, and `fit[method]` is that method's own fit."""

    key: ClassVar[str] = "method"
    failures: Mapping[str, str]  # why a method did not finish
    unsuited: Mapping[str, str]  # why one does not suit the study
    common: tuple[str, ...]  # the methods whose effects are on the outcome's usual scale
    validation: Scores | None
    seed: int

    @property
    def method(self) -> str:
        return "compare"

    @property
    def title(self) -> str:
        return "Comparison of methods"

    @property
    def subject(self) -> str:
        return f"Exposure mixture and {self.cohort.outcome.name}"

    @property
    def typical(self) -> Any:
        """A fit whose scale and labels are the comparison's."""
        return self.fits[self.common[0]] if self.common else self.first

    @property
    def cohort(self) -> Cohort:
        return self.typical.cohort

    @property
    def ratio_name(self) -> str | None:
        return self.typical.ratio_name

    @property
    def n(self) -> int:
        return self.first.n

    @property
    def plot(self) -> "ComparisonPlots":
        from coexpose.composite.plots import ComparisonPlots

        return ComparisonPlots(self)

    def describe(self) -> Description:
        return self.first.describe()

    def data_lines(self) -> list[str]:
        return [*self.first.data_lines(), *self.findings(), *self._failed()]

    def importance(self) -> pd.DataFrame:
        """By (method, exposure): `selected`, and `importance`, in the method's own sense."""
        return self.stacked("importance")()[["importance", "selected"]]

    def overall(
        self, group: str | None = None, *, level: float = 0.95, scale: Scale = "link"
    ) -> pd.DataFrame:
        """Each method's overall effect, then the "stacked" one."""
        return self._blended(lambda fit: fit.overall(group, level=level, scale=scale), level, scale)

    def single(self, *, level: float = 0.95, scale: Scale = "link") -> pd.DataFrame:
        """Each method's single-exposure effects, then the "stacked" ones."""
        return self._blended(lambda fit: fit.single(level=level, scale=scale), level, scale)

    def effects(self, *, level: float = 0.95, scale: Scale = "link") -> pd.DataFrame:
        """By (method, exposure): interquartile effects, of the mixture and of each exposure."""
        return self._blended(lambda fit: effects(fit, level, scale), level, scale)

    def modification(self, *, level: float = 0.95, scale: Scale = "link") -> pd.DataFrame:
        """Each method's differences between the modifier's levels, then the "stacked" ones."""
        if not isinstance(self.first, SubgroupFit):
            raise InputError("The study has no modifier. Give it one with cx.Study(modifier=...).")
        return self._blended(lambda fit: fit.modification(level=level, scale=scale), level, scale)

    def scores(self) -> pd.DataFrame:
        """By method: held-out `deviance` for each person, and the `weight` in the stack.

        `explained` is the share saved of the covariates-only deviance. `behind` is the excess over
        the best method's, with its `se`.
        """
        found = self.validation
        if found is None:
            raise InputError("Nothing was cross-validated. See the notes, or give folds=5.")
        return pd.DataFrame(
            {
                "deviance": found.deviance,
                "explained": 1 - found.deviance / found.deviance[-1],
                "behind": found.deviance - found.deviance[:-2].min(),
                "se": found.behind_se,
                "weight": np.r_[found.weights, np.nan, np.nan],
            },
            pd.Index([*found.methods, STACKED, BASELINE], name="method"),
        )

    def disagreements(self) -> list[str]:
        """Sentences on where the methods differ. Empty if they do not."""
        table = self.effects().drop(STACKED, level=0, errors="ignore") if self.common else None
        named = None if table is None else self._named(table)
        return verdicts.disagreements(self._named(self.importance()), named)

    def _named(self, table: pd.DataFrame) -> pd.DataFrame:
        """With the modifier's own name for `level`."""
        modifier = getattr(self.first, "modifier", None)
        return table.rename_axis([modifier if n == "level" else n for n in table.index.names])

    def _blended(
        self, table: Callable[[Any], pd.DataFrame], level: float, scale: Scale
    ) -> pd.DataFrame:
        if not self.common:
            raise InputError("No method here has effects on the outcome's usual scale.")
        tables = {name: table(self.fits[name]) for name in self.common}
        if self.validation is not None:
            weights = dict(zip(self.validation.methods, self.validation.weights, strict=True))
            weights = {name: weight for name, weight in weights.items() if weight > 0}
            used = [(weight, unscaled(tables[name], scale)) for name, weight in weights.items()]
            tables[STACKED] = rescaled(_mixture(used, level), scale)
            noted = [tables[name]["note"] != "" for name in weights if "note" in tables[name]]
            remark(tables[STACKED], np.any(noted, axis=0), _STACKED_NOTE)
        return stack(tables, "method")

    def _failed(self) -> list[str]:
        return [f"{name} did not finish: {why}" for name, why in self.failures.items()]

    def alerts(self) -> list[str]:
        return [*super().alerts(), *self._failed()]

    @cached_property
    def _findings(self) -> list[str]:
        found = [*verdicts.agreements(self._named(self.importance())), *self.disagreements()]
        if len(self.fits) > 1 and not self.disagreements():
            found.append("The methods do not disagree on any exposure or on the overall effect.")
        if self.validation is not None:
            found.append(verdicts.prediction(self.scores().drop(STACKED), BASELINE))
        return found

    def findings(self) -> list[str]:
        return list(self._findings)

    def members(self) -> list[tuple[str, Fit]]:
        return [("", fit) for fit in self.fits.values()]

    def exhibits(self) -> list[Exhibit]:
        picked = (
            "A filled mark is a selected exposure, and its size is the method's own importance, "
            "which does not compare between methods."
        )
        picked += " Profile regression marks what shapes its clusters." * ("profiles" in self.fits)
        overall = "All exposures at the same quantile, against all at their medians."
        if {"qgcomp", "wqs"} & set(self.common):
            overall += " qgcomp and wqs compare whole quantile groups, so they move in steps."
        scores = (
            "Deviance in held-out rows: less is better. A method that is behind by under two "
            "standard errors predicts as well as the best. The weights are those of the stack."
        )
        shown = [Exhibit("importance", "Which exposures each method picks", picked)]
        if self.common:
            shown.append(Exhibit("overall", "Overall effect, by method", overall))
            shown.append(Exhibit("effects", "Interquartile effects, by method", CAPTION))
        if self.common and isinstance(self.first, SubgroupFit):
            differences = f"Those effects, minus each where {self.first.modifier} is "
            differences += f"{next(iter(self.first.fits))}."
            tests = "Tests that an effect is the same in every level."
            shown.append(Exhibit("modification", "Differences between levels", differences))
            shown.append(Exhibit("modification_test", "Tests of modification", tests, figure=False))
        if self.validation is not None:
            shown.append(Exhibit("scores", "Cross-validated prediction", scores, in_summary=True))
        return shown

    def methods_paragraph(self) -> str:
        text = f"We fitted {listed(self.fits, 12)} to the same {self.n:,} rows."
        if self.validation is None:
            return text
        unit = self.cohort.psu or self.cohort.subject
        return (
            f"{text} Their predictions were scored in {self.validation.folds} held-out folds "
            f"(seed {self.seed}){f', each {unit.name} kept whole' if unit else ''}, with short "
            "chains and any non-detects or blanks filled without the outcome. Stacking weights "
            "minimised the held-out deviance of a weighted mean of the linear predictors. Stacked "
            "effects are weighted means, whose intervals add the spread between the methods."
        )


def _mixture(tables: list[tuple[float, pd.DataFrame]], level: float) -> pd.DataFrame:
    """The methods saw the same rows, so averaging them is given no credit for precision."""
    values = np.array([table[COLUMNS].to_numpy(float).T for _, table in tables])
    estimate, se, lower, upper = values.swapaxes(0, 1)
    weights = np.array([[weight] for weight, _ in tables]) * ~np.isnan(estimate)
    z = special.ndtri((1 + level) / 2)

    def average(values: Array) -> Array:
        """Over the methods that have each row."""
        with np.errstate(invalid="ignore"):
            return np.asarray(np.nansum(weights * values, axis=0) / weights.sum(axis=0))

    mean = average(estimate)
    between = average((estimate - mean) ** 2)
    below, above = (
        np.sqrt(average((end - estimate) ** 2) + z**2 * between) for end in (lower, upper)
    )
    columns = [mean, np.sqrt(average(se**2) + between), mean - below, mean + above]
    return pd.DataFrame(dict(zip(COLUMNS, columns, strict=True)), tables[0][1].index)


@record("OutcomeComparisons")
class OutcomeComparisons(OutcomesFit):
    """A comparison for each outcome. False discoveries are controlled method by method."""

    @cached_property
    def _by_method(self) -> dict[str, dict[str, Any]]:
        found: dict[str, dict[str, Any]] = {}
        for outcome, comparison in self.fits.items():
            for method, fit in comparison.fits.items():
                found.setdefault(method, {})[outcome] = fit
        return found

    def discoveries(self, *, level: float = 0.95, scale: Scale = "link") -> pd.DataFrame:
        tables = {k: adjusted_effects(fits, level, scale) for k, fits in self._by_method.items()}
        return stack(tables, "method")

    @cached_property
    def _importance(self) -> pd.DataFrame:
        tables = {method: adjusted_importance(fits) for method, fits in self._by_method.items()}
        return stack(tables, "method")[["importance", "selected", "q_value"]]

    def findings(self) -> list[str]:
        lines = []
        for method, fits in self._by_method.items():
            lines.append(f"{method}: {' '.join(OutcomesFit(fits=fits, failures={}).findings())}")
        return lines
