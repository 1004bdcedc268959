"""`cx.plsi`: check the arguments, fit each index, and bootstrap it."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from coexpose.composite import splitting
from coexpose.data.cohort import Cohort
from coexpose.data.study import cohort_of
from coexpose.errors import CoexposeWarning, InputError, check_choice, check_whole
from coexpose.imputation import imputing
from coexpose.memory import check_memory
from coexpose.methods.plsi.estimation import FLAT_LEVEL, estimate
from coexpose.methods.plsi.fit import PlsiFit
from coexpose.methods.plsi.index import Index
from coexpose.regression.models import FEATURES, check_size, visits_of
from coexpose.regression.outcomes import NAMES, quantiles_of, sparse_notes, with_trend
from coexpose.regression.variance import Variance, check_variance
from coexpose.sampling.bootstrap import replicate, resampled
from coexpose.sampling.parallel import choose_seed, count_jobs, one_blas_thread
from coexpose.sampling.progress import progress_bar

if TYPE_CHECKING:
    from coexpose.data.study import Study

_ROWS_FOR_THREADS = 3_000  # with fewer, a refit is mostly Python, and threads only get in the way
_ROWS_IN_A_TASK = 50_000


@splitting
@imputing()
def plsi(
    study: "Study",
    *,
    quantile: float | Sequence[float] | None = None,
    bootstrap: int = 500,
    random_slope: bool = False,
    ar1: bool = False,
    variance: Variance = None,
    seed: int | None = None,
    jobs: int | None = None,
    progress: bool | None = None,
) -> PlsiFit:
    """Fit a partial-linear single-index model: a smooth link of one weighted sum of the exposures.

    The outcome may be continuous, binary, a count, a category or a time to event. A continuous
    outcome with a `subject` gets a random intercept, and a trend over any `visit`.

    Args:
        study: The data and their roles.
        quantile: Model this quantile of a continuous outcome, or several, and not its mean.
        bootstrap: How many resamples to refit. With 0, intervals are model-based.
        random_slope: Give each subject a trend of its own over `visit`.
        ar1: Let a subject's errors be correlated, less so the further apart the visits are.
        variance: Left out, tests and errors are robust if a continuous outcome's variance seems
            to change with an exposure or a covariate. "constant" assumes that it does not.
        seed: Makes the bootstrap repeatable.
        jobs: How many cores the bootstrap may use. Left out, all of them.
        progress: Show a progress bar. Left out, it shows in terminals and notebooks.
    """
    check_whole("bootstrap", bootstrap, 0)
    if bootstrap == 1:
        raise InputError("bootstrap=1 cannot give a standard error. Give 0, or some hundreds.")
    check_choice("random_slope", random_slope, [False, True])
    check_choice("ar1", ar1, [False, True])
    check_variance(variance)
    seed, jobs = choose_seed(seed), count_jobs(jobs)
    cohort = cohort_of(study)
    cohort.require("plsi", tuple(NAMES), FEATURES)
    quantiles = quantiles_of(cohort, quantile, mixed=random_slope or ar1)
    if cohort.family != "survival":
        cohort = with_trend(cohort)
    terms = (*cohort.names, *cohort.terms)
    check_size(cohort, terms)
    rows = cohort if quantiles or ar1 else _repeated(cohort, len(terms))
    if cohort.time is not None:  # risk sets are then summed in the order of memory
        rows = cohort.take(np.argsort(cohort.time.values, kind="stable"))
    visits = None if quantiles else visits_of(rows, random_slope=random_slope, ar1=ar1)
    # Where the bootstrap would not trust the variance, neither do the errors shown beside its own.
    robust = bool(quantiles) or (cohort.family == "poisson" and bootstrap > 0)

    indices, notes, converged = [], list(sparse_notes(cohort, len(terms))), True
    for tau in quantiles or (None,):
        at = "" if tau is None else f" at the {tau:g} quantile"
        with progress_bar(f"Single index{at}", progress), one_blas_thread():
            found = estimate(rows, visits, tau, robust, variance)
        index, converged = found.fitted, converged and found.converged
        notes += found.notes
        if not found.converged:
            notes.append(f"The index{at} was still moving. Try fewer exposures, or logged ones.")
        if not index.identified:
            notes.append(_unidentified(index, at))
            warnings.warn(notes[-1], CoexposeWarning, stacklevel=2)
        elif bootstrap:
            refits = replicate(
                resampled(found.refit, rows),
                bootstrap,
                title=f"Bootstrap of the index{at}",
                seed=seed,
                jobs=jobs if rows.n >= _ROWS_FOR_THREADS else 1,
                progress=progress,
                batch=max(1, _ROWS_IN_A_TASK // rows.n),
            )
            notes += [f"Bootstrap{at}: {note}" for note in refits.notes]
            counts = {"bootstrap refits": len(refits.values), "failed refits": refits.failed}
            index = replace(
                index,
                others=refits.values,
                bootstrapped=True,
                df=min(index.df, refits.df),
                statistics=index.statistics | counts,
            )
        indices.append(index)
    fit = PlsiFit(
        cohort=cohort,
        notes=tuple(notes),
        assumptions=found.allowance.assumptions,
        errors=found.allowance.errors,
        unequal_variances=found.allowance.needed,
        quantiles=quantiles,
        by_quantile=np.ndim(quantile) > 0,  # type: ignore[arg-type]
        indices=tuple(indices),
        mixed=visits is not None,
        random_slope=random_slope,
        ar1=ar1,
        robust=robust,
        settled=converged,
        seed=seed,
    )
    return fit.warn_unless_converged()


def _repeated(cohort: Cohort, terms: int) -> Cohort:
    """A mixed model's rows written out `frequency` times, since it takes one measure at a time."""
    if cohort.frequency is None or visits_of(replace(cohort, frequency=None)) is None:
        return cohort
    counts = cohort.frequency.values.astype(np.int64)
    job = f"A mixed model of the {counts.sum():,} rows that {cohort.frequency.name!r} counts"
    check_memory(job, 40.0 * (terms + 10) * counts.sum(), "Leave out `subject`, or use fewer rows.")
    return replace(cohort.take(np.repeat(np.arange(cohort.n), counts)), frequency=None)


def _unidentified(index: Index, at: str) -> str:
    return (
        f"The index{at} cannot be identified: the data do not rule out a flat link "
        f"(p = {index.statistics['p-value, link is flat']:.2g}, where below {FLAT_LEVEL:g} is "
        "needed), and under a flat link any weights fit equally well. Do not interpret the "
        "weights. The effects shown are those of a straight link, without a bootstrap."
    )
