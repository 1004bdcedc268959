"""The results of `cx.linear`."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from coexpose.arrays import Array
from coexpose.errors import InputError
from coexpose.numerics.estimates import Normal, entries
from coexpose.numerics.multiplicity import FALSE_DISCOVERY_RATE, q_values
from coexpose.regression.outcomes import OutcomeFit
from coexpose.results.fit import Exhibit
from coexpose.results.labelled import Labelled, WaldTests, value_rows
from coexpose.results.tables import table
from coexpose.scales import Scale
from coexpose.storage.records import record


def exposure_terms(names: Sequence[str], products: bool) -> tuple[str, ...]:
    return (*names, *(f"{a}:{b}" for a, b in combinations(names if products else (), 2)))


def exposure_columns(z: Array, products: bool) -> Array:
    if not products:
        return z
    first, second = np.triu_indices(z.shape[1], 1)
    return np.hstack([z, z[:, first] * z[:, second]])


def _with_selection(tests: pd.DataFrame) -> pd.DataFrame:
    q = q_values(tests["p_value"].to_numpy())
    tests.insert(0, "importance", FALSE_DISCOVERY_RATE / (FALSE_DISCOVERY_RATE + q))
    tests.insert(1, "selected", q <= FALSE_DISCOVERY_RATE)
    return tests.assign(q_value=q)


@record("linear.Fit")
class LinearFit(OutcomeFit):
    """A regression with a slope for each exposure, and perhaps for each pair's product."""

    model: str  # such as "Cox regression"
    details: str  # sentences for the methods paragraph
    estimates: tuple[Normal, ...]  # by part: exposures, products, covariates, any intercept
    figures: tuple[dict[str, float], ...]  # by part: what `statistics` shows
    products: bool

    @property
    def method(self) -> str:
        return "linear"

    @property
    def title(self) -> str:
        return self.model + " with interactions" * self.products

    @property
    def _terms(self) -> tuple[str, ...]:
        return (*exposure_terms(self.cohort.names, self.products), *self.cohort.terms)

    def response(self, z: Array, x: Array | None = None, part: int = 0) -> Normal:
        estimate, columns = self.estimates[part], exposure_columns(z, self.products)
        rows = np.ones((len(z), len(estimate.mean)))
        rows[:, : columns.shape[1]] = columns
        rows[:, columns.shape[1] : len(self._terms)] = 0.0 if x is None else x
        return estimate.combine(rows)

    @table
    def coefficients(self, *, level: float = 0.95, scale: Scale = "link") -> Labelled:
        """By term, with `p_value`: exposures per SD, their products, then the covariates."""

        def one(part: int) -> Labelled:
            estimate = entries(self.estimates[part], 0, len(self._terms))
            rows = self.term_rows(estimate, self._terms, level, scale)
            return rows.with_columns(p_value=WaldTests.of(estimate))

        return self.by_part(one)

    @table
    def importance(self) -> Labelled:
        """Each exposure's test, and its `q_value` among the table's tests (Benjamini-Hochberg).

        `selected` holds the false discovery rate at 5%, and `importance`, 0.05 / (0.05 + q), passes
        one half there. With interactions, the test is Simes's, of all the exposure's terms.
        """
        terms = pd.Index(exposure_terms(self.cohort.names, self.products))

        def one(part: int) -> Labelled:
            tests = WaldTests.of(entries(self.estimates[part], 0, len(terms)))
            return value_rows(terms, p_value=tests).then(self._by_exposure)

        return self.by_part(one).then(_with_selection)

    def _by_exposure(self, tests: pd.DataFrame) -> pd.DataFrame:
        names = self.cohort.names
        own, pairs = np.split(tests["p_value"].to_numpy(), [len(names)])
        first, second = np.triu_indices(len(names) if self.products else 0, 1)
        simes = [
            q_values(np.r_[own[j], pairs[(first == j) | (second == j)]]).min()
            for j in range(len(names))
        ]
        return pd.DataFrame({"p_value": simes}, index=pd.Index(names, name="exposure"))

    @table
    def statistics(self) -> Labelled:
        """The intercept, and those of the likelihood, loss and variances that the model has."""

        def one(part: int) -> Labelled:
            intercept = self.estimates[part].mean[len(self._terms) :]
            values = dict(zip(["intercept"], intercept, strict=False)) | self.figures[part]
            index = pd.Index(list(values), name="statistic")
            return value_rows(index, value=np.array(list(values.values()), float))

        return self.by_part(one)

    def methods_paragraph(self) -> str:
        cohort = self.cohort
        adjusted = ", ".join(covariate.name for covariate in cohort.covariates)
        return (
            f"We related {cohort.outcome.name} to the standardised exposures "
            f"({', '.join(cohort.names)}) in {self.n:,} rows with {self._described}"
            f"{f', adjusted for {adjusted}' if adjusted else ''}. {self.details} Exposures were "
            f"selected at a {FALSE_DISCOVERY_RATE:.0%} false discovery rate (Benjamini-Hochberg)."
        )

    @property
    def _noun(self) -> str:
        named_after_someone = self.cohort.outcome_model.regression[0].isupper()
        return self.model if named_after_someone else self.model.lower()

    @property
    def _described(self) -> str:
        return f"a single {self._noun}" + " that included their pairwise products" * self.products

    def importance_exhibit(self) -> Exhibit:
        caption = (
            "The evidence for each exposure, from its q-value; not the size of its effect. Above "
            f"one half, it is selected at a {FALSE_DISCOVERY_RATE:.0%} false discovery rate."
        )
        return replace(super().importance_exhibit(), caption=caption)

    def coefficients_exhibit(self) -> Exhibit:
        return replace(super().coefficients_exhibit(), in_summary=True)

    def exhibits(self) -> list[Exhibit]:
        caption = "The intercept is at the exposures' means, with every covariate term at zero."
        statistics = [Exhibit("statistics", "Model statistics", caption, figure=False)]
        return [
            self.importance_exhibit(),
            *self.effect_exhibits(),
            *(self.interaction_exhibits() if self.products else []),
            self.coefficients_exhibit(),
            *(statistics if len(self.statistics()) else []),
        ]


@record("linear.SeparateFits")
class SeparateFits(LinearFit):
    """A regression for each exposure. `estimates` hold the exposures' coefficients only."""

    @property
    def title(self) -> str:
        return f"{self.model}, one exposure at a time"

    @property
    def _terms(self) -> tuple[str, ...]:
        return self.cohort.names

    @property
    def _described(self) -> str:
        return f"a separate {self._noun} for each exposure"

    @table
    def coefficients(self, *, level: float = 0.95, scale: Scale = "link") -> Labelled:
        """Each exposure per SD, from its own model, with `p_value` and `q_value`."""
        rows = super().coefficients.labelled(level=level, scale=scale)
        return rows.then(lambda shown: shown.assign(q_value=q_values(shown["p_value"].to_numpy())))

    def _refuse(self, *arguments: Any, **options: Any) -> NoReturn:
        """Not available: it needs the exposures in one model."""
        raise InputError(
            "This table needs the exposures in one model, and one_at_a_time=True fitted them "
            "apart. Use coefficients(), single() or curves(), or fit without one_at_a_time."
        )

    # Each separate slope includes those of correlated exposures, so their sum means nothing.
    overall = interactions = surface = contrast = predict = statistics = table(_refuse)

    def exhibits(self) -> list[Exhibit]:
        caption = "Each exposure per SD, adjusted for the covariates but not for other exposures."
        return [
            self.importance_exhibit(),
            replace(self.coefficients_exhibit(), caption=caption, figure=True),
        ]
