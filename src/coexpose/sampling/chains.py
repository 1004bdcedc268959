"""Sampling until the chains have converged: of one sampler, or of one for each imputed copy."""

import copy
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Unpack

from coexpose.sampling.checkpoint import Checkpoint, read_checkpoint
from coexpose.sampling.diagnostics import (
    RHAT_LIMIT,
    Diagnostics,
    WithinCopies,
    side_by_side,
    varying_parameters,
    worst_shortfall,
)
from coexpose.sampling.parallel import count_jobs, one_blas_thread, parallel_map
from coexpose.sampling.posterior import Ending, Posterior
from coexpose.sampling.progress import Update, progress_bar
from coexpose.sampling.run import ChainOptions, Run
from coexpose.sampling.runner import Runner
from coexpose.sampling.sampler import Sampler

SHORTEST = 50  # draws in a chain when convergence is first judged
FIRST_COPY_TIME = 1 / 3  # of `max_time`

# Given a number of draws and the suspect parameters, it lengthens the chains and diagnoses them.
# It gives None if the time ran out.
Extend = Callable[[int, tuple[str, ...]], Diagnostics | None]


class Sampled(NamedTuple):
    posterior: Posterior
    states: tuple[Any, ...]  # where the chains ended


def run_chains(
    sampler: Sampler[Any],
    *,
    seed: int | None = None,
    jobs: int | None = None,
    progress: bool | None = None,
    **options: Unpack[ChainOptions],
) -> Posterior:
    """`sample`, from a user's own arguments."""
    return sample(sampler, Run.of(sampler.title, seed, jobs, progress, options)).posterior


def sample(sampler: Sampler[Any], run: Run) -> Sampled:
    """Sample until every monitored parameter has R-hat <= 1.01 and a bulk ESS of `run.ess`.

    After warm-up, Ctrl-C returns the draws so far.
    """
    sampled = _sample_once(sampler, run)
    if finer := _refined(sampler, sampled.posterior, run):
        return _sample_once(finer, replace(run, checkpoint=None))
    return sampled


def _sample_once(sampler: Sampler[Any], run: Run) -> Sampled:
    def extend(goal: int, suspects: tuple[str, ...]) -> Diagnostics | None:
        chains = runner.extend(goal, suspects)
        if chains.steps < goal:
            return None
        return Diagnostics(varying_parameters(chains.traces[0], sampler.labels))

    first = max(SHORTEST, math.ceil(1.5 * run.ess / run.chains))
    with one_blas_thread(), progress_bar(sampler.title, run.progress) as update:
        runner = Runner(sampler, run, update)
        try:
            ending = _until_converged(extend, run, first, _cap(sampler, run), [runner.chains])
        except KeyboardInterrupt:
            if not runner.has_draws:
                raise
            ending = "interrupted"
        finally:
            runner.save()
        if ending == "converged":
            update(1.0, f"converged in {runner.chains.steps} draws a chain")
        return Sampled(runner.posterior(ending), runner.chains.states)


def _until_converged(
    extend: Extend, run: Run, first: int, most: int, earlier: Sequence[Checkpoint]
) -> Ending:
    """The stopping rule. It takes up any `earlier` chains where they stopped."""
    most = run.draws or most
    goal = run.draws or first
    suspects: tuple[str, ...] = ()
    for chains in earlier:
        if chains.next_check >= goal:
            goal, suspects = chains.next_check, chains.suspects
    while True:
        goal = min(goal, most)
        diagnostics = extend(goal, suspects)
        if diagnostics is None:
            return "max_time"
        shortfall, suspects = worst_shortfall(diagnostics, run.ess, suspects)
        if shortfall <= 1:
            return "converged"
        if goal == most:
            return "draws" if run.draws else "max_draws"
        # The shortfall is noisy, so go only part of the way before looking again.
        goal = math.ceil(goal * min(2.0, max(1.15, math.sqrt(shortfall))))


def _cap(sampler: Sampler[Any], run: Run) -> int:
    return run.max_draws or math.ceil(sampler.max_draws * max(1, run.ess / 400))


def _refined(sampler: Sampler[Any], posterior: Posterior, run: Run) -> Sampler[Any] | None:
    """A run that was limited, or that failed anyway, is not worth making twice."""
    limited = run.max_time or posterior.ending in ("max_draws", "interrupted")
    return None if limited else sampler.refined(posterior)


@dataclass(frozen=True)
class _Copy:
    """The one chain of an imputed copy after the first. It may travel to a cluster and back."""

    sampler: Sampler[Any]
    run: Run
    similar: Sequence[Any]  # the first copy's last states
    chains: Checkpoint | None = None

    def runner(self, seconds: float | None = None) -> Runner:
        # What a sampler caches can be large, so it is not held for all the copies at once.
        run = replace(self.run, max_time=seconds)
        return Runner(copy.copy(self.sampler), run, chains=self.chains, similar=self.similar)

    def posterior(self, ending: Ending) -> Posterior:
        return self.runner().posterior(ending)


def sample_copies(samplers: Sequence[Sampler[Any]], run: Run) -> list[Posterior]:
    """The first copy is an ordinary run. Each other is one chain that starts where that ended.

    Those chains are lengthened together, until all the copies' effective draws add up to `run.ess`.
    """
    deadline = run.max_time and time.monotonic() + run.max_time
    each = replace(run, ess=run.ess / len(samplers))
    pilot, states = sample(copy.copy(samplers[0]), each.with_share_of_time(FIRST_COPY_TIME))
    if pilot.ending == "interrupted":
        raise KeyboardInterrupt  # one of the copies is no result
    known = Diagnostics(varying_parameters(pilot.draws, pilot.labels))
    first = _first_length(pilot, known, each.ess)
    most = _cap(samplers[0], each)
    if not pilot.converged:  # longer chains for the others would not mend that
        most = min(first, most)

    copies = []
    for number, sampler in enumerate(samplers[1:], 1):
        turn = number % len(states)
        own = replace(each.of_copy(number), chains=1, jobs=1)
        copies.append(_Copy(sampler, own, states[turn:] + states[:turn]))

    def lengthen(update: Update) -> list[Posterior]:
        extend = partial(_extend_copies, copies, known, run, deadline, update)
        earlier = (one.chains or read_checkpoint(one.run.checkpoint) for one in copies)
        ending = _until_converged(extend, run, first, most, list(filter(None, earlier)))
        return list(parallel_map(partial(_Copy.posterior, ending=ending), copies, run.jobs))

    with progress_bar("Imputed copies", run.progress) as update:
        posteriors = lengthen(update)
        again = False
        for k, (one, posterior) in enumerate(zip(copies, posteriors, strict=True)):
            if finer := _refined(one.sampler, posterior, run):
                copies[k] = _Copy(finer, replace(one.run, checkpoint=None), ())
                again = True
        return [pilot, *(lengthen(update) if again else posteriors)]


def _extend_copies(
    copies: list[_Copy],
    first: Diagnostics,
    run: Run,
    deadline: float | None,
    update: Update,
    goal: int,
    suspects: tuple[str, ...],
) -> Diagnostics | None:
    """Each of the `copies` is replaced by itself with a longer chain."""
    workers = min(count_jobs(run.jobs), len(copies))
    count = len(copies)

    def extended(task: tuple[int, _Copy]) -> Checkpoint:
        position, one = task
        turns_left = math.ceil((count - position) / workers)
        runner = one.runner(deadline and max(deadline - time.monotonic(), 1e-3) / turns_left)
        try:
            return runner.extend(goal, suspects)
        finally:
            runner.save()

    found = []
    for position, chains in enumerate(parallel_map(extended, enumerate(copies), workers)):
        copies[position] = replace(copies[position], chains=chains)
        found.append(chains)
        update(len(found) / count, f"{len(found) + 1} of {count + 1} have {goal} draws")
    if any(chains.steps < goal for chains in found):
        return None
    labels = copies[0].sampler.labels
    return WithinCopies.of(
        first, side_by_side([chains.traces[0] for chains in found], labels), labels
    )


def _first_length(pilot: Posterior, known: Diagnostics, wanted: float) -> int:
    """About how long a chain must be for its halves to pass R-hat, and to hold `wanted` draws."""
    chains, draws = pilot.shape
    if not pilot.converged:
        return max(SHORTEST, draws // 4)
    lag = chains * draws / max(1.0, min(map(known.bulk_size, known.names), default=chains * draws))
    return math.ceil(max(SHORTEST, (lag - 1) / (RHAT_LIMIT - 1), wanted * lag))
