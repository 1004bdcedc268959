"""The driver: for each outcome, each level of the modifier and each imputed copy, one fit."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any, TypeVar, Unpack

from coexpose.data.cohort import Cohort
from coexpose.data.study import Study, cohort_of
from coexpose.driver.preparing import check, prepare
from coexpose.driver.specification import SamplingSpecification, Specification
from coexpose.errors import CoexposeWarning, InputError, check_whole
from coexpose.results.fit import Fit
from coexpose.results.mixture import MixtureFit
from coexpose.sampling.caught import labelled
from coexpose.sampling.parallel import on_cluster, parallel_map
from coexpose.sampling.progress import progress_bar
from coexpose.sampling.run import ChainOptions, Run

T = TypeVar("T")

# How many copies to draw, or the user's own completed tables.
Imputations = int | Sequence[Any] | None
Job = Callable[[], MixtureFit]

GAPS = ("non-detects", "non-detects in the outcome", "missing exposures", "missing covariates")


def fit_study(
    specification: Specification[Any],
    study: Study | Cohort,
    imputations: Imputations = None,
    seed: int | None = None,
    jobs: int | None = None,
    progress: bool | None = None,
    **chains: Unpack[ChainOptions],
) -> Any:
    """The method's own fit, or one that pools or stacks several and has the same tables."""
    run = Run.of(specification.name, seed, jobs, progress, chains)
    return plan(specification, study, imputations, run)()


def plan(
    specification: Specification[Any], study: Study | Cohort, imputations: Imputations, run: Run
) -> Callable[[], Fit]:
    """Do all that may refuse the study, imputation included, and return the slow work left."""
    check_imputations(imputations)
    if isinstance(study, Study) and study.several:
        return _plan_outcomes(specification, study.cohorts, imputations, run)
    return _plan_outcome(specification, cohort_of(study), imputations, run)


def check_imputations(imputations: Imputations) -> None:
    if isinstance(imputations, Real):
        check_whole("imputations", imputations, 2)


def _plan_outcomes(
    specification: Specification[Any],
    cohorts: Mapping[str, Cohort],
    imputations: Imputations,
    run: Run,
) -> Callable[[], Fit]:
    """An outcome that cannot be fitted is left out, unless none can be.

    Outcomes are planned now only until one passes. The rest wait their turn, as they may be many.
    """
    side_by_side = on_cluster() and len(cohorts) > 2
    each = replace(run, progress=False) if side_by_side else run
    jobs: dict[str, Job] = {}
    failures: dict[str, str] = {}
    for k, (name, cohort) in enumerate(cohorts.items()):
        planned = partial(
            _plan_outcome, specification, cohort, imputations, each.of_outcome(k, len(cohorts))
        )
        if jobs:
            jobs[name] = partial(_plan_and_run, planned)
        elif isinstance(job := _attempt((name, planned)), str):
            failures[name] = job
        else:
            jobs[name] = job
    if not jobs:
        raise InputError(next(iter(failures.values())))
    return partial(_fit_outcomes, jobs, failures, run if side_by_side else None)


def _plan_and_run(planned: Callable[[], Job]) -> MixtureFit:
    return planned()()


def _attempt(task: tuple[str, Callable[[], T]]) -> T | str:
    """The result of some work on an outcome, or why that outcome is refused."""
    name, work = task
    try:
        with labelled(f"Outcome {name!r}"):
            return work()
    except InputError as error:
        return str(error)


def _fit_outcomes(
    jobs: Mapping[str, Job], refused: Mapping[str, str], on_workers: Run | None
) -> Fit:
    from coexpose.composite.outcomes import OutcomesFit

    results = map(_attempt, jobs.items()) if on_workers is None else _on_workers(jobs, on_workers)
    fits: dict[str, MixtureFit] = {}
    failures = dict(refused)
    for name in jobs:
        if any(fit.interrupted for fit in fits.values()):
            failures[name] = f"Outcome {name!r}: the run was interrupted."
        elif isinstance(result := next(results), str):
            failures[name] = result
        else:
            fits[name] = result
    if not fits:
        raise InputError(next(iter(failures.values())))
    for message in failures.values():
        warnings.warn(f"Not fitted. {message}", CoexposeWarning, stacklevel=2)
    return OutcomesFit(fits=fits, failures=failures)


def _on_workers(jobs: Mapping[str, Job], run: Run) -> Iterator[MixtureFit | str]:
    results: list[MixtureFit | str] = []
    with progress_bar("Outcomes", run.progress) as update:
        for result in parallel_map(_attempt, jobs.items(), run.jobs):
            results.append(result)
            update(len(results) / len(jobs), f"{len(results)} of {len(jobs)} fitted")
    return iter(results)


def _plan_outcome(
    specification: Specification[Any], cohort: Cohort, imputations: Imputations, run: Run
) -> Job:
    if _needs_copies(specification, cohort, imputations):
        _check_before_imputing(specification, cohort)
        return _plan_imputed(specification, cohort, imputations, run)
    if cohort.modifier is None:
        return _plan_complete(specification, cohort, run)
    return _plan_levels(
        cohort, run, lambda k, own: _plan_complete(specification, cohort.subgroup(k), own)
    )


def _plan_complete(specification: Specification[Any], cohort: Cohort, run: Run) -> Job:
    prepared = prepare(specification, cohort)

    def job() -> MixtureFit:
        fit = specification.run(prepared.problem, run)
        return prepared.with_design(fit).warn_unless_converged()

    return job


def _needs_copies(
    specification: Specification[Any], cohort: Cohort, imputations: Imputations
) -> bool:
    """Whether the user gave completed tables, or there are gaps that the method cannot take."""
    if imputations is not None and not isinstance(imputations, Real):
        return True
    return bool(set(cohort.features) & set(GAPS) - set(specification.honoured(cohort)))


def _check_before_imputing(specification: Specification[Any], cohort: Cohort) -> None:
    # The imputer gives each person a row of their own, so no method then sees frequencies.
    provided = (*GAPS, "frequency")
    if cohort.modifier is None:
        check(specification, cohort, provided)
    for k, label in enumerate(_labels(cohort).values()):
        with labelled(label):
            check(specification, cohort.subgroup(k), provided)


def _plan_imputed(
    specification: Specification[Any], observed: Cohort, imputations: Imputations, run: Run
) -> Job:
    # Imported here, so that a complete study never waits for the imputer to load.
    from coexpose.driver.copies import plan_copies
    from coexpose.imputation.copies import IMPUTATIONS, choose_imputations
    from coexpose.imputation.levels import share_among_levels

    if imputations is None:
        # Fewer for a sampler, where each copy costs a chain that is long enough for R-hat.
        samples = isinstance(specification, SamplingSpecification)
        imputations = IMPUTATIONS // 2 if samples else IMPUTATIONS
    # All rows are imputed together, by a model in which each level has effects of its own.
    cohort, imputed = choose_imputations(observed, imputations, run.seed, run.progress)
    if cohort.modifier is None:
        return plan_copies(specification, cohort, observed, imputed, run)
    shares = share_among_levels(cohort, imputed)

    def plan_level(k: int, own: Run) -> Job:
        part, share = shares[k]
        if share is None:
            return _plan_complete(specification, part, own)
        return plan_copies(specification, part, part, share, own)

    return _plan_levels(observed, run, plan_level)


def _labels(cohort: Cohort) -> dict[str, str]:
    """By level of the modifier, how its warnings and errors begin."""
    if cohort.modifier is None:
        return {}
    return {
        level: f"Where {cohort.modifier.name!r} is {level!r}" for level in cohort.modifier.levels
    }


def _plan_levels(cohort: Cohort, run: Run, plan_level: Callable[[int, Run], Job]) -> Job:
    """A fault in the last level is better found before the first is sampled."""
    labels, jobs = _labels(cohort), []
    for k, label in enumerate(labels.values()):
        with labelled(label):
            jobs.append(plan_level(k, run.of_level(k, len(labels))))
    return partial(_fit_levels, cohort, jobs)


def _fit_levels(cohort: Cohort, jobs: Sequence[Job]) -> MixtureFit:
    from coexpose.composite.subgroups import SubgroupFit

    assert cohort.modifier is not None
    fits: dict[str, MixtureFit] = {}
    for (level, label), job in zip(_labels(cohort).items(), jobs, strict=True):
        if any(fit.interrupted for fit in fits.values()):
            raise KeyboardInterrupt  # some of the levels are no result
        with labelled(label):
            fits[level] = job()
    name = cohort.modifier.name
    notes = [f"{name} = {level}: {note}" for level, fit in fits.items() for note in fit.notes]
    return SubgroupFit(cohort=cohort, fits=fits, notes=tuple(notes))
