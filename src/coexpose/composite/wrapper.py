"""The decorator that lets a cohort method take a modifier and several outcomes."""

import inspect
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial, wraps
from pathlib import Path
from typing import Any, TypeVar, cast

from coexpose.data.cohort import Cohort
from coexpose.data.study import Study, cohort_of
from coexpose.errors import CoexposeWarning, InputError, check_between
from coexpose.imputation.wrapper import resumed_seed
from coexpose.results.fit import Fit
from coexpose.results.mixture import MixtureFit
from coexpose.sampling.caught import caught_warnings
from coexpose.sampling.parallel import on_cluster, parallel_map, stream
from coexpose.sampling.progress import checks_only, progress_bar

Method = TypeVar("Method", bound=Callable[..., MixtureFit])
Call = Callable[..., Any]


def splitting(method: Method) -> Method:
    """Fit each outcome, and within it each level of the modifier. Put this above `imputing`."""

    @wraps(method)
    def wrapped(study: Any, *arguments: Any, **options: Any) -> Fit:
        def call(cohort: Cohort, **changed: Any) -> MixtureFit:
            return method(cohort, *arguments, **changed)

        def one_outcome(cohort: Cohort, **changed: Any) -> MixtureFit:
            if cohort.modifier is None:
                return call(cohort, **changed)
            return _by_level(call, cohort, changed, vars(method)["gaps"], samples(method))

        if isinstance(study, Study) and study.several:
            return _by_outcome(one_outcome, study.cohorts, options)
        if cohort_of(study).modifier is None:
            return method(study, *arguments, **options)
        return one_outcome(cohort_of(study), **options)

    return cast(Method, wrapped)


def samples(method: Call) -> bool:
    """Whether a method runs chains, and so takes their options."""
    parameters = inspect.signature(method).parameters.values()
    return any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)


@contextmanager
def labelled(label: str) -> Iterator[None]:
    """Say which of several fits each warning and error is about."""
    try:
        with caught_warnings() as caught:
            yield
    except InputError as error:
        raise InputError(f"{label}: {error}") from None
    for warning in caught:
        warnings.warn(f"{label}: {warning}", type(warning), stacklevel=3)


def _shares(options: dict[str, Any], count: int, kind: str) -> list[dict[str, Any]]:
    """Each fit's options: a checkpoint of its own, and an equal part of the time."""
    shared = options | {"seed": resumed_seed(options)}
    if options.get("max_time") is not None:
        check_between("max_time", options["max_time"], 0)
        shared["max_time"] = options["max_time"] / count
    if options.get("checkpoint") is None:
        return [shared] * count
    # The first keeps the user's path, where a resumed run looks for its seed.
    paths = [Path(f"{options['checkpoint']}.{kind}{k + 1}") for k in range(1, count)]
    return [shared, *(shared | {"checkpoint": path} for path in paths)]


def _by_outcome(call: Call, cohorts: Mapping[str, Cohort], options: dict[str, Any]) -> Fit:
    from coexpose.composite.outcomes import OutcomesFit

    fits: dict[str, MixtureFit] = {}
    errors = {}
    shares = _shares(options, len(cohorts), "outcome")
    attempts = _attempts(call, list(zip(cohorts.items(), shares, strict=True)))
    for name in cohorts:
        if any(fit.interrupted for fit in fits.values()):
            errors[name] = f"Outcome {name!r}: the run was interrupted."
        elif isinstance(result := next(attempts), str):
            errors[name] = result
        else:
            fits[name] = result
    if not fits:
        raise InputError(next(iter(errors.values())))
    for message in errors.values():
        warnings.warn(f"Not fitted. {message}", CoexposeWarning, stacklevel=3)
    return OutcomesFit(fits=fits, failures=errors)


def _attempts(call: Call, tasks: list[Any]) -> Iterator[Any]:
    """Each outcome's fit, or why it has none. On a cluster, all but the first run side by side."""

    def attempt(task: Any, **changes: Any) -> Any:
        (name, cohort), own = task
        try:
            with labelled(f"Outcome {name!r}"):
                return call(cohort, **own | changes)
        except InputError as error:
            return str(error)

    options = tasks[0][1]
    if not on_cluster() or len(tasks) < 3:
        yield from map(attempt, tasks)
        return
    # The first is fitted from here, so that a bad option is refused before anything is sent.
    results = [attempt(tasks[0])]
    if not getattr(results[0], "interrupted", False):
        with progress_bar("Outcomes", options.get("progress")) as update:
            quiet = partial(attempt, progress=False)
            for result in parallel_map(quiet, tasks[1:], options.get("jobs")):
                results.append(result)
                update(len(results) / len(tasks), f"{len(results)} of {len(tasks)} fitted")
    yield from results


def _by_level(
    call: Call, cohort: Cohort, options: dict[str, Any], gaps: set[str], sampled: bool
) -> MixtureFit:
    from coexpose.composite.levels import level_studies
    from coexpose.composite.subgroups import SubgroupFit

    assert cohort.modifier is not None
    name, levels = cohort.modifier.name, cohort.modifier.levels
    shares = _shares(options, len(levels), "level")
    seed, labels = shares[0]["seed"], [f"Where {name!r} is {level!r}" for level in levels]
    parts = level_studies(
        cohort, gaps, options.get("imputations"), seed, options.get("progress"), sampled
    )
    jobs = []
    for k, ((part, copies), own) in enumerate(zip(parts, shares, strict=True)):
        own_seed = int(stream(seed, 0, 0, 1, k).integers(2**31)) if k else seed
        jobs.append((part, own | {"seed": own_seed, "imputations": copies}))
    # A fault in the last level is better found before the first is sampled.
    for label, (part, own) in list(zip(labels, jobs, strict=True))[1:] if sampled else ():
        with labelled(label), caught_warnings(), checks_only():
            call(part, **own)
    fits: dict[str, MixtureFit] = {}
    for level, label, (part, own) in zip(levels, labels, jobs, strict=True):
        if any(fit.interrupted for fit in fits.values()):
            raise KeyboardInterrupt  # some of the levels are no result
        with labelled(label):
            fits[level] = call(part, **own)
    notes = [f"{name} = {level}: {note}" for level, fit in fits.items() for note in fit.notes]
    return SubgroupFit(cohort=cohort, fits=fits, notes=tuple(notes))
