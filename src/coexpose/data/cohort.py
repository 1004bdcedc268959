"""The checked arrays of a study: what every cohort method reads, and every saved fit holds."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from coexpose.arrays import Array
from coexpose.data.long_columns import taken
from coexpose.data.quantiles import published_quantiles
from coexpose.errors import InputError
from coexpose.memory import check_memory
from coexpose.numerics.splines import natural_basis
from coexpose.storage.records import record
from coexpose.wording import quoted, trust_remedy

Transform = Literal["none", "log", "sqrt"]
Family = Literal["gaussian", "binomial", "poisson", "negbin", "multinomial", "survival"]

_FORWARD = {"none": np.positive, "log": np.log, "sqrt": np.sqrt}
_BACKWARD = {"none": np.positive, "log": np.exp, "sqrt": np.square}
_ROLES = (
    *("outcome", "time", "entry", "offset", "subject", "visit", "frequency"),
    *("weights", "strata", "psu", "modifier"),
)


@record("Variable")
class Variable:
    """One column of the analysed rows."""

    name: str
    values: Array  # (n,) floats in original units; for a category, positions in `levels`
    transform: Transform = "none"
    levels: tuple[str, ...] = ()  # of a category, the reference first
    knots: tuple[float, ...] = ()  # of a natural spline, on the analysed scale
    # (n,) each non-detect's limit, and NaN in other rows. Its value is the limit over root 2.
    limits: Array | None = None
    # (n,) likewise for a value over the assay's range, which stands at that limit. A column that
    # has these has `limits` too.
    upper_limits: Array | None = None

    @property
    def below(self) -> Array:
        """(n,) true for a non-detect."""
        return self._has(self.limits)

    @property
    def above(self) -> Array:
        """(n,) true for a value over the assay's range."""
        return self._has(self.upper_limits)

    @property
    def censored(self) -> Array:
        """(n,) true for a value that is known only to lie beyond a limit."""
        return self.below | self.above

    def _has(self, limits: Array | None) -> Array:
        return np.zeros(len(self.values), bool) if limits is None else ~np.isnan(limits)

    def bounds(self) -> tuple[Array, Array]:
        """(n,) what each analysed value lies above, and what it is at most: equal, if exact."""
        blank, low = np.isnan(self.values), self.analysed
        high = low if self.limits is None else self.to_analysed(np.fmax(self.limits, self.values))
        return np.where(blank | self.below, -np.inf, low), np.where(
            blank | self.above, np.inf, high
        )

    @cached_property
    def extremes(self) -> tuple[float, float]:
        """The least and the greatest value; NaN if all are missing."""
        return np.fmin.reduce(self.values), np.fmax.reduce(self.values)

    def take(self, rows: Array) -> "Variable":
        """A copy of the rows given, as positions or as a mask."""
        rows = np.asarray(rows)
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows  # masks are slower
        limits = None if self.limits is None else taken(self.limits, rows)
        upper = None if self.upper_limits is None else taken(self.upper_limits, rows)
        return replace(self, values=taken(self.values, rows), limits=limits, upper_limits=upper)

    def with_levels(self, order: Sequence[int]) -> "Variable":
        """A category with only these of its levels, in this order."""
        codes = np.full(len(self.levels) + 1, np.nan)
        codes[list(order)] = np.arange(len(order))
        values = codes[np.nan_to_num(self.values, nan=-1).astype(int)]
        return replace(self, values=values, levels=tuple(self.levels[k] for k in order))

    def without_empty_levels(self) -> "Variable":
        if not self.levels:
            return self
        counts = np.bincount(self.values[~np.isnan(self.values)].astype(int))
        return self.with_levels(np.flatnonzero(counts).tolist())

    def renumbered(self) -> "Variable":
        """Ids as 0, 1, ... without gaps."""
        return replace(self, values=np.unique(self.values, return_inverse=True)[1].astype(float))

    def to_analysed(self, original: Array) -> Array:
        return _FORWARD[self.transform](original)

    def to_original(self, analysed: Array) -> Array:
        return _BACKWARD[self.transform](analysed)

    @cached_property
    def analysed(self) -> Array:
        """(n,) values after the log or square root."""
        return self.to_analysed(self.values)

    @property
    def terms(self) -> tuple[str, ...]:
        """The names of its columns in a design matrix."""
        if self.levels:
            return tuple(f"{self.name}[{level}]" for level in self.levels[1:])
        if self.knots:
            return tuple(f"{self.name}[spline {k}]" for k in range(1, len(self.knots)))
        return (self.name,)

    def design(self, values: Array) -> Array:
        """(rows, terms) columns of a design matrix, for values coded as `self.values` are."""
        if self.levels:
            indicators = values[:, None] == np.arange(1, len(self.levels))
            return np.where(np.isnan(values)[:, None], np.nan, indicators)
        if self.knots:
            return natural_basis(self.to_analysed(values), np.array(self.knots))
        return self.to_analysed(values)[:, None]


@record("FlowStep")
class FlowStep:
    """One line of the participant flow."""

    reason: str
    dropped: int
    remaining: int


@record("Cohort")
class Cohort:
    """n rows, p exposures and q covariate terms."""

    family: Family
    outcome: Variable  # 0/1 for a binary outcome or an event, with levels (other, event)
    exposures: tuple[Variable, ...]
    covariates: tuple[Variable, ...]
    groups: dict[str, tuple[str, ...]]  # group name to exposure names; empty without groups
    rows: Array  # (n,) each row's label in the user's table
    flow: tuple[FlowStep, ...]  # the first step is the table as read
    notes: tuple[str, ...] = ()  # what was inferred or looks wrong; shown in every summary
    time: Variable | None = None  # of exit, for survival
    entry: Variable | None = None
    offset: Variable | None = None
    subject: Variable | None = None  # values are codes 0, 1, ...
    visit: Variable | None = None
    frequency: Variable | None = None
    weights: Variable | None = None  # sampling weights, all positive
    strata: Variable | None = None  # codes: positions in `stratum_sizes`
    psu: Variable | None = None  # codes, unique across strata; without it each row is a unit
    # Of a survey: the units in each stratum of the whole design, analysed or not.
    stratum_sizes: Array | None = None
    modifier: Variable | None = None  # a category
    substituted: bool = False  # the values that non-detects hold are final: nothing is to impute
    whole: "Cohort | None" = None  # of a subset or an imputed copy: whose scale and quantiles
    outlying: tuple[str, ...] = ()  # exposures whose outliers leave only their ranks of use
    tempered: bool = False  # its frequencies are a survey's weights; no fit holds such a cohort

    @property
    def n(self) -> int:
        return len(self.rows)

    @property
    def people(self) -> Array:
        """(n,) how many people each row stands for, apart from any survey weight."""
        return np.ones(self.n) if self.frequency is None else self.frequency.values

    @property
    def y(self) -> Array:
        """(n,) outcome on the analysed scale."""
        return self.outcome.analysed

    @property
    def variables(self) -> tuple[Variable, ...]:
        return (self.outcome, *self.exposures, *self.covariates)

    @property
    def names(self) -> tuple[str, ...]:
        """Of the exposures."""
        return tuple(exposure.name for exposure in self.exposures)

    @property
    def terms(self) -> tuple[str, ...]:
        """Of the columns of `x`."""
        return tuple(term for covariate in self.covariates for term in covariate.terms)

    @cached_property
    def x(self) -> Array:
        """(n, q) covariate terms in their own units, without an intercept."""
        blocks = [covariate.design(covariate.values) for covariate in self.covariates]
        return np.hstack([np.empty((self.n, 0)), *blocks])

    @cached_property
    def z(self) -> Array:
        """(n, p) exposures, transformed and standardised. A category keeps its codes."""
        return self._standardised([exposure.analysed for exposure in self.exposures])

    @cached_property
    def centre_and_scale(self) -> tuple[Array, Array]:
        """(p,) mean and SD of each transformed exposure, a row counting `frequency` times."""
        if self.whole is not None:
            return self.whole.centre_and_scale
        centre, scale = np.zeros(len(self.exposures)), np.ones(len(self.exposures))
        for j, exposure in enumerate(self.exposures):
            if not exposure.levels:
                values, counts = self._counted(exposure.analysed)
                centre[j] = counts @ values / counts.sum()
                scale[j] = np.sqrt(counts @ (values - centre[j]) ** 2 / (counts.sum() - 1))
        return centre, scale

    def standardise(self, original: Array) -> Array:
        """(rows, p) exposures from original units to the scale of `z`."""
        return self._standardised(
            [exposure.to_analysed(original[:, j]) for j, exposure in enumerate(self.exposures)]
        )

    def _standardised(self, columns: list[Array]) -> Array:
        centre, scale = self.centre_and_scale
        z = np.ascontiguousarray(np.array(columns, dtype=float).T)
        z -= centre
        z /= scale
        return z

    def original(self, j: int, z: Array) -> Array:
        """Values of exposure j from the scale of `z` to original units."""
        centre, scale = self.centre_and_scale
        return self.exposures[j].to_original(centre[j] + scale[j] * z)

    def quantiles(self, probabilities: Array) -> Array:
        """(probabilities, p) quantiles of `z`. A category stands at its commonest level."""
        if self.whole is not None:
            return self.whole.quantiles(probabilities)
        result = np.empty((len(probabilities), len(self.exposures)))
        for j, exposure in enumerate(self.exposures):
            values, people = self._counted(self.z[:, j])
            weights = self.weights.values[~np.isnan(self.z[:, j])] if self.weights else None
            if exposure.levels:
                sizes = np.bincount(values.astype(int), people if weights is None else weights)
                result[:, j] = sizes.argmax()
            else:
                result[:, j] = published_quantiles(values, people, probabilities, weights)
        return result

    def _counted(self, column: Array) -> tuple[Array, Array]:
        """A column's observed values, and how many people each stands for."""
        seen = ~np.isnan(column)
        return (column, self.people) if seen.all() else (column[seen], self.people[seen])

    def take(self, rows: Array) -> "Cohort":
        """Some rows, as positions or a mask, on the scale and with the quantiles of the whole.

        `x` keeps its columns, and a survey its design.
        """
        changes: dict[str, Any] = {
            role: variable.take(rows) for role in _ROLES if (variable := getattr(self, role))
        }
        if self.subject is not None:
            changes["subject"] = changes["subject"].renumbered()
        labels = self.rows[rows]
        return replace(
            self,
            exposures=tuple(exposure.take(rows) for exposure in self.exposures),
            covariates=tuple(covariate.take(rows) for covariate in self.covariates),
            rows=labels,
            flow=(*self.flow, FlowStep("outside this subset", self.n - len(labels), len(labels))),
            whole=self.whole or self,
            **changes,
        )

    def subgroup(self, level: int) -> "Cohort":
        """One level of the modifier, without the covariates and levels that do not vary in it."""
        assert self.modifier is not None
        part = self.take(self.modifier.values == level)
        covariates = tuple(
            covariate.without_empty_levels()
            for covariate in part.covariates
            if np.fmin.reduce(covariate.values) < np.fmax.reduce(covariate.values)
        )
        return replace(part, covariates=covariates, modifier=None)

    def filled(self, values: Mapping[str, Array]) -> "Cohort":
        """An imputed copy on the same scale. `values` are by name, coded as `Variable.values`."""

        def fill(old: Variable) -> Variable:
            return replace(old, values=values[old.name]) if old.name in values else old

        return replace(
            self,
            outcome=fill(self.outcome),
            exposures=tuple(map(fill, self.exposures)),
            covariates=tuple(map(fill, self.covariates)),
            substituted=True,
            whole=self.whole or self,
        )

    @property
    def features(self) -> list[str]:
        """What a method must be able to honour, in the words that `require` takes."""
        censored = [not self.substituted and v.censored.any() for v in self.variables]
        present = {
            "entry": self.entry is not None,
            "offset": self.offset is not None,
            "subject": self.subject is not None,
            "frequency": self.frequency is not None,
            "survey": self.weights is not None,
            "strata and PSUs": self.strata is not None or self.psu is not None,
            "modifier": self.modifier is not None,
            "non-detects": any(censored[1:]),
            "non-detects in the outcome": censored[0],
            "categorical exposures": any(e.levels for e in self.exposures),
            "missing exposures": any(np.isnan(e.values).any() for e in self.exposures),
            "missing covariates": any(np.isnan(c.values).any() for c in self.covariates),
        }
        return [feature for feature, used in present.items() if used]

    def require(
        self,
        method: str,
        families: Collection[str],
        features: tuple[str, ...] = (),
        *,
        by_rank: bool = False,
    ) -> None:
        """Refuse a study whose family or features `method` does not list as ones it honours.

        `by_rank` says that the method sees only the order of each exposure's values.
        """
        if self.family not in families:
            raise InputError(
                f"{method} cannot fit the {self.family} outcome {self.outcome.name!r}; it fits "
                f"{', '.join(families)} outcomes. Choose another method, such as linear or plsi."
            )
        if refused := [feature for feature in self.features if feature not in features]:
            raise InputError(
                f"{method} cannot honour this study's {' and '.join(refused)}. "
                "Leave that out of the study, or choose a method that can."
            )
        if self.outlying and not by_rank:
            # A report may quote this, so the values are only in the study's own warning.
            raise InputError(
                f"{method} would be decided by a few values of {quoted(self.outlying)}, which lie "
                "far from the rest. The study's warning names their rows. Correct or blank them "
                f"(na=), or use `log`, qgcomp or wqs. {trust_remedy(self.outlying)}"
            )
        # Any method holds the columns as read, transformed, and as a design with its weighted copy.
        columns = len(self.exposures) + len(self.terms) + 1
        job = f"{method} on {self.n:,} rows"
        check_memory(job, 4 * 8.0 * self.n * columns, "Use fewer columns, or a sample of the rows.")
