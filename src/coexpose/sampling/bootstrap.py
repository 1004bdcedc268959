"""Refitting a model to resamples of a cohort's independent units.

A resample is a multiplier for each row, so no data are copied: `family.resampled(counts)` applies
it on top of the frequencies and sampling weights that the rows already have.
"""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from coexpose.arrays import Array
from coexpose.data.cohort import Cohort
from coexpose.data.units import Units
from coexpose.errors import InputError
from coexpose.numerics.identifiability import FitError
from coexpose.sampling.parallel import parallel_map, stream
from coexpose.sampling.progress import progress_bar
from coexpose.sampling.run import Run

MOST_FAILED = 0.2  # beyond this share, the refits that are left are no fair sample
FEWEST_SHARED = 10  # resamples for one imputed copy


@dataclass(frozen=True)
class Refits:
    values: Array  # (successful refits, ...)
    failed: int
    df: int  # of their variance, once any imputed copies are pooled

    @property
    def total(self) -> int:
        return len(self.values) + self.failed

    @property
    def notes(self) -> tuple[str, ...]:
        """For the fit's notes."""
        note = f"{self.failed} of {self.total} resamples could not be fitted, and were left out."
        return (note,) if self.failed else ()


def replicate(
    work: Callable[[np.random.Generator], Array],
    number: int,
    run: Run,
    *,
    title: str,
    terms: Sequence[str] | None = None,
    batch: int = 10,
    in_parallel: bool = True,
) -> Refits:
    """Call `work` with `number` random streams, `batch` of them to a task.

    A `FitError` counts as a failure; too many are refused, with the commonest reason worded in
    the design's `terms`. Choose `batch` so that a task takes about a tenth of a second.

    Pooling averages the variances of imputed copies, so that together they need hardly more
    resamples than one fit does. They share twice the `number`.
    """
    jobs = run.jobs if in_parallel else 1
    share = min(number, max(FEWEST_SHARED, math.ceil(2 * number / run.copies)))

    def attempt(numbers: range) -> list[Array | FitError]:
        results: list[Array | FitError] = []
        for k in numbers:
            try:
                results.append(work(stream(run.seed, k)))
            except FitError as error:
                results.append(error.with_traceback(None))
        return results

    values, failures = [], []
    with progress_bar(title, run.progress) as update:
        # In a small share, too many may fail by chance, so it takes the full number to refuse.
        for part in (range(share), range(share, number)):
            batches = [part[k : k + batch] for k in range(0, len(part), batch)]
            for results in parallel_map(attempt, batches, jobs):
                values += [result for result in results if not isinstance(result, FitError)]
                failures += [result for result in results if isinstance(result, FitError)]
                done = len(values) + len(failures)
                update(done / part.stop, f"{done} of {part.stop} resamples")
            if len(failures) <= MOST_FAILED * part.stop:
                return Refits(np.array(values), len(failures), run.copies * (len(values) - 1))
    reasons = Counter(str(e) if terms is None else e.explain(terms) for e in failures)
    raise InputError(
        f"{title}: {len(failures)} of {number} resamples could not be fitted, so the data are "
        f"too sparse for this model. The commonest reason: {reasons.most_common(1)[0][0]}"
    )


def resampled(
    refit: Callable[[Array], Array], cohort: Cohort
) -> Callable[[np.random.Generator], Array]:
    """The bootstrap as work for `replicate`: `refit` gets each resample's (n,) multipliers."""
    units = Units.of(cohort)
    return lambda rng: refit(units.resample(rng)[0])
