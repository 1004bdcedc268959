"""Fitting one set of columns: by likelihood, as a mixed model, or at quantiles."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from coexpose.arrays import Array
from coexpose.data.cohort import Cohort, Family
from coexpose.errors import InputError
from coexpose.methods.regression import (
    family_of,
    named_errors,
    regress,
    row_options,
    terms_of,
    uncertainty,
    uncertainty_words,
)
from coexpose.numerics.estimates import Normal
from coexpose.numerics.families import NegativeBinomial
from coexpose.numerics.mixed import MixedSolution, Visits, fit_mixed
from coexpose.numerics.quantile import fit_quantile
from coexpose.sampling.linearisation import linearised

FEWEST_BEYOND = 5  # rows expected on the short side of a quantile
FEW_EVENTS = 5  # for each term
NAMES: dict[Family, str] = {
    "gaussian": "Linear regression",
    "binomial": "Logistic regression",
    "poisson": "Poisson regression",
    "negbin": "Negative binomial regression",
    "multinomial": "Multinomial logistic regression",
    "survival": "Cox regression",
}


@dataclass(frozen=True)
class Model:
    """A fitted model. It has a part for each category or quantile, and otherwise one."""

    name: str
    details: str  # sentences for the methods paragraph
    estimates: tuple[Normal, ...]  # by part: the columns, the covariates, any intercept
    statistics: tuple[dict[str, float], ...]  # by part
    notes: tuple[str, ...] = ()


def likelihood_model(cohort: Cohort, columns: Array, names: Sequence[str], robust: bool) -> Model:
    found = regress(cohort, columns, names, robust=robust)
    solution, whole, size = found.solution, found.estimate, len(found.terms.names)
    if cohort.family == "gaussian" and solution.deviance <= 1e-26 * (cohort.y @ cohort.y):
        raise InputError(
            f"{cohort.outcome.name!r} is an exact combination of the exposures and covariates, so "
            "nothing is left to estimate errors from. Remove the columns that it was made from."
        )
    statistics = {}
    if cohort.weights is None:
        statistics["log-likelihood"] = solution.log_likelihood
    if cohort.family == "gaussian":
        statistics["residual SD"] = solution.scale**0.5
    if isinstance(solution.family, NegativeBinomial):
        statistics["theta"] = solution.family.theta
    parts = [slice(first, first + size) for first in range(0, len(whole.mean), size)]
    ties = "Tied times were handled by Efron's method. " * (cohort.family == "survival")
    return Model(
        NAMES[cohort.family],
        ties + uncertainty_words(cohort, robust=robust),
        tuple(Normal(whole.mean[part], whole.root[:, part], whole.df) for part in parts),
        (statistics,) * len(parts),
        found.notes + _sparse_notes(cohort, solution.family.frequency, size),
    )


def _sparse_notes(cohort: Cohort, frequency: Array, terms: int) -> tuple[str, ...]:
    if cohort.family not in ("binomial", "multinomial", "survival"):
        return ()
    counts = np.bincount(cohort.y.astype(np.int64), frequency)
    events = int(counts[1] if cohort.family == "survival" else counts.min())
    if events >= FEW_EVENTS * terms:
        return ()
    return (
        f"There are only {events:,} rows with the rarest outcome for {terms} terms, so effects may "
        "be exaggerated and their intervals unreliable. Fewer terms would be safer.",
    )


def mixed_model(
    cohort: Cohort, columns: Array, names: Sequence[str], visits: Visits, reml: bool, robust: bool
) -> Model:
    terms, weights = terms_of(cohort, columns, names), row_options(cohort)["weights"]
    y = cohort.y - family_of(cohort).offset
    later = np.flatnonzero(~visits.first)
    changes = terms.matrix[visits.order[later]] != terms.matrix[visits.order[later - 1]]
    subjects, fixed = int(visits.first.sum()), int((~changes.any(axis=0)).sum())
    if subjects <= fixed:
        raise InputError(
            f"The study has {subjects:,} subjects, and {fixed:,} terms that never change within a "
            "subject. Use fewer terms, and do not list the subject among the covariates."
        )
    with named_errors(terms.names):
        found = fit_mixed(terms.matrix, y, visits, (), "reml" if reml else "ml", weights=weights)
    solution = found.solution
    if robust or weights is not None:
        estimate = uncertainty(cohort, solution, robust=True)
        errors = uncertainty_words(cohort)
    else:
        # These degrees of freedom are those of a comparison between subjects, the fewest.
        covariance = found.scale * solution.unscaled_covariance
        estimate = Normal.from_covariance(solution.coefficients, covariance, subjects - fixed)
        errors = "Standard errors were model-based."
    statistics = _variance_components(found)
    if weights is None:
        statistics["restricted " * reml + "log-likelihood"] = -found.criterion
    details = (
        f"Each subject had a random intercept{' and a random slope over visits' * visits.slope}"
        f"{', and AR(1) errors' * visits.ar1}. Variances were estimated by "
        f"{'restricted ' * reml}maximum likelihood. {errors}"
    )
    return Model("Linear mixed model", details, (terms.uncentred(estimate),), (statistics,))


def _variance_components(found: MixedSolution) -> dict[str, float]:
    whitening = found.whitening
    effects = found.scale * whitening.effects_in_visit_units
    intercept, slope = np.sqrt(effects.diagonal().clip(0))
    statistics = {"residual SD": found.scale**0.5, "random intercept SD": intercept}
    if whitening.visits.slope:
        statistics["random slope SD"] = slope
        statistics["intercept-slope correlation"] = effects[0, 1] / (intercept * slope or np.nan)
    if whitening.visits.ar1:
        statistics["AR(1) correlation"] = whitening.correlation
        statistics["AR(1) gap between visits"] = whitening.visits.gap
    return statistics


def quantile_model(
    cohort: Cohort, columns: Array, names: Sequence[str], quantiles: Sequence[float]
) -> Model:
    terms, family = terms_of(cohort, columns, names), family_of(cohort)
    for tau in quantiles:
        if family.n * min(tau, 1 - tau) < FEWEST_BEYOND:
            raise InputError(
                f"quantile={tau:g} leaves fewer than {FEWEST_BEYOND} of the {family.n:,.0f} rows "
                "beyond it, too few for an interval. Choose a quantile nearer 0.5."
            )
    estimates, statistics = [], []
    for tau in quantiles:
        with named_errors(terms.names):
            found = fit_quantile(terms.matrix, family.y - family.offset, tau, family.weights)
            _refuse_a_pile(cohort, tau, found.on_fit, len(terms.names))
            estimate = linearised(cohort, found.coefficients, found.influence())
        estimates.append(terms.uncentred(estimate))
        statistics.append({"total loss": found.loss})
    errors = uncertainty_words(cohort, robust=True, corrected=False)
    details = (
        f"The pinball loss was minimised exactly at the {', '.join(map('{:g}'.format, quantiles))} "
        f"quantile{'s' * (len(quantiles) > 1)}. {errors} "
        "They used a kernel estimate of the residuals' density."
    )
    return Model("Quantile regression", details, tuple(estimates), tuple(statistics))


def _refuse_a_pile(cohort: Cohort, tau: float, on_fit: Array, terms: int) -> None:
    """A fit passes through as many rows as it has terms; far more means a mass of tied values."""
    if on_fit.all() or on_fit.sum() > 4 * terms + 0.1 * cohort.n:
        raise InputError(
            f"The {tau:g} quantile of {cohort.outcome.name!r} falls on tied values: the fit passes "
            f"through {on_fit.sum():,} of {cohort.n:,} rows, so its effects have no standard "
            "errors. Choose another quantile, or a count or binary outcome."
        )
