"""The results of `cx.plsi`."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd

from coexpose.arrays import Array
from coexpose.data.quantiles import published_quantiles
from coexpose.errors import check_whole
from coexpose.methods.plsi.index import Index, Parameters
from coexpose.numerics.estimates import Normal
from coexpose.numerics.multiplicity import FALSE_DISCOVERY_RATE, q_values
from coexpose.regression.models import family_of, uncertainty_words
from coexpose.regression.outcomes import NAMES, OutcomeFit
from coexpose.results.contrasts import curve_range
from coexpose.results.fit import Exhibit
from coexpose.results.tables import Scale, add_note, estimate_table
from coexpose.storage.records import record

if TYPE_CHECKING:
    from coexpose.methods.plsi.plots import PlsiPlots

UNIDENTIFIED = "not identified: the link may be flat"


@record("plsi.Fit")
class PlsiFit(OutcomeFit):
    """A smooth link of a weighted sum of the exposures, plus covariates.

    Each quantile has its own index. The categories of a multinomial outcome share one.
    """

    indices: tuple[Index, ...]
    mixed: bool
    random_slope: bool
    ar1: bool
    robust: bool  # errors that are not bootstrapped are sandwich errors
    settled: bool
    seed: int
    errors: str = ""  # how those errors were found, if not by the design's usual rule
    unequal_variances: bool = False  # they, and the tests of the link, allow for them

    @property
    def method(self) -> str:
        return "plsi"

    @property
    def title(self) -> str:
        if self.mixed:
            return "Partial-linear single-index mixed model"
        name = "Quantile regression" if self.quantiles else NAMES[self.cohort.family]
        name = name if name.startswith(("Poisson", "Cox")) else name.lower()
        return f"Partial-linear single-index {name.removeprefix('linear ')}"

    @property
    def converged(self) -> bool:
        return bool(self.settled)

    @property
    def identified(self) -> bool:
        """False if a link may be flat, so that its index's weights mean nothing."""
        return all(index.identified for index in self.indices)

    @property
    def plot(self) -> "PlsiPlots":
        from coexpose.methods.plsi.plots import PlsiPlots

        return PlsiPlots(self)

    @property
    def bounded_tables(self) -> dict[str, tuple[float, float]]:
        return {"weights": (-1, 1), "counterpart": (-1, 1)}

    def aligned(self, first: Self) -> Self:
        return replace(self, indices=tuple(map(Index.aligned, self.indices, first.indices)))

    def response(self, z: Array, x: Array | None = None, part: int = 0) -> Normal:
        index, k = self._locate(part)

        def predictor(at: Parameters) -> Array:
            values = index.basis.curve(z @ at.direction, at.link[k]) + at.intercept[k]
            return values if x is None else values + x @ at.covariates[k]

        return index.of(predictor)

    def weights(self, *, level: float = 0.95) -> pd.DataFrame:
        """The index's weights, whose squares add to one, with `p_value` and `rank` by size.

        `contribution` is the squared weight. `share` is the exposure's part in the variance of the
        index, which allows for correlation and can be negative. Each adds to one.
        """
        return self._by_index(lambda part: self._weights(part, level))

    def counterpart(self, *, level: float = 0.95) -> pd.DataFrame:
        """The parametric model's slopes scaled to unit length, with `rank` and the raw `slope`."""

        def one(part: int) -> pd.DataFrame:
            index, k = self._locate(part)
            slopes = index.counterparts[k]
            length = np.linalg.norm(slopes.mean)
            unit = slopes.mean / length
            root = (slopes.root - np.outer(slopes.root @ unit, unit)) / length
            table = self._on_sphere(Normal(unit, root, slopes.df), level, index.identified)
            return table.assign(rank=_ranks(unit), slope=slopes.mean)

        return self.by_part(one)

    def link(self, *, points: int = 41, level: float = 0.95, scale: Scale = "link") -> pd.DataFrame:
        """The link by `index`, against an index of zero: every exposure at its mean."""
        check_whole("points", points, 3)
        counts = family_of(self.cohort).weights

        def one(part: int) -> pd.DataFrame:
            index, k = self._locate(part)
            observed = self.cohort.z @ index.unpack(index.estimate).weights
            ends = curve_range(self.cohort)
            low, high = published_quantiles(observed, self.cohort.people, ends, counts)
            grid = np.linspace(low, high, points) if low < high else np.linspace(-1, 1, points)
            if low < 0 < high:
                grid[1 + np.abs(grid[1:-1]).argmin()] = 0.0  # where the band closes
            places = np.r_[0, grid]

            def against_zero(at: Parameters) -> Array:
                values = index.basis.curve(places * (at.weights @ at.direction), at.link[k])
                return np.asarray(values[1:] - values[0])

            return self.table(index.of(against_zero), pd.Index(grid, name="index"), level, scale)

        return self.by_part(one)

    def linearity(self) -> pd.DataFrame:
        """`p_value` of the hypotheses that the link is `flat`, and that it is `linear`."""

        def one(part: int) -> pd.DataFrame:
            names = pd.Index(["flat", "linear"], name="link")
            values = [self.indices[part].statistics[f"p-value, link is {name}"] for name in names]
            return pd.DataFrame({"p_value": values}, index=names)

        return self._by_index(one)

    def statistics(self) -> pd.DataFrame:
        """The tests of the link, its degrees of freedom, the outcome's spread and the refits."""

        def one(part: int) -> pd.DataFrame:
            values = pd.Series(self.indices[part].statistics, dtype=float)
            return values.rename_axis("statistic").to_frame("value")

        return self._by_index(one)

    def coefficients(self, *, level: float = 0.95, scale: Scale = "link") -> pd.DataFrame:
        """The index's weights, then the covariates, with `p_value`.

        A weight is not an effect and has no ratio, so on other scales its row is blank.
        """

        def one(part: int) -> pd.DataFrame:
            index, k = self._locate(part)
            estimate = index.of(lambda at: at.covariates[k])
            table = self.term_table(estimate, self.cohort.terms, level, scale)
            table["p_value"] = estimate.p_values()
            weights = self._weights(part, level).drop(columns=["rank", "contribution", "share"])
            add_note(weights, np.full(len(weights), scale != "link"), "a weight has no ratio")
            both = pd.concat([weights.rename_axis("term"), table])
            return both.fillna({"note": ""})

        return self.by_part(one)

    def importance(self) -> pd.DataFrame:
        """`importance` is the squared `weight`, or zero if the index is not identified.

        `selected` holds the false discovery rate among an index's weights at 5%.
        """

        def one(part: int) -> pd.DataFrame:
            weights = self._weights(part, 0.95)
            return pd.DataFrame(
                {
                    "importance": weights["contribution"].fillna(0.0),
                    "selected": q_values(weights["p_value"].to_numpy()) <= FALSE_DISCOVERY_RATE,
                    "weight": weights["estimate"],
                    "p_value": weights["p_value"],
                }
            )

        return self.by_part(one)

    def methods_paragraph(self) -> str:
        cohort = self.cohort
        adjusted = ", ".join(covariate.name for covariate in cohort.covariates)
        sentences = [
            f"We related {cohort.outcome.name} to the standardised exposures "
            f"({', '.join(cohort.names)}) in {self.n:,} rows with a p{self.title[1:]} (Wang et al. "
            f"2020){f', adjusted for {adjusted}' if adjusted else ''}.",
            "The link was a penalised natural cubic spline with ten knots, its smoothness chosen "
            "by REML. The weights had unit length, and the sign that makes the link rise on "
            "average or, where it has no trend, the largest weight positive.",
        ]
        if self.quantiles:
            listed = ", ".join(map("{:g}".format, self.quantiles))
            sentences.append(f"A smoothed pinball loss was minimised at each quantile ({listed}).")
        if self.mixed:
            sentences.append(
                "Each subject had a random intercept"
                f"{' and a random slope over visits' * self.random_slope}"
                f"{', and AR(1) errors' * self.ar1}."
            )
        if cohort.family == "multinomial":
            sentences.append("The categories shared one index, and each had its own link.")
        if cohort.family == "survival":
            sentences.append("Tied times were handled by Efron's method.")
        if self.unequal_variances:
            sentences.append("The tests of the link allowed for unequal variances.")
        sentences += map(self._errors_sentence, self.indices)
        return " ".join(dict.fromkeys(sentences))

    def _errors_sentence(self, index: Index) -> str:
        cohort = self.cohort
        if not index.identified:
            held = "Where a flat link could not be ruled out, the link was held to a straight line."
            return f"{held} {self.errors}".strip()
        if not index.bootstrapped:
            if self.errors:
                return self.errors
            if self.mixed and cohort.weights is None:
                return "Standard errors were model-based."
            return uncertainty_words(cohort, robust=self.robust)
        units = "rows" if cohort.subject is None else "subjects"
        if cohort.weights is not None:
            units = f"the survey's sampling units, weighted by {cohort.weights.name}"
        total = len(index.others) + int(index.statistics["failed refits"])
        return (
            f"Standard errors came from {total:,} bootstrap resamples of {units} (seed "
            f"{self.seed}), in each of which the weights, link and smoothness were estimated again."
        )

    def exhibits(self) -> list[Exhibit]:
        weights = (
            "Weights on the standardised exposures, whose squares (the contribution) add to one. "
            "The share is of the index's variance, and allows for correlation. Signs are to be "
            "read with the link."
        )
        link = "The response along the index, against an index of zero (all exposures at the mean)."
        statistics = (
            "A small p-value for a linear link means that the parametric model is too simple. "
            "Unless a flat link is ruled out, the index cannot be identified."
        )
        counterpart = "The slopes of the model with a straight link, scaled to unit length."
        coefficients = "The weights, then covariates per unit or against their reference level."
        return [
            Exhibit("weights", "Index weights", weights, in_summary=True),
            Exhibit("link", "Link function", link),
            Exhibit(
                "statistics", "Tests and statistics", statistics, figure=False, in_summary=True
            ),
            self.importance_exhibit(),
            *self.effect_exhibits(),
            *(self.interaction_exhibits() if self.identified else []),
            Exhibit("counterpart", "Parametric counterpart", counterpart, figure=False),
            replace(self.coefficients_exhibit(), caption=coefficients),
        ]

    def importance_exhibit(self) -> Exhibit:
        caption = (
            "Each exposure's squared weight. Selection holds the false discovery rate at "
            f"{FALSE_DISCOVERY_RATE:.0%}."
        )
        return replace(super().importance_exhibit(), caption=caption, in_summary=False)

    def _locate(self, part: int) -> tuple[Index, int]:
        """A part's index, and which of its predictors the part is."""
        return (self.indices[part], 0) if self.quantiles else (self.indices[0], part)

    def _by_index(self, table: Callable[[int], pd.DataFrame]) -> pd.DataFrame:
        return self.by_part(table) if self.quantiles else table(0)

    @cached_property
    def _weight_estimates(self) -> dict[Index, Normal]:
        return {index: index.of(lambda at: at.weights) for index in self.indices}

    def _weights(self, part: int, level: float) -> pd.DataFrame:
        index, _ = self._locate(part)
        estimate = self._weight_estimates[index]
        weights = estimate.mean
        shares = weights * (index.covariance @ weights)
        table = self._on_sphere(estimate, level, index.identified).assign(
            p_value=estimate.p_values(),
            rank=_ranks(weights),
            contribution=weights**2,
            share=shares / shares.sum(),
        )
        if not index.identified:
            table[["p_value", "contribution", "share"]] = np.nan
            table["note"] = UNIDENTIFIED
        elif len(weights) == 1:
            table["p_value"] = index.statistics["p-value, link is flat"]
        return table

    def _on_sphere(self, estimate: Normal, level: float, identified: bool) -> pd.DataFrame:
        table = estimate_table(estimate, pd.Index(self.cohort.names, name="exposure"), level)
        if not identified:
            return table.assign(se=np.nan, lower=-1.0, upper=1.0)
        return table.assign(lower=table["lower"].clip(-1, 1), upper=table["upper"].clip(-1, 1))


def _ranks(weights: Array) -> Array:
    return np.argsort(np.argsort(-np.abs(weights), kind="stable")) + 1
