"""Fitting a method to every imputed copy of a cohort."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from coexpose.data.cohort import Cohort
from coexpose.driver.preparing import Prepared, prepare
from coexpose.driver.specification import SamplingSpecification, Specification
from coexpose.imputation.copies import ImputedValues, typical
from coexpose.imputation.fit import ImputedFit
from coexpose.results.mixture import MixtureFit
from coexpose.sampling.caught import caught_warnings
from coexpose.sampling.chains import sample_copies
from coexpose.sampling.diagnostics import side_by_side
from coexpose.sampling.parallel import parallel_map
from coexpose.sampling.posterior import Posterior
from coexpose.sampling.progress import progress_bar
from coexpose.sampling.run import Run


def fit_copies(
    specification: Specification[Any],
    cohort: Cohort,
    observed: Cohort,
    imputed: ImputedValues,
    run: Run,
) -> ImputedFit:
    """`cohort` has the rows that were `imputed`, and `observed` those of the user's study."""
    middle = typical(cohort, imputed)
    copies = [middle.filled(values) for values in imputed.values]
    posterior = None
    with caught_warnings() as caught:
        if isinstance(specification, SamplingSpecification):
            fits, posterior = _sampled_together(specification, copies, run)
        else:
            fits = _in_turn(specification, copies, run)
    for warning in {_gist(str(warning)): warning for warning in caught}.values():
        warnings.warn(warning, stacklevel=2)
    return ImputedFit(
        cohort=middle,
        posterior=posterior,
        notes=_notes(fits),
        copies=tuple(fits),
        observed=observed,
        supplied=imputed.supplied,
        settled=imputed.settled,
        seed=run.seed,
    )


def _in_turn(
    specification: Specification[Any], copies: Sequence[Cohort], run: Run
) -> list[MixtureFit]:
    """A method that resamples has its own use for the workers."""

    def fit(number: int) -> MixtureFit:
        prepared = prepare(specification, copies[number])
        own = replace(run.of_copy(number), copies=len(copies), progress=False)
        return prepared.with_design(specification.run(prepared.problem, own))

    fits = []
    with progress_bar("Imputed copies", run.progress) as update:
        for found in parallel_map(fit, range(len(copies)), 1):
            fits.append(found)
            update(len(fits) / len(copies), f"{len(fits)} of {len(copies)} fitted")
    return fits


def _sampled_together(
    specification: SamplingSpecification, copies: Sequence[Cohort], run: Run
) -> tuple[list[MixtureFit], Posterior]:
    """Each copy's fit, and the monitored draws with each copy as a chain."""
    prepared = list(parallel_map(partial(prepare, specification), copies, run.jobs))
    posteriors = sample_copies([one.problem.sampler for one in prepared], run)
    fits = list(parallel_map(_finished, zip(prepared, posteriors, strict=True), run.jobs))
    # One chain alone proves nothing, so each copy bears the verdict on them all.
    kept = [fit.posterior for fit in fits if fit.posterior]
    kept = [replace(posterior, ending=posteriors[-1].ending, ess=run.ess) for posterior in kept]
    fits = [replace(fit, posterior=own) for fit, own in zip(fits, kept, strict=True)]
    return fits, replace(kept[0], draws=side_by_side([own.draws for own in kept], kept[0].labels))


def _finished(pair: tuple[Prepared, Posterior]) -> MixtureFit:
    prepared, posterior = pair
    return prepared.with_design(prepared.problem.finish(posterior))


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
