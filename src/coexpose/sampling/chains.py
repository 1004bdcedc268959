"""Sampling until the chains have converged."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Unpack

from coexpose.sampling.checkpoint import Checkpoint
from coexpose.sampling.diagnostics import (
    Diagnostics,
    varying_parameters,
    worst_shortfall,
)
from coexpose.sampling.parallel import one_blas_thread
from coexpose.sampling.posterior import Ending, Posterior
from coexpose.sampling.progress import progress_bar
from coexpose.sampling.run import ChainOptions, Run
from coexpose.sampling.runner import Runner
from coexpose.sampling.sampler import Sampler

SHORTEST = 50  # draws in a chain when convergence is first judged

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
    if finer := refined(sampler, sampled.posterior, run):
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
            ending = until_converged(extend, run, first, most_draws(sampler, run), [runner.chains])
        except KeyboardInterrupt:
            if not runner.has_draws:
                raise
            ending = "interrupted"
        finally:
            runner.save()
        if ending == "converged":
            update(1.0, f"converged in {runner.chains.steps} draws a chain")
        return Sampled(runner.posterior(ending), runner.chains.states)


def until_converged(
    extend: Extend, run: Run, first: int, most: int, earlier: Sequence[Checkpoint]
) -> Ending:
    """The stopping rule. Convergence is `first` judged at so many draws, and last at the `most`.

    Where `earlier` chains had failed a check, it goes on to the same next one, so that a resumed
    run has the draws of an unbroken one.
    """
    most = run.draws or most
    goal = run.draws or first
    suspects: tuple[str, ...] = ()
    for chains in earlier:
        if chains.suspects and chains.next_check >= goal:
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


def most_draws(sampler: Sampler[Any], run: Run) -> int:
    return run.max_draws or math.ceil(sampler.max_draws * max(1, run.ess / 400))


def refined(sampler: Sampler[Any], posterior: Posterior, run: Run) -> Sampler[Any] | None:
    """A run that was limited, or that failed anyway, is not worth making twice."""
    limited = run.max_time or posterior.ending in ("max_draws", "interrupted")
    return None if limited else sampler.refined(posterior)
