"""The decorator that lets a cohort method take non-detects and blanks."""

import inspect
import re
import warnings
from collections.abc import Callable, Collection, Sequence
from functools import wraps
from numbers import Real
from pathlib import Path
from typing import Any, TypeVar, cast

from coexpose.data.cohort import Cohort
from coexpose.data.study import cohort_of
from coexpose.errors import ConvergenceWarning, check_whole
from coexpose.results.mixture import MixtureFit
from coexpose.sampling.caught import caught_warnings
from coexpose.sampling.parallel import choose_seed
from coexpose.sampling.progress import checks_only
from coexpose.storage.netcdf import read_record

Method = TypeVar("Method", bound=Callable[..., MixtureFit])

GAPS = {"non-detects", "non-detects in the outcome", "missing exposures", "missing covariates"}
_DOC = """

    Non-detects, and blanks under missing="impute", are imputed, and the fits of the copies pooled.
    `imputations` is how many copies (20, or 10 for a sampler), or a list of completed tables.
    """


def imputing(*, besides: Collection[str] = ()) -> Callable[[Method], Method]:
    """Fit imputed copies, if the study has gaps `besides` those that the method takes itself.

    The method sees only complete cohorts. Put this below `splitting` and above `surveying`.
    """

    def decorate(method: Method) -> Method:
        signature = inspect.signature(method)
        named = [p for p in signature.parameters.values() if p.kind is not p.VAR_KEYWORD]
        chain_options = list(signature.parameters.values())[len(named) :]

        @wraps(method)
        def wrapped(study: Any, *arguments: Any, imputations: Any = None, **options: Any) -> Any:
            cohort = cohort_of(study)
            if not needs_copies(cohort, imputations, GAPS - set(besides)):
                return method(study, *arguments, **options)

            def fit(copy: Cohort, **changed: Any) -> MixtureFit:
                return method(copy, *arguments, **changed)

            pooled = _pooled_fit(fit, cohort, imputations, options, bool(chain_options))
            return pooled.warn_unless_converged()

        extra = inspect.Parameter("imputations", inspect.Parameter.KEYWORD_ONLY, default=None)
        vars(wrapped)["__signature__"] = signature.replace(
            parameters=[*named, extra, *chain_options]
        )
        vars(wrapped)["gaps"] = GAPS - set(besides)
        wrapped.__doc__ = (method.__doc__ or "").rstrip() + _DOC
        return cast(Method, wrapped)

    return decorate


def needs_copies(cohort: Cohort, imputations: Any, gaps: set[str]) -> bool:
    """Whether the cohort has any of the `gaps`, or else the user has given completed tables."""
    if isinstance(imputations, Real):
        check_whole("imputations", imputations, 2)
    elif imputations is not None:
        return True
    return bool(gaps & set(cohort.features))


def _pooled_fit(
    fit: Callable[..., MixtureFit],
    observed: Cohort,
    imputations: Any,
    options: dict[str, Any],
    samples: bool,
) -> MixtureFit:
    # Imported here, so that a complete study never waits for the imputer to load.
    from coexpose.imputation import copies, runs
    from coexpose.imputation.fit import ImputedFit

    def check(rough: Cohort) -> None:
        with caught_warnings(), checks_only():
            fit(rough, **options | {"seed": seed})

    seed = resumed_seed(options)
    cohort, fills = copies.choose_fills(
        observed, imputations, seed, options.get("progress"), samples, check
    )
    typical = copies.typical(cohort, fills)
    job = runs.Job(fit, [typical.filled(values) for values in fills.values], options, seed)
    with caught_warnings() as caught:
        fits, posterior = runs.sample_each(job) if samples else runs.fit_each(job)
    for warning in {_gist(str(warning)): warning for warning in caught}.values():
        if not isinstance(warning, ConvergenceWarning):
            warnings.warn(warning, stacklevel=3)
    return ImputedFit(
        cohort=typical,
        posterior=posterior,
        notes=_notes(fits),
        copies=tuple(fits),
        observed=observed,
        supplied=fills.supplied,
        settled=fills.settled,
        seed=seed,
    )


def resumed_seed(options: dict[str, Any]) -> int:
    """A resumed run must draw the copies that it drew before."""
    seed, path = options.get("seed"), options.get("checkpoint")
    if seed is None and path is not None and Path(path).expanduser().exists():
        return read_record(path, "checkpoint").seed
    return choose_seed(seed)


def _gist(message: str) -> str:
    """What the copies' messages have in common, when they differ only in their figures."""
    return re.sub(r"\b\d[\d.,]*", "", message)


def _notes(fits: Sequence[MixtureFit]) -> tuple[str, ...]:
    alike: dict[str, dict[int, str]] = {}
    for number, fit in enumerate(fits):
        for note in fit.notes:
            alike.setdefault(_gist(note), {})[number] = note
    notes = []
    for found in alike.values():
        note, same = next(iter(found.values())), len(set(found.values())) == 1
        figures = "" if same else ", each with its own figures"
        where = f" (In {len(found)} of the {len(fits)} imputed copies{figures}.)"
        notes.append(note if same and len(found) == len(fits) else note + where)
    return tuple(notes)
