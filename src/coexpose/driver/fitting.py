"""The driver: for each outcome, each level of the modifier and each imputed copy, one fit."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any, Unpack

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
    """Make the checks, and return the slow work that is left."""
    if isinstance(imputations, Real):
        check_whole("imputations", imputations, 2)
    if isinstance(study, Study) and study.several:
        _check_any_outcome(specification, study.cohorts, imputations)
        return partial(_fit_outcomes, specification, study.cohorts, imputations, run)
    return _plan_outcome(specification, cohort_of(study), imputations, run)


def _check_any_outcome(
    specification: Specification[Any], cohorts: Mapping[str, Cohort], imputations: Imputations
) -> None:
    """An outcome that cannot be fitted is left out, unless none can be."""
    refusals = []
    for name, cohort in cohorts.items():
        try:
            with labelled(f"Outcome {name!r}"):
                return _check_levels(specification, cohort, imputations)
        except InputError as error:
            refusals.append(error)
    raise refusals[0]


def _fit_outcomes(
    specification: Specification[Any],
    cohorts: Mapping[str, Cohort],
    imputations: Imputations,
    run: Run,
) -> Fit:
    from coexpose.composite.outcomes import OutcomesFit

    def attempt(task: tuple[str, Cohort, Run]) -> MixtureFit | str:
        name, cohort, own = task
        try:
            with labelled(f"Outcome {name!r}"):
                return _plan_outcome(specification, cohort, imputations, own)()
        except InputError as error:
            return str(error)

    tasks = [
        (name, cohorts[name], run.of_outcome(k, len(cohorts))) for k, name in enumerate(cohorts)
    ]
    side_by_side = on_cluster() and len(tasks) > 2
    attempts = _on_cluster(attempt, tasks, run) if side_by_side else map(attempt, tasks)
    fits: dict[str, MixtureFit] = {}
    failures = {}
    for name in cohorts:
        if any(fit.interrupted for fit in fits.values()):
            failures[name] = f"Outcome {name!r}: the run was interrupted."
        elif isinstance(result := next(attempts), str):
            failures[name] = result
        else:
            fits[name] = result
    if not fits:
        raise InputError(next(iter(failures.values())))
    for message in failures.values():
        warnings.warn(f"Not fitted. {message}", CoexposeWarning, stacklevel=2)
    return OutcomesFit(fits=fits, failures=failures)


def _on_cluster(
    attempt: Callable[[tuple[str, Cohort, Run]], MixtureFit | str],
    tasks: Sequence[tuple[str, Cohort, Run]],
    run: Run,
) -> Iterator[MixtureFit | str]:
    quiet = [(name, cohort, replace(own, progress=False)) for name, cohort, own in tasks]
    results = []
    with progress_bar("Outcomes", run.progress) as update:
        for result in parallel_map(attempt, quiet, run.jobs):
            results.append(result)
            update(len(results) / len(tasks), f"{len(results)} of {len(tasks)} fitted")
    return iter(results)


def _plan_outcome(
    specification: Specification[Any], cohort: Cohort, imputations: Imputations, run: Run
) -> Job:
    if _needs_copies(specification, cohort, imputations):
        _check_levels(specification, cohort, imputations)
        return partial(_fit_imputed, specification, cohort, imputations, run)
    if cohort.modifier is None:
        return _plan_complete(specification, cohort, run)
    # A fault in the last level is better found before the first is sampled.
    jobs = []
    for k, (label, part) in enumerate(_levels(cohort)):
        with labelled(label):
            jobs.append(_plan_complete(specification, part, _level_run(cohort, k, run)))
    return partial(_fit_levels, cohort, jobs)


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


def _check_levels(
    specification: Specification[Any], cohort: Cohort, imputations: Imputations
) -> None:
    """The checks that need not wait for the imputer."""
    # The imputer gives each person a row of their own, so no method then sees frequencies.
    provided = (*GAPS, "frequency") if _needs_copies(specification, cohort, imputations) else ()
    if cohort.modifier is None:
        check(specification, cohort, provided)
    for label, part in _levels(cohort):
        with labelled(label):
            check(specification, part, provided)


def _fit_imputed(
    specification: Specification[Any], observed: Cohort, imputations: Imputations, run: Run
) -> MixtureFit:
    # Imported here, so that a complete study never waits for the imputer to load.
    from coexpose.driver.copies import fit_copies
    from coexpose.imputation.copies import IMPUTATIONS, choose_imputations
    from coexpose.imputation.levels import share_among_levels

    if imputations is None:
        # Fewer for a sampler, where each copy costs a chain that is long enough for R-hat.
        samples = isinstance(specification, SamplingSpecification)
        imputations = IMPUTATIONS // 2 if samples else IMPUTATIONS
    # All rows are imputed together, by a model in which each level has effects of its own.
    cohort, imputed = choose_imputations(observed, imputations, run.seed, run.progress)
    if cohort.modifier is None:
        return fit_copies(specification, cohort, observed, imputed, run).warn_unless_converged()

    def fit_level(k: int) -> MixtureFit:
        part, own = shares[k]
        level_run = _level_run(observed, k, run)
        if own is None:
            return _plan_complete(specification, part, level_run)()
        return fit_copies(specification, part, part, own, level_run).warn_unless_converged()

    shares = share_among_levels(cohort, imputed)
    return _fit_levels(observed, [partial(fit_level, k) for k in range(len(shares))])


def _labels(cohort: Cohort) -> dict[str, str]:
    """By level of the modifier, how its warnings and errors begin."""
    if cohort.modifier is None:
        return {}
    return {
        level: f"Where {cohort.modifier.name!r} is {level!r}" for level in cohort.modifier.levels
    }


def _levels(cohort: Cohort) -> Iterator[tuple[str, Cohort]]:
    return ((label, cohort.subgroup(k)) for k, label in enumerate(_labels(cohort).values()))


def _level_run(cohort: Cohort, level: int, run: Run) -> Run:
    return run.of_level(level, len(_labels(cohort)))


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
