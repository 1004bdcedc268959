"""The chains of a sampler for each imputed copy, which are judged and lengthened together."""

import copy
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from coexpose.sampling.chains import SHORTEST, most_draws, refined, sample, until_converged
from coexpose.sampling.checkpoint import Checkpoint, read_checkpoint
from coexpose.sampling.diagnostics import (
    RHAT_LIMIT,
    Diagnostics,
    WithinCopies,
    side_by_side,
    varying_parameters,
)
from coexpose.sampling.parallel import count_jobs, parallel_map
from coexpose.sampling.posterior import Ending, Posterior
from coexpose.sampling.progress import Update, progress_bar
from coexpose.sampling.run import Run
from coexpose.sampling.runner import Runner
from coexpose.sampling.sampler import Sampler

PILOT_TIME = 1 / 3  # of `max_time`


def sample_copies(samplers: Sequence[Sampler[Any]], run: Run) -> tuple[list[Posterior], Ending]:
    """Each copy's draws, and the verdict on them all.

    The first copy, the pilot, is an ordinary run. Each other is one chain that starts where that
    ended. Those are lengthened until all the copies' effective draws add up to `run.ess`.
    """
    deadline = run.max_time and time.monotonic() + run.max_time
    each = replace(run, ess=run.ess / len(samplers))
    pilot, states = sample(copy.copy(samplers[0]), each.with_share_of_time(PILOT_TIME))
    if pilot.ending == "interrupted":
        raise KeyboardInterrupt  # one of the copies is no result
    diagnostics = Diagnostics(varying_parameters(pilot.draws, pilot.labels))
    first = _first_length(pilot, diagnostics, each.ess)
    most = most_draws(samplers[0], each)
    if not pilot.converged:  # longer chains for the others would not mend that
        most = min(first, most)

    copies = []
    for number, sampler in enumerate(samplers[1:], 1):
        turn = number % len(states)
        own = replace(each.of_copy(number), chains=1, jobs=1)
        copies.append(_Copy(sampler, own, similar=states[turn:] + states[:turn]))

    with progress_bar("Imputed copies", run.progress) as update:
        later = _LaterCopies(copies, diagnostics, run, deadline, update)
        posteriors, ending = later.sample(first, most)
        if later.refine(posteriors):
            posteriors, ending = later.sample(first, most)
    if ending != "converged" and pilot.ending == "max_time":
        ending = "max_time"
    return [pilot, *posteriors], ending


def _first_length(pilot: Posterior, diagnostics: Diagnostics, wanted: float) -> int:
    """About how long a chain must be for its halves to pass R-hat, and to hold `wanted` draws."""
    chains, draws = pilot.shape
    if not pilot.converged:
        return max(SHORTEST, draws // 4)
    effective = min(map(diagnostics.bulk_size, diagnostics.names), default=chains * draws)
    lag = chains * draws / max(1.0, effective)
    return math.ceil(max(SHORTEST, (lag - 1) / (RHAT_LIMIT - 1), wanted * lag))


@dataclass(frozen=True)
class _Copy:
    """The one chain of a copy after the pilot. It may travel to a cluster and back."""

    sampler: Sampler[Any]
    run: Run
    similar: Sequence[Any] = ()  # the pilot's last states
    chains: Checkpoint | None = None

    def _runner(self, seconds: float | None = None) -> Runner:
        # What a sampler caches can be large, so it is not held for all the copies at once.
        run = replace(self.run, max_time=seconds)
        return Runner(copy.copy(self.sampler), run, chains=self.chains, similar=self.similar)

    def extended(self, goal: int, suspects: tuple[str, ...], seconds: float | None) -> Checkpoint:
        runner = self._runner(seconds)
        try:
            return runner.extend(goal, suspects)
        finally:
            runner.save()

    def posterior(self, ending: Ending) -> Posterior:
        return self._runner().posterior(ending)


@dataclass
class _LaterCopies:
    copies: list[_Copy]
    pilot: Diagnostics
    run: Run
    deadline: float | None
    update: Update

    def sample(self, first: int, most: int) -> tuple[list[Posterior], Ending]:
        earlier = (one.chains or read_checkpoint(one.run.checkpoint) for one in self.copies)
        ending = until_converged(self._extend, self.run, first, most, list(filter(None, earlier)))
        conclude = partial(_Copy.posterior, ending=ending)
        return list(parallel_map(conclude, self.copies, self.run.jobs)), ending

    def refine(self, posteriors: Sequence[Posterior]) -> bool:
        """Start again with each copy whose sampler proved too coarse. Says whether any did."""
        changed = False
        for k, (one, posterior) in enumerate(zip(self.copies, posteriors, strict=True)):
            if finer := refined(one.sampler, posterior, self.run):
                self.copies[k] = _Copy(finer, replace(one.run, checkpoint=None))
                changed = True
        return changed

    def _extend(self, goal: int, suspects: tuple[str, ...]) -> Diagnostics | None:
        count, deadline = len(self.copies), self.deadline
        workers = min(count_jobs(self.run.jobs), count)

        def extend(task: tuple[int, _Copy]) -> Checkpoint:
            position, one = task
            turns_left = math.ceil((count - position) / workers)
            seconds = deadline and max(deadline - time.monotonic(), 1e-3) / turns_left
            return one.extended(goal, suspects, seconds)

        found = []
        for position, chains in enumerate(parallel_map(extend, enumerate(self.copies), workers)):
            self.copies[position] = replace(self.copies[position], chains=chains)
            found.append(chains)
            self.update(len(found) / count, f"{len(found) + 1} of {count + 1} have {goal} draws")
        if any(chains.steps < goal for chains in found):
            return None
        labels = self.copies[0].sampler.labels
        draws = side_by_side([chains.traces[0] for chains in found], labels)
        return WithinCopies.of(self.pilot, draws, labels)
