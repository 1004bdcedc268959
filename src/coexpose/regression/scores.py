"""Quantile scores, and the tables of the two methods that are regressions on them."""

from abc import abstractmethod
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from coexpose.arrays import Array
from coexpose.data.cohort import Cohort
from coexpose.data.outcomes import FAMILIES
from coexpose.errors import InputError
from coexpose.numerics.estimates import Normal
from coexpose.regression.models import uncertainty_words
from coexpose.results.contrasts import Contrasts
from coexpose.results.fit import Exhibit
from coexpose.results.labelled import Joined, Labelled, Rows, WaldTests, keyed, value_rows
from coexpose.results.mixture import MixtureFit
from coexpose.results.tables import table
from coexpose.scales import Scale
from coexpose.storage.records import record
from coexpose.wording import listed, quoted

MIXTURE = "mixture"  # the term for the joint effect
_ROUNDING = 1e-12  # a cut point that went to original units and back is still in the lower group
_SAME_GROUPS = "not estimable: the values compared are in one quantile group"
_ONE_GROUP = "not estimable: both quartiles are in one quantile group; see curves()"


@record("Scores")
class Scores:
    """An exposure's score is the number of its cut points that are strictly below it."""

    q: int
    cuts: tuple[Array, ...]  # by exposure, on the standardised scale; q - 1 unless ties merge them

    def of(self, z: Array) -> Array:
        """(rows, p) scores of standardised exposures."""
        columns = [np.searchsorted(cuts + _ROUNDING, z[:, j]) for j, cuts in enumerate(self.cuts)]
        return np.column_stack(columns).astype(float)

    def notes(self, names: tuple[str, ...]) -> tuple[str, ...]:
        merged = [
            f"{name} has {len(cuts) + 1}"
            for name, cuts in zip(names, self.cuts, strict=True)
            if len(cuts) < self.q - 1
        ]
        if not merged:
            return ()
        return (
            f"Ties merged some of the {self.q} quantile groups: {listed(merged, len(merged))}. "
            "The mixture effect is then that of moving every exposure up one of its own groups, "
            "which for these is a step between larger groups, and not one quantile. Groups that "
            "they do not have are extrapolated. See groups().",
        )


def scored_families() -> list[str]:
    """The outcomes with one predictor, since there is one joint effect."""
    return [name for name, outcome in FAMILIES.items() if outcome.link is not None]


def check_groups(cohort: Cohort, q: int) -> None:
    people = cohort.n if cohort.frequency is None else cohort.frequency.values.sum()
    if q > people:
        raise InputError(f"q={q} is more groups than the {people:,.0f} rows. Use 4 or 10.")
    if MIXTURE in (*cohort.names, *cohort.terms):
        raise InputError(f"{MIXTURE!r} is the name of the joint effect. Rename that column.")


def quantile_scores(cohort: Cohort, q: int) -> Scores:
    """Cut each exposure as R's qgcomp does: a cut point at the minimum or maximum is dropped."""
    cuts = []
    for column in _quantiles(cohort, np.arange(q + 1) / q).T:
        inner = np.unique(column)[1:-1]
        # Two common values, as in a binary exposure, are two groups.
        cuts.append(column[:1] if not len(inner) and column[1] < column[-2] else inner)
    scores = Scores(int(q), tuple(cuts))
    constant = np.ptp(scores.of(cohort.z), axis=0) == 0
    if constant.any():
        raise InputError(
            f"With q={q}, the quantile score of {quoted(np.array(cohort.names)[constant])} is "
            "constant: so many rows share one value that all fall in one group. Use a larger q, "
            "move it to the covariates, or give its detection `limits` if the ties are non-detects."
        )
    return scores


def _quantiles(cohort: Cohort, probabilities: Array) -> Array:
    """The cohort's. Those among non-detects come from the imputed values, which have no ties."""
    quantiles = cohort.quantiles(probabilities)
    if cohort.whole is None or cohort.whole.n != cohort.n:
        return quantiles
    own = replace(cohort, whole=None)
    imputed = own.quantiles(probabilities)
    original = np.column_stack([own.original(j, column) for j, column in enumerate(imputed.T)])
    limits = [np.nan if e.limits is None else np.fmax.reduce(e.limits) for e in cohort.exposures]
    return np.sort(np.where(original < limits, cohort.standardise(original), quantiles), axis=0)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ScoredFit(MixtureFit):
    """A regression on quantile scores, whose response is a step function of each exposure."""

    scores: Scores
    estimate: Normal  # of the `columns`, the covariates, then any intercept
    seed: int | None = None  # of the resamples
    errors: str = ""  # how the standard errors were found, if not by the design's usual rule

    def columns(self, z: Array) -> Array:
        """The regression's exposure terms."""
        return self.scores.of(z)

    @abstractmethod
    def terms(self) -> list[tuple[tuple[str, ...], Normal]]:
        """The blocks of the table of coefficients: names and estimates."""

    def response(self, z: Array, x: Array | None = None, part: int = 0) -> Normal:
        columns, covariates = self.columns(z), len(self.cohort.terms)
        rows = np.ones((len(z), len(self.estimate.mean)))
        rows[:, : columns.shape[1]] = columns
        rows[:, columns.shape[1] : columns.shape[1] + covariates] = 0.0 if x is None else x
        return self.estimate.combine(rows)

    @table
    def coefficients(self, *, level: float = 0.95, scale: Scale = "link") -> Labelled:
        """By term, with `p_value`. "mixture" is the effect of every exposure rising one group."""
        return Joined(
            [
                self.term_rows(estimate, names, level, scale).with_columns(
                    p_value=WaldTests.of(estimate)
                )
                for names, estimate in self.terms()
                if names
            ]
        )

    @table
    def single(self, *, level: float = 0.95, scale: Scale = "link") -> Labelled:
        """Each exposure from its 25th to its 75th percentile, the others held at a quartile."""
        (rows,) = super().single.labelled(level=level, scale=scale).blocks()
        low, high = self.scores.of(self.cohort.quantiles(np.array([0.25, 0.75])))
        return rows.blanked(np.repeat(low == high, 3), _ONE_GROUP)

    def annotated(self, rows: Rows, asked: Contrasts) -> Rows:
        """Scores cannot tell apart two profiles in the same groups, which is not a null effect."""
        alike = ~self.steps(asked).any(axis=(0, 2))
        return rows.blanked(alike & ~asked.empty, _SAME_GROUPS)

    def steps(self, asked: Contrasts) -> Array:
        """(terms, k, p) each profile's scores, less those of its contrast's first profile."""
        scores = np.array([self.scores.of(profiles) for profiles in asked.profiles])
        return np.asarray(scores - scores[0])

    @table
    def groups(self) -> Labelled:
        """By (exposure, score): its size `n`, and its upper end `up_to` in original units."""
        cohort, scores, tables = self.cohort, self.scores.of(self.cohort.z).astype(int), []
        counts = None if cohort.frequency is None else cohort.frequency.values
        for j, cuts in enumerate(self.scores.cuts):
            sizes = np.bincount(scores[:, j], counts, len(cuts) + 1).astype(int)
            ends = np.append(cohort.original(j, cuts), np.nan)
            tables.append(value_rows(pd.RangeIndex(len(sizes)), n=sizes, up_to=ends))
        return keyed(tables, cohort.names, ["exposure", "score"])

    def groups_exhibit(self) -> Exhibit:
        caption = "A value equal to a cut point is in the lower group."
        return Exhibit("groups", "Quantile groups", caption, figure=False)

    def effect_exhibits(self) -> list[Exhibit]:
        steps = " Values in one quantile group cannot be compared, and are left blank."
        return [
            replace(exhibit, caption=exhibit.caption + steps, in_summary=False)
            for exhibit in super().effect_exhibits()
        ]

    def interaction_exhibits(self) -> list[Exhibit]:
        blank = " So are the medians' own quantile groups, which cannot be compared with them."
        return [
            replace(exhibit, caption=exhibit.caption + blank * (exhibit.name == "surface"))
            for exhibit in super().interaction_exhibits()
        ]

    def error_words(self) -> str:
        """For the methods paragraph."""
        return self.errors or uncertainty_words(self.cohort)

    def scoring_words(self) -> str:
        """For the methods paragraph."""
        merged = bool(self.scores.notes(self.cohort.names))
        adjusted = ", ".join(covariate.name for covariate in self.cohort.covariates)
        return (
            f"Each exposure ({', '.join(self.cohort.names)}) was scored 0 to {self.scores.q - 1} "
            f"by its quantile group{', or less where ties merged groups' * merged}. "
            f"Models of {self.cohort.outcome.name} in {self.n:,} rows were "
            f"{f'adjusted for {adjusted}' if adjusted else 'unadjusted'}."
        )
