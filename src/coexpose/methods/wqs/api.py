"""`cx.wqs`."""

from typing import Literal

import numpy as np

from coexpose.arrays import Array
from coexpose.composite import splitting
from coexpose.data.cohort import Cohort
from coexpose.data.study import Study, cohort_of
from coexpose.data.units import Units
from coexpose.errors import InputError, check_between, check_choice, check_whole
from coexpose.imputation import imputing
from coexpose.methods.wqs.fit import WqsFit
from coexpose.methods.wqs.index import Sample, mean_weights
from coexpose.numerics.estimates import Normal
from coexpose.regression.models import FEATURES, INTERCEPT, regress
from coexpose.regression.outcomes import sparse_notes
from coexpose.regression.robust import regress_robustly
from coexpose.regression.scores import FAMILIES, MIXTURE, quantile_scores
from coexpose.regression.variance import Variance, check_variance
from coexpose.sampling.bootstrap import replicate, resampled
from coexpose.sampling.parallel import choose_seed, count_jobs, one_blas_thread
from coexpose.wording import quoted

FEWEST_SPARE = 10  # rows beyond the covariates, on each side of a split
_THREADS_FROM = 100_000  # cells of the design; smaller fits hold the GIL most of the time
_OPTIMISTIC = (
    "With holdouts=0 the weights were chosen and tested in the same rows, so the mixture effect is "
    "biased away from zero, and its interval and p-value are not valid."
)


@splitting
@imputing()
def wqs(
    study: Study,
    q: int = 4,
    *,
    direction: Literal["positive", "negative"] = "positive",
    holdouts: int = 100,
    validation: float = 0.6,
    bootstrap: int = 20,
    variance: Variance = None,
    seed: int | None = None,
    jobs: int | None = None,
    progress: bool | None = None,
) -> WqsFit:
    """Weighted quantile sum regression: one index of exposures that act in one `direction`.

    In each of `holdouts` random splits, the weights come from `bootstrap` resamples of the
    training rows, and the index is tested in the `validation` share. The mean of its effects is
    the term "mixture" of `coefficients()`. `holdouts=0` uses all the rows for both.

    Standard errors are robust if a continuous outcome's variance seems to change with an exposure
    or a covariate, unless `variance` is "constant".
    """
    cohort = cohort_of(study)
    cohort.require("wqs", FAMILIES, FEATURES, by_rank=True)
    check_choice("direction", direction, ["positive", "negative"])
    check_whole("holdouts", holdouts, 0)
    check_whole("bootstrap", bootstrap, 0)
    check_between("validation", validation, 0, 1)
    check_variance(variance)
    scores, seed, jobs = quantile_scores(cohort, q), choose_seed(seed), count_jobs(jobs)
    if holdouts:
        _check_split(cohort, validation)
    columns, sign = scores.of(cohort.z), 1.0 if direction == "positive" else -1.0

    with one_blas_thread():
        sample = _sample(cohort, sign * columns)
        units = Units.of(cohort)

        def hold_out(rng: np.random.Generator) -> Array:
            shares = units.split(rng, validation)
            weights = sample.part(1 - shares).train(rng, bootstrap)
            return np.append(weights, sample.part(shares).test(weights))

        def refit(counts: Array | None) -> Array:
            return sample.weighed(*sample.slopes(counts, sample.start))

        unsplit = resampled(refit, cohort) if bootstrap else lambda _: refit(None)
        splits = replicate(
            hold_out if holdouts else unsplit,
            holdouts or bootstrap or 1,
            title="WQS",
            terms=[*[INTERCEPT] * sample.family.has_intercept, *cohort.terms, MIXTURE],
            seed=seed,
            jobs=jobs if sample.matrix.size >= _THREADS_FROM else 1,
            progress=progress,
            batch=5 if holdouts else 50,
        )
        draws = splits.values[:, : columns.shape[1]]
        weights = draws.mean(axis=0) if holdouts else mean_weights(splits.values)
        final, allowance = regress_robustly(
            cohort, (columns @ weights)[:, None], [MIXTURE], variance
        )
    estimate = final.estimate
    if holdouts:
        effects, usual, robust = splits.values[:, -3:].T
        variances = robust if allowance.needed else usual
        # The mean of the splits varies no more than one split does, whatever their overlap.
        estimate = _with_effect(estimate, sign * effects.mean(), np.sqrt(variances.mean()))
    draws = draws[draws.any(axis=1)] if draws.any() else weights[None]
    notes = [*scores.notes(cohort.names), *final.notes, *splits.notes]
    notes += [*_twins(cohort, columns), *sparse_notes(cohort, len(final.terms.names))]
    notes += [] if holdouts else [_OPTIMISTIC]
    if sign * estimate.mean[0] < 0 and estimate.p_values()[0] < 0.05:
        other = "negative" if sign > 0 else "positive"
        notes.append(
            f"The weights were chosen for a {direction} effect, but the index has a {other} one, "
            f"so they say nothing about it. Fit direction={other!r}."
        )
    return WqsFit(
        cohort=cohort,
        notes=tuple(notes),
        assumptions=allowance.assumptions,
        errors=allowance.errors,
        scores=scores,
        estimate=_by_exposure(estimate, weights, draws),
        seed=seed,
        direction=direction,
        variance=variance,
        mean_weights=weights,
        weight_draws=draws,
        holdouts=splits.total if holdouts else 0,
        validation=float(validation),
        resamples=int(bootstrap if holdouts or not bootstrap else splits.total),
    )


def _twins(cohort: Cohort, columns: Array) -> list[str]:
    """A note for each set of exposures that rank the rows alike."""
    alike: dict[bytes, list[str]] = {}
    for name, column in zip(cohort.names, columns.T, strict=True):
        alike.setdefault(column.tobytes(), []).append(name)
    return [
        f"{quoted(names)} are aliased: they have the same score in every row, so they share one "
        "weight equally, and only its sum means anything."
        for names in alike.values()
        if len(names) > 1
    ]


def _check_split(cohort: Cohort, validation: float) -> None:
    rows = cohort.n if cohort.frequency is None else cohort.frequency.values.sum()
    share, needed = min(validation, 1 - validation), len(cohort.terms) + FEWEST_SPARE
    if share * rows < needed:
        raise InputError(
            f"validation={validation:g} leaves {share * rows:.0f} of the {rows:,.0f} rows on one "
            f"side of each split, and this model needs {needed}. Use a share nearer 0.5, fewer "
            "covariates, or qgcomp, which does not split."
        )
    if share * (units := len(np.unique(Units.of(cohort).of_row))) < 2 and cohort.frequency is None:
        raise InputError(
            f"The rows come from {units} subjects or primary sampling units, too few to split. "
            "Use qgcomp, which does not split."
        )


def _sample(cohort: Cohort, columns: Array) -> Sample:
    """All the rows. The fit with equal weights names any aliasing or separation, and is a start."""
    equal = regress(cohort, columns.mean(axis=1, keepdims=True), [MIXTURE])
    order = [*[-1] * equal.terms.intercept, *range(1, 1 + len(cohort.terms))]
    adjustment = equal.terms.matrix[:, order]
    spread = np.sqrt((adjustment**2).mean(axis=0))
    start = np.append(equal.solution.coefficients[order] * spread, np.zeros(columns.shape[1]))
    matrix = np.hstack([adjustment / spread, columns - columns.mean(axis=0)])
    return Sample(cohort, equal.solution.family, np.ascontiguousarray(matrix), len(order), start)


def _with_effect(estimate: Normal, effect: float, se: float) -> Normal:
    """Replace the index's effect, the first entry. The others follow it as they covary with it."""
    own = estimate.root[:, 0]
    follow = own @ estimate.root / (own @ own)
    mean = estimate.mean + follow * (effect - estimate.mean[0])
    return Normal(
        mean, np.vstack([estimate.root - np.outer(own, follow), se * follow]), estimate.df
    )


def _by_exposure(estimate: Normal, weights: Array, draws: Array) -> Normal:
    """Share the index's effect among the exposures, each as uncertain as its weight is."""
    others = np.eye(len(estimate.mean))
    shared = estimate.combine(np.vstack([np.outer(weights, others[0]), others[1:]]))
    spread = np.zeros((len(draws), len(shared.mean)))
    spread[:, : len(weights)] = estimate.mean[0] * (draws - weights) / np.sqrt(len(draws))
    return Normal(shared.mean, np.vstack([shared.root, spread]), shared.df)
