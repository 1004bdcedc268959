"""`cx.compare`: every suitable method on the same rows."""

import inspect
import warnings
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Unpack

import coexpose as cx
from coexpose.composite.comparison import Comparison, OutcomeComparisons
from coexpose.composite.cross_validation import Refit, cross_validate, reason
from coexpose.composite.effects import has_overall
from coexpose.composite.outcomes import OutcomesFit
from coexpose.composite.wrapper import labelled, samples
from coexpose.data.cells import as_list
from coexpose.data.cohort import Cohort
from coexpose.data.study import Study, cohort_of
from coexpose.errors import CoexposeWarning, InputError, check_choice, check_whole
from coexpose.methods import COHORT_METHODS, SPECIAL_METHODS
from coexpose.regression.variance import Variance, check_variance
from coexpose.results.fit import Fit
from coexpose.sampling.chains import ChainOptions, check_chain_options
from coexpose.sampling.parallel import choose_seed, count_jobs

FOLDS = 5
_SHORT_CHAINS = {"chains": 2, "draws": 100, "ess": 50}
# Held-out rows need only a point prediction.
_QUICK: dict[str, dict[str, Any]] = {
    "plsi": {"bootstrap": 0},
    "qgcomp": {"bootstrap": 0, "measure": None},
}


def compare(
    study: Study,
    methods: Sequence[str] | Mapping[str, Mapping[str, Any]] | None = None,
    *,
    folds: int = FOLDS,
    variance: Variance = None,
    imputations: Any = None,
    seed: int | None = None,
    jobs: int | None = None,
    progress: bool | None = None,
    **chains: Unpack[ChainOptions],
) -> Comparison | OutcomeComparisons:
    """Fit several methods to the same rows, score their predictions, and blend them.

    methods: names, or a dict from each name to its options. Left out, all that suit the study.
    folds: of the cross-validation behind the scores and the stacking weights; 0 for none.

    `variance`, `imputations` and the chains' options go to every method that takes them. A method
    that fails is listed in `failures`, and the others are kept.
    """
    if not isinstance(study, Study):
        cohort_of(study)
    check_folds(folds)
    check_variance(variance)
    check_chain_options("compare", chains)
    if isinstance(imputations, int | float):
        check_whole("imputations", imputations, 2)
    running: dict[str, Any] = {"seed": choose_seed(seed), "jobs": count_jobs(jobs)}
    running["progress"] = progress
    options = {
        name: _shared_options(name, variance, chains) | {"imputations": imputations} | own
        for name, own in _asked(methods).items()
    }
    fits: dict[str, Fit] = {}
    failures, unsuited, errors = {}, {}, []
    for name, own in options.items():
        if any(fit.interrupted for fit in fits.values()) or KeyboardInterrupt in errors:
            failures[name] = "the run was interrupted."
            continue
        try:
            with labelled(name):
                fits[name] = getattr(cx, name)(study, **running | own)
        except KeyboardInterrupt:
            if not fits:
                raise
            errors.append(KeyboardInterrupt)
            failures[name] = "the run was interrupted."
        except Exception as error:
            errors.append(error)  # type: ignore[arg-type]
            why = reason(error).removeprefix(f"{name}: ")
            if methods is None and isinstance(error, InputError):
                unsuited[name] = why
            else:
                failures[name] = why
                warnings.warn(f"{name} failed: {error}", CoexposeWarning, stacklevel=2)
    if not fits:
        raise errors[list(options).index("linear") if "linear" in options else 0]
    stopped = KeyboardInterrupt in errors or any(fit.interrupted for fit in fits.values())
    return compared(study, options, unsuited, 0 if stopped else folds, fits, failures, **running)


def check_folds(folds: int) -> None:
    check_whole("folds", folds, 0 if folds == 0 else 2)


def compared(
    study: Study,
    options: Mapping[str, Mapping[str, Any]],
    unsuited: Mapping[str, str],
    folds: int,
    fits: Mapping[str, Any],
    failures: Mapping[str, str],
    *,
    seed: int,
    jobs: int,
    progress: bool | None,
) -> Comparison | OutcomeComparisons:
    """The comparison of methods that were already fitted, each with its `options`."""

    def one(cohort: Cohort, own: dict[str, Any], refused: dict[str, str]) -> Comparison:
        common = tuple(name for name, fit in own.items() if _on_common_scale(fit, options[name]))
        refits = {name: _refit(name, options[name], seed, folds) for name in common if folds}
        scores, notes = None, [f"{name} was left out. {why}" for name, why in refused.items()]
        notes += [
            f"{name} has no overall effect on the others' scale, so only its selection is compared."
            for name in own
            if name not in common
        ]
        try:
            scores = cross_validate(cohort, refits, folds, seed, jobs, progress) if refits else None
        except (Exception, KeyboardInterrupt) as error:
            why = reason(error) if isinstance(error, Exception) else "it was interrupted."
            notes.append(f"There is no cross-validation: {why}")
            warnings.warn(notes[-1], CoexposeWarning, stacklevel=4)
        if scores is not None:
            notes += [f"{k} could not be cross-validated: {v}" for k, v in scores.failures.items()]
        return Comparison(
            fits=own,
            notes=tuple(notes),
            failures=dict(failures),
            unsuited=refused,
            common=common,
            validation=scores if scores and scores.methods else None,
            seed=seed,
        )

    if not isinstance(next(iter(fits.values())), OutcomesFit):
        return one(cohort_of(study), dict(fits), dict(unsuited))
    each, lost = {}, {}
    for outcome, cohort in study.cohorts.items():
        own = {name: fit.fits[outcome] for name, fit in fits.items() if outcome in fit.fits}
        refused = {name: fit.failures[outcome] for name, fit in fits.items() if name not in own}
        if own:
            each[outcome] = one(cohort, own, dict(unsuited) | refused)
        else:
            lost[outcome] = next(iter(refused.values()))
    return OutcomeComparisons(fits=each, failures=lost)


def _asked(methods: Any) -> dict[str, dict[str, Any]]:
    names = COHORT_METHODS if methods is None else as_list(methods)
    if not names:
        raise InputError("methods is empty. Name at least one, or leave it out for all.")
    asked = {}
    for name in names:
        check_choice("methods", name, (*COHORT_METHODS, *SPECIAL_METHODS))
        asked[name] = methods[name] if isinstance(methods, Mapping) else {}
        if not isinstance(asked[name], Mapping):
            raise InputError(f"The options of {name} must be a dict, such as {{}} for none.")
        method = getattr(cx, name)
        known = [k for k in inspect.signature(method).parameters if k not in ("study", "chains")]
        for option in asked[name]:
            chains = list(ChainOptions.__annotations__)[:-1] * samples(method)
            check_choice(f"{name}'s option", option, [*known, *chains])
    return {name: dict(own) for name, own in asked.items()}


def _shared_options(name: str, variance: Variance, chains: Mapping[str, Any]) -> dict[str, Any]:
    method = getattr(cx, name)
    options: dict[str, Any] = {}
    if "variance" in inspect.signature(method).parameters:
        options["variance"] = variance
    if samples(method):
        options |= chains
        if path := chains.get("checkpoint"):
            options["checkpoint"] = Path(f"{path}.{name}")
    return options


def _on_common_scale(fit: Any, options: Mapping[str, Any]) -> bool:
    other = options.get("quantile") is not None or options.get("link") == "probit"
    return not other and has_overall(fit)


def _refit(name: str, options: Mapping[str, Any], seed: int, folds: int) -> Refit:
    method = getattr(cx, name)
    own = {k: v for k, v in options.items() if k not in ("imputations", "checkpoint")}
    if samples(method):
        own |= {k: min(own.get(k) or most, most) for k, most in _SHORT_CHAINS.items()}
        own["max_time"] = own.get("max_time") and own["max_time"] / folds
    return partial(
        method, **own | _QUICK.get(name, {}) | {"seed": seed, "jobs": 1, "progress": False}
    )
