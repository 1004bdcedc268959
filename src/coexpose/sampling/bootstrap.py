"""Refitting a model to resamples of a cohort's independent units.

A resample is a multiplier for each row, so no data are copied: `family.resampled(counts)` applies
it on top of the frequencies and sampling weights that the rows already have.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from coexpose.arrays import Array
from coexpose.data.cohort import Cohort
from coexpose.errors import InputError
from coexpose.numerics.identifiability import FitError
from coexpose.sampling.parallel import choose_seed, parallel_map, stream
from coexpose.sampling.progress import progress_bar

MOST_FAILED = 0.2  # beyond this share, the refits that are left are no fair sample


@dataclass(frozen=True)
class Units:
    """What was sampled independently: rows, subjects or a survey's primary sampling units."""

    of_row: Array  # (n,) codes 0, 1, ...
    copies: Array | None = None  # (units,) how many identical units each one stands for
    strata: Array | None = None  # (units,) codes; a survey's unit may hold no analysed row

    @classmethod
    def of(cls, cohort: Cohort) -> Self:
        if cohort.stratum_sizes is not None:
            return cls._surveyed(cohort, cohort.stratum_sizes)
        if cohort.subject is not None:
            return cls(np.unique(cohort.subject.values, return_inverse=True)[1])
        copies = None if cohort.frequency is None else cohort.frequency.values.astype(np.int64)
        return cls(np.arange(cohort.n), copies)

    @classmethod
    def _surveyed(cls, cohort: Cohort, sizes: Array) -> Self:
        """The units that hold rows, then those of the design that hold none."""
        strata = np.zeros(cohort.n) if cohort.strata is None else cohort.strata.values
        strata, cluster = strata.astype(np.int64), cohort.psu or cohort.subject
        of_row = np.arange(cohort.n)
        if cluster is not None:
            pairs = cluster.values.astype(np.int64) * len(sizes) + strata
            pairs, of_row = np.unique(pairs, return_inverse=True)
            strata = pairs % len(sizes)
        if cluster is not cohort.psu:  # subjects are the units, and `sizes` counts rows
            return cls(of_row, strata=strata)
        absent = (sizes - np.bincount(strata, minlength=len(sizes))).clip(0)
        return cls(of_row, strata=np.r_[strata, np.repeat(np.arange(len(sizes)), absent)])

    @property
    def size(self) -> int:
        return int(self.of_row.max()) + 1 if self.strata is None else len(self.strata)

    def resample(self, rng: np.random.Generator, resamples: int = 1) -> Array:
        """(resamples, n) multipliers, each with mean one."""
        if self.strata is not None:
            # Rao and Wu (1988): m - 1 of a stratum's m units, which suits even m = 2.
            counts = np.ones((resamples, self.size))
            for stratum in np.unique(self.strata):
                members = np.flatnonzero(self.strata == stratum)
                if (m := len(members)) > 1:
                    counts[:, members] = _tally(rng, resamples, m, m - 1) * m / (m - 1)
                else:  # a stratum's only unit is in or out, so that it still adds its variance
                    counts[:, members] = 2 * rng.integers(2, size=(resamples, 1))
        elif self.copies is not None:
            total = self.copies.sum()
            counts = rng.multinomial(total, self.copies / total, resamples) / self.copies
        else:
            counts = _tally(rng, resamples, self.size, self.size).astype(float)
        return counts.take(self.of_row, axis=1)

    def split(self, rng: np.random.Generator, share: float) -> Array:
        """(n,) how much of each row falls in a random `share` of the units: 0 or 1, or a
        fraction of its copies."""
        if self.copies is None:
            return (rng.permutation(self.size) < round(share * self.size))[self.of_row] * 1.0
        taken = rng.multivariate_hypergeometric(self.copies, round(share * self.copies.sum()))
        return (taken / self.copies)[self.of_row]


def _tally(rng: np.random.Generator, resamples: int, units: int, draws: int) -> Array:
    """(resamples, units) counts of draws with replacement."""
    drawn = rng.integers(units, size=(resamples, draws)) + units * np.arange(resamples)[:, None]
    return np.bincount(drawn.ravel(), minlength=resamples * units).reshape(resamples, units)


@dataclass(frozen=True)
class Refits:
    values: Array  # (successful refits, ...)
    failed: int
    seed: int

    @property
    def notes(self) -> tuple[str, ...]:
        """For the fit's notes."""
        total = len(self.values) + self.failed
        note = f"{self.failed} of {total} resamples could not be fitted, and were left out."
        return (note,) if self.failed else ()


def replicate(
    work: Callable[[np.random.Generator], Array],
    number: int,
    *,
    title: str,
    terms: Sequence[str] | None = None,
    seed: int | None = None,
    jobs: int | None = None,
    progress: bool | None = None,
    batch: int = 10,
    processes: bool = False,
) -> Refits:
    """Call `work` with `number` random streams, `batch` of them to a task.

    A `FitError` counts as a failure; too many are refused, with the commonest reason worded in
    the design's `terms`. Choose `batch` so that a task takes about a tenth of a second.
    """
    chosen = choose_seed(seed)

    def attempt(first: int) -> list[Array | FitError]:
        results: list[Array | FitError] = []
        for k in range(first, min(first + batch, number)):
            try:
                results.append(work(stream(chosen, k)))
            except FitError as error:
                results.append(error.with_traceback(None))
        return results

    values, failures = [], []
    with progress_bar(title, progress) as update:
        for results in parallel_map(attempt, range(0, number, batch), jobs, processes=processes):
            values += [result for result in results if not isinstance(result, FitError)]
            failures += [result for result in results if isinstance(result, FitError)]
            done = len(values) + len(failures)
            update(done / number, f"{done} of {number} resamples")
    if len(failures) > MOST_FAILED * number:
        reasons = Counter(str(e) if terms is None else e.explain(terms) for e in failures)
        raise InputError(
            f"{title}: {len(failures)} of {number} resamples could not be fitted, so the data are "
            f"too sparse for this model. The commonest reason: {reasons.most_common(1)[0][0]}"
        )
    return Refits(np.array(values), len(failures), chosen)


def resampled(
    refit: Callable[[Array], Array], cohort: Cohort
) -> Callable[[np.random.Generator], Array]:
    """The bootstrap as work for `replicate`: `refit` gets each resample's (n,) multipliers."""
    units = Units.of(cohort)
    return lambda rng: refit(units.resample(rng)[0])
