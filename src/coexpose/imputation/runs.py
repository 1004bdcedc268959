"""Fitting a method to every imputed copy."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from coexpose.data.cohort import Cohort
from coexpose.imputation.diagnostics import side_by_side, within_copies
from coexpose.results.mixture import MixtureFit
from coexpose.sampling.bootstrap import shared_among
from coexpose.sampling.chains import Relay
from coexpose.sampling.diagnostics import RHAT_LIMIT
from coexpose.sampling.parallel import count_jobs, parallel_map, stream
from coexpose.sampling.posterior import Ending, Posterior
from coexpose.sampling.progress import progress_bar

T = TypeVar("T")

FEWEST_DRAWS = 50  # in a later copy's chain


@dataclass(frozen=True)
class Job:
    """`fit(cohort, **options)` is the user's call of the method."""

    fit: Callable[..., MixtureFit]
    cohorts: Sequence[Cohort]
    options: dict[str, Any]
    seed: int

    def one(self, number: int, **changes: Any) -> MixtureFit:
        # The first copy has the user's seed, so that its checkpoint records it.
        seed = int(stream(self.seed, 0, 0, 0, number).integers(2**31)) if number else self.seed
        fit = self.fit(self.cohorts[number], **self.options | changes | {"seed": seed})
        if fit.interrupted:
            raise KeyboardInterrupt  # some of the copies are no result
        return fit

    def each(self, work: Callable[[int], T], first: int, jobs: int | None) -> list[T]:
        fits, total = [], len(self.cohorts)
        with progress_bar("Imputed copies", self.options.get("progress")) as update:
            for done, fit in enumerate(parallel_map(work, range(first, total), jobs), first + 1):
                fits.append(fit)
                update(done / total, f"{done} of {total} fitted")
        return fits


def fit_each(job: Job) -> tuple[list[MixtureFit], None]:
    """In turn, since a method that resamples has its own use for the workers."""

    def work(number: int) -> MixtureFit:
        with shared_among(len(job.cohorts)):
            return job.one(number, progress=False)

    return job.each(work, 0, 1), None


def sample_each(job: Job) -> tuple[list[MixtureFit], Posterior]:
    """The first copy is an ordinary run. Each other is one chain that starts where that ended.

    Those chains are lengthened together, until the pooled diagnostics pass.
    """
    options, m = job.options, len(job.cohorts)
    target, fixed, allowed = options.get("ess", 400), options.get("draws"), options.get("max_time")
    deadline = allowed and time.monotonic() + allowed
    start = Relay()
    first = job.one(0, ess=target / m, relay=start, max_time=allowed and allowed / 3)
    pilot, table = _run(first), first.diagnostics()
    most = fixed or min(start.caps)
    draws = fixed or min(most, _first_length(pilot, table["ess_bulk"].min(), target / m))
    paused: list[dict[str, Any]] = [{} for _ in range(m - 1)]
    workers = min(count_jobs(options.get("jobs")), m - 1)

    provisional = not fixed and pilot.converged and getattr(first, "effects", "") == "calibrated"

    def later(number: int) -> tuple[MixtureFit, dict[str, Any]]:
        turned = [[*run[number % len(run) :], *run[: number % len(run)]] for run in start.finished]
        path = options.get("checkpoint")
        left = deadline and max(deadline - time.monotonic(), 1e-3)
        fit = job.one(
            number,
            chains=1,
            draws=draws,
            ess=target / m,
            jobs=1,
            progress=False,
            relay=Relay(turned, paused[number - 1], provisional=provisional),
            checkpoint=path and Path(f"{path}.copy{number + 1}"),
            max_time=left and left / math.ceil((m - number) / workers),
        )
        return fit, paused[number - 1]  # on a cluster, it is a copy that was filled

    failing: Sequence[str] = ()
    while True:
        others, paused[:] = zip(*job.each(later, 1, workers), strict=True)
        fits = [first, *others]
        runs = [_run(fit) for fit in fits]
        shortfall, failing = _shortfall(table, runs[1:], draws, target, failing)
        ending: Ending = "converged" if shortfall <= 1 else "draws" if fixed else "max_draws"
        if ending != "converged" and any(run.ending == "max_time" for run in runs):
            ending = "max_time"
        if ending != "max_draws" or not pilot.converged or draws >= most:
            break
        # The worst of many noisy shortfalls overstates the need, so go only part of the way.
        draws = min(most, math.ceil(draws * min(2.0, max(1.2, math.sqrt(shortfall)))))
    if provisional:
        # The chains are long enough, so this pass takes no step, and only calibrates their effects.
        provisional = False
        fits = [first, *(fit for fit, _ in job.each(later, 1, workers))]
        runs = [_run(fit) for fit in fits]
    # One chain alone proves nothing, so each copy bears the verdict on them all.
    fits = [replace(f, posterior=replace(_run(f), ending=ending, ess=target)) for f in fits]
    return fits, replace(pilot, draws=side_by_side(runs), ending=ending, ess=target)


def _shortfall(
    first: pd.DataFrame, rest: Sequence[Posterior], draws: int, ess: float, failing: Sequence[str]
) -> tuple[float, Sequence[str]]:
    """How many times as long the later chains must be, and the parameters that fail.

    A check costs as much as a fast sampler's draws, so those `failing` last time go first.
    """
    for names in [failing, None] if failing else [None]:
        table = within_copies(first, rest, draws, only=names, tails=False)
        needs = np.maximum(ess / table["ess_bulk"], (table["rhat"] - 1) / (RHAT_LIMIT - 1))
        if (needs > 1).any():
            break
    return float(needs.max()), list(table.index[needs > 1])


def _run(fit: MixtureFit) -> Posterior:
    assert fit.posterior is not None
    return fit.posterior


def _first_length(pilot: Posterior, effective: float, wanted: float) -> int:
    """About how long a chain must be for its halves to pass R-hat, and to hold `wanted` draws."""
    chains, draws = pilot.shape
    if not pilot.converged:
        return max(FEWEST_DRAWS, draws // 4)
    lag = chains * draws / max(1.0, effective)
    return math.ceil(max(FEWEST_DRAWS, (lag - 1) / (RHAT_LIMIT - 1), wanted * lag))
