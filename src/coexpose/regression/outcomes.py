"""What the methods that fit means, quantiles and mixed models alike have in common."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from coexpose.arrays import Array
from coexpose.data.cohort import Cohort
from coexpose.errors import InputError, check_between
from coexpose.numerics.mixed import Visits, Whitening
from coexpose.results.mixture import MixtureFit

FEWEST_BEYOND = 5  # rows expected on the short side of a quantile
FEW_EVENTS = 5  # for each term


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class OutcomeFit(MixtureFit):
    """A fit with a part for each quantile or category of the outcome, and otherwise one."""

    quantiles: tuple[float, ...]  # of the outcome; none for a model of the mean
    by_quantile: bool  # the tables have a `quantile` level

    @property
    def parts(self) -> pd.Index | None:
        if self.by_quantile:
            return pd.Index(self.quantiles, name="quantile")
        return self.cohort.outcome_model.categories

    @property
    def ratio_name(self) -> str | None:
        if self.quantiles and self.cohort.outcome.transform == "log":
            return "ratio of quantiles"
        return super().ratio_name

    @property
    def effect_label(self) -> str:
        if len(self.quantiles) == 1:
            return f"{super().effect_label} at its {self.quantiles[0]:g} quantile"
        return super().effect_label


def quantiles_of(
    cohort: Cohort, quantile: float | Sequence[float] | None, *, mixed: bool
) -> tuple[float, ...]:
    """The user's `quantile`, checked. `mixed` says that a random slope or AR(1) was asked for."""
    if quantile is None:
        return ()
    several = isinstance(quantile, Iterable) and not isinstance(quantile, str)
    asked = tuple(quantile) if several else (quantile,)  # type: ignore[arg-type]
    for tau in asked:
        check_between("quantile", tau, 0, 1)
    if not asked or len(set(asked)) < len(asked):
        raise InputError(
            f"quantile={quantile!r} cannot be used. Give one or more different numbers."
        )
    if not cohort.outcome_model.normal:
        raise InputError(
            f"Quantile regression needs a continuous outcome, and {cohort.outcome.name!r} is "
            f"{cohort.family}. Leave `quantile` out."
        )
    if mixed:
        raise InputError(
            "random_slope and ar1 describe a model of the mean, and cannot be used with "
            "`quantile`. Leave them out: the standard errors allow for `subject` anyway."
        )
    quantiles = tuple(np.array(asked, dtype=float).tolist())
    n = cohort.n if cohort.frequency is None else cohort.frequency.values.sum()
    for tau in quantiles:
        if n * min(tau, 1 - tau) < FEWEST_BEYOND:
            raise InputError(
                f"quantile={tau:g} leaves fewer than {FEWEST_BEYOND} of the {n:,.0f} rows "
                "beyond it, too few for an interval. Choose a quantile nearer 0.5."
            )
    return quantiles


def with_trend(cohort: Cohort) -> Cohort:
    """The cohort with its visit among the covariates, unless they already account for it."""
    visit = cohort.visit
    if visit is None or visit.name in [covariate.name for covariate in cohort.covariates]:
        return cohort
    x, time = cohort.x - cohort.x.mean(axis=0), visit.analysed - visit.analysed.mean()
    if np.linalg.norm(time - x @ np.linalg.lstsq(x, time)[0]) <= 1e-4 * np.linalg.norm(time):
        return cohort
    note = f"{visit.name} was added to the covariates, for the average trend over visits."
    return replace(cohort, covariates=(*cohort.covariates, visit), notes=(*cohort.notes, note))


def subject_df(visits: Visits, matrix: Array) -> int:
    """A mixed model's fewest degrees of freedom: those of a comparison between subjects."""
    later = np.flatnonzero(~visits.first)
    changes = matrix[visits.order[later]] != matrix[visits.order[later - 1]]
    subjects, fixed = int(visits.first.sum()), int((~changes.any(axis=0)).sum())
    if subjects <= fixed:
        raise InputError(
            f"The study has {subjects:,} subjects, and {fixed:,} terms that never change within a "
            "subject. Use fewer terms, and do not list the subject among the covariates."
        )
    return subjects - fixed


def variance_components(whitening: Whitening, scale: float) -> dict[str, float]:
    effects = scale * whitening.effects_in_visit_units
    intercept, slope = np.sqrt(effects.diagonal().clip(0))
    statistics = {"residual SD": scale**0.5, "random intercept SD": intercept}
    if whitening.visits.slope:
        statistics["random slope SD"] = slope
        statistics["intercept-slope correlation"] = effects[0, 1] / (intercept * slope or np.nan)
    if whitening.visits.ar1:
        statistics["AR(1) correlation"] = whitening.correlation
        statistics["AR(1) gap between visits"] = whitening.visits.gap
    return statistics


def sparse_notes(cohort: Cohort, terms: int) -> tuple[str, ...]:
    events = cohort.outcome_model.rarest(cohort.people)
    if events is None or events >= FEW_EVENTS * terms:
        return ()
    return (
        f"There are only {events:,} rows with the rarest outcome for {terms} terms, so effects may "
        "be exaggerated and their intervals unreliable. Fewer terms would be safer.",
    )
