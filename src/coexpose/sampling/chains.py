"""The chain runner: seeds, warm-up, the stopping rule, progress and checkpoints for every sampler.

Chains advance together, a block of steps at a time. Each block has a random stream of its own, so
the draws do not depend on the number of workers, nor on whether the run was stopped and resumed.
"""

import copy
import math
import os
import time
import warnings
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Generic, TypedDict, TypeVar, Unpack

import joblib
import numpy as np

from coexpose.arrays import Array
from coexpose.errors import InputError, LiveWarning, check_between, check_limit, check_whole
from coexpose.memory import check_memory
from coexpose.sampling.diagnostics import varying_parameters, worst_shortfall
from coexpose.sampling.parallel import (
    Reused,
    choose_seed,
    count_jobs,
    idle_workers,
    one_blas_thread,
    parallel_map,
    stream,
)
from coexpose.sampling.posterior import Ending, Posterior
from coexpose.sampling.progress import Update, progress_bar
from coexpose.sampling.signature import Signature, signature_of
from coexpose.storage.netcdf import read_record, write_record
from coexpose.storage.records import record

State = TypeVar("State")
Trace = dict[str, Array]

CHECKPOINT_SECONDS = 10.0
SETTLING = 0.1  # the share of warm-up that a warm start still takes
FEWEST_DRAWS = 4  # a chain; R-hat is undefined below it


class Sampler(ABC, Generic[State]):
    """A model's data and its step. It holds plain data only, and a run does not change it.

    The state is a `record`, so that a checkpoint can hold it.
    """

    title: str  # beside the progress bar
    labels: dict[str, tuple[str, ...]]  # the draws to monitor: their entries' names, () if scalar
    warmup: int  # the default number of steps a chain
    rounds: tuple[int, ...] = (1,)  # relative lengths of the parts of warm-up
    max_draws: int = 20_000  # a chain, at the default `ess`; this ends a stuck run

    @abstractmethod
    def start(self, chain: int, rng: np.random.Generator) -> State:
        """A starting state. Chains should start far apart."""

    @abstractmethod
    def block(self, state: State) -> int:
        """How many steps take about a tenth of a second, judged from sizes and never the clock."""

    @abstractmethod
    def advance(self, state: State, rng: np.random.Generator, steps: int) -> tuple[State, Trace]:
        """Take `steps` steps, changing `state` if convenient.

        Monitored draws have a row for each step. Other draws may have fewer rows.
        """

    def tune(self, states: list[State], draws: Trace, finished: int) -> list[State]:
        """Adapt to all chains' (chains, steps, ...) draws in round `finished` of warm-up."""
        return states

    def adopt(self, states: list[State], rng: np.random.Generator) -> State | None:
        """A tuned start from the last `states` of a run on similar data, such as an imputed copy.

        It takes the place of `states[0]`, and is not tuned again. None asks for a cold start.
        """
        return None

    def conclude(self, states: list[State]) -> Trace:
        """Arrays that the chains gathered in their states, to keep beside the draws."""
        return {}


@dataclass(frozen=True)
class Relay:
    """Carries chains from one call of a method to the next, which may make several runs."""

    earlier: Sequence[Sequence[Any]] = ()  # by run: the states to adopt, one chain's first
    # For the next call on the same data: runs to continue, by their digest, and the rows' weights.
    paused: dict[str, Any] = field(default_factory=dict)
    finished: list[Sequence[Any]] = field(default_factory=list)  # by run: this call's last states
    caps: list[int] = field(default_factory=list)  # by run: the most draws that a chain may have
    provisional: bool = False  # the chains may yet be lengthened, so only their draws are needed


class ChainOptions(TypedDict, total=False):
    """What every sampler takes, besides `seed`, `jobs` and `progress`."""

    chains: int
    warmup: int | None
    draws: int | None
    max_draws: int | None
    ess: float
    max_time: float | None
    checkpoint: str | os.PathLike[str] | None
    relay: Relay | None  # for wrappers, not users


@dataclass(frozen=True)
class _Settings:
    chains: int = 4
    warmup: int | None = None
    draws: int | None = None
    max_draws: int | None = None
    ess: float = 400
    max_time: float | None = None
    checkpoint: str | os.PathLike[str] | None = None
    relay: Relay | None = None

    def __post_init__(self) -> None:
        check_whole("chains", self.chains, 1)
        check_between("ess", self.ess, 0)
        check_limit("ess", self.ess)
        if self.warmup is not None:
            check_whole("warmup", self.warmup, 0)
        if self.draws is not None:
            check_whole("draws", self.draws, FEWEST_DRAWS)
        if self.max_draws is not None:
            check_whole("max_draws", self.max_draws, FEWEST_DRAWS)
        if self.max_time is not None:
            check_between("max_time", self.max_time, 0)


@record("Run")
class _Run:
    """A run between two blocks."""

    model: str  # a digest of the sampler, the number of chains and the warm-up
    seed: int
    states: tuple[Any, ...]
    blocks: int = 0
    stage: int = 0  # the round of warm-up; one past the last while sampling
    steps: int = 0  # in this stage
    traces: tuple[Trace, ...] = ()  # of this stage, each (chains, steps, ...)
    next_check: int = 0
    suspects: tuple[str, ...] = ()
    adopted: bool = False
    signature: Signature | None = None  # as `model`, but the same on every kind of CPU

    def joined(self) -> "_Run":
        if len(self.traces) < 2:
            return self
        whole = {k: np.concatenate([t[k] for t in self.traces], axis=1) for k in self.traces[0]}
        return replace(self, traces=(whole,))


def run_chains(
    sampler: Sampler[Any],
    *,
    seed: int | None = None,
    jobs: int | None = None,
    progress: bool | None = None,
    **options: Unpack[ChainOptions],
) -> Posterior:
    """Sample until every monitored parameter has R-hat <= 1.01 and a bulk ESS of `ess`.

    After warm-up, Ctrl-C returns the draws so far.
    """
    settings, workers = check_chain_options(sampler.title, options), count_jobs(jobs)
    with one_blas_thread(), progress_bar(sampler.title, progress) as update:
        return _Runner(sampler, settings, seed, workers, update).finish()


def check_chain_options(title: str, options: ChainOptions) -> _Settings:
    if unknown := sorted(options.keys() - ChainOptions.__annotations__.keys()):
        raise InputError(
            f"{title} has no option {unknown[0]!r}. "
            f"Its chains take {', '.join(list(ChainOptions.__annotations__)[:-1])}."
        )
    return _Settings(**options)


def _take_block(
    sampler: Sampler[State], block: tuple[State, np.random.Generator, int]
) -> tuple[State, Trace]:
    state, rng, steps = block
    return sampler.advance(copy.deepcopy(state), rng, steps)


class _Runner:
    """Moves `self.run` forward. It is only ever replaced whole, so Ctrl-C finds it consistent."""

    def __init__(
        self,
        sampler: Sampler[Any],
        settings: _Settings,
        seed: int | None,
        jobs: int,
        update: Update,
    ) -> None:
        self.sampler, self.settings, self.jobs, self.update = sampler, settings, jobs, update
        self.began = self.saved = time.monotonic()
        self.unsaved = False
        self.warmup = sampler.warmup if settings.warmup is None else settings.warmup
        self.take_block = Reused(partial(_take_block, sampler))
        self.run = self._begin(seed)

    def finish(self) -> Posterior:
        try:
            self._warm_up()
            ending = self._sample()
        except KeyboardInterrupt:
            if self.run.stage < len(self.sampler.rounds) or self.run.steps < FEWEST_DRAWS:
                raise
            ending = "interrupted"
        finally:
            self._save()
        run = self.run.joined()
        if relay := self.settings.relay:
            relay.paused[run.model] = run
            relay.finished.append(run.states)
            relay.caps.append(self._cap())
        with idle_workers(self.jobs):
            draws = run.traces[0] | self.sampler.conclude(list(run.states))
        labels = self.sampler.labels
        return Posterior(draws, labels, ending, self.warmup, self.settings.ess, run.seed)

    def _begin(self, seed: int | None) -> _Run:
        chains, path = self.settings.chains, self.settings.checkpoint
        relay = self.settings.relay
        model = joblib.hash((self.sampler, chains, self.warmup)) if path or relay else ""
        if relay and model in relay.paused:
            return relay.paused[model]
        signature = signature_of((self.sampler, chains, self.warmup)) if path else None
        if path is not None and Path(path).expanduser().exists():
            run = read_record(path, "checkpoint")
            alike = signature and run.signature and run.signature.matches(signature)
            if not (run.model == model or alike) or seed not in (None, run.seed):
                raise InputError(
                    f"The checkpoint {path} is from a run with other data, priors, chains, warm-up "
                    f"or seed (its seed is {run.seed}), or from a version whose model differed. "
                    "It is unchanged. Repeat that run, or name a new checkpoint."
                )
            return replace(run, model=model)
        seed = choose_seed(seed)
        if states := self._adopt(seed):
            run = _Run(model, seed, states, stage=len(self.sampler.rounds) - 1, adopted=True)
        else:
            states = tuple(self.sampler.start(c, stream(seed, c, 0)) for c in range(chains))
            run = _Run(model, seed, states)
        run = replace(run, signature=signature)
        if path is not None:
            # A path that cannot be written is better found now than after an hour.
            write_record(path, run, "checkpoint")
        return run

    def _adopt(self, seed: int) -> tuple[Any, ...]:
        relay = self.settings.relay
        if relay is None or len(relay.finished) >= len(relay.earlier):
            return ()
        earlier, states = list(relay.earlier[len(relay.finished)]), []
        for chain in range(self.settings.chains):
            first = chain % len(earlier)
            turned = copy.deepcopy(earlier[first:] + earlier[:first])
            states.append(self.sampler.adopt(turned, stream(seed, chain, 0)))
        return () if states[0] is None else tuple(states)

    def _warm_up(self) -> None:
        rounds = self.sampler.rounds
        while (stage := self.run.stage) < len(rounds):
            share = SETTLING if self.run.adopted else rounds[stage] / sum(rounds)
            length = max(1, round(self.warmup * share))
            while self.run.steps < length and not (self.run.steps and self._out_of_time()):
                self.update(0.0, f"warming up ({stage + 1} of {len(rounds)})")
                self._advance(1 if self._out_of_time() else length - self.run.steps)
            run = self.run.joined()
            states = list(run.states)
            if not run.adopted:
                with idle_workers(self.jobs):
                    states = self.sampler.tune(states, run.traces[0], stage)
            self.run = replace(run, states=tuple(states), stage=stage + 1, steps=0, traces=())

    def _cap(self) -> int:
        usual = math.ceil(self.sampler.max_draws * max(1, self.settings.ess / 400))
        return self.settings.max_draws or usual

    def _sample(self) -> Ending:
        fixed, ess = self.settings.draws, self.settings.ess
        most = fixed or self._cap()
        first = fixed or max(50, math.ceil(1.5 * ess / self.settings.chains))
        while True:
            goal = min(most, max(first, self.run.next_check))
            while self.run.steps < goal:
                if self._out_of_time() and self.run.steps >= FEWEST_DRAWS:
                    return "max_time"
                self.update(self.run.steps / goal, f"{self.run.steps} draws a chain")
                self._advance(goal - self.run.steps)
            run = self.run = self.run.joined()
            if fixed and self.settings.relay:
                return "draws"  # the wrapper judges these chains together with others
            traces = varying_parameters(run.traces[0], self.sampler.labels)
            shortfall, suspects = worst_shortfall(traces, ess, run.suspects)
            if shortfall <= 1:
                self.update(1.0, f"converged in {run.steps} draws a chain")
                return "converged"
            if run.steps >= most:
                return "draws" if fixed else "max_draws"
            # The shortfall is noisy, so go only part of the way before looking again.
            growth = min(2.0, max(1.15, math.sqrt(shortfall)))
            self.run = replace(run, next_check=math.ceil(run.steps * growth), suspects=suspects)

    def _advance(self, most: int) -> None:
        run, sampler = self.run, self.sampler
        steps = max(1, min(most, sampler.block(run.states[0])))

        blocks = [
            (state, stream(run.seed, chain, run.blocks + 1), steps)
            for chain, state in enumerate(run.states)
        ]
        states, traces = zip(*parallel_map(self.take_block, blocks, self.jobs), strict=True)
        trace = {name: np.stack([one[name] for one in traces]) for name in traces[0]}
        if not run.blocks:
            self._check_memory(trace, steps)
        self.run = replace(
            run,
            states=states,
            blocks=run.blocks + 1,
            steps=run.steps + steps,
            traces=(*run.traces, trace),
        )
        if time.monotonic() - self.saved > CHECKPOINT_SECONDS:
            self._save()

    def _check_memory(self, trace: Trace, steps: int) -> None:
        """The first block shows the size of a draw. Joining the blocks holds each draw twice."""
        settings = self.settings
        if settings.max_time is None:
            draws = settings.draws or math.ceil(settings.ess / settings.chains)
            draws = max(draws, self.warmup // len(self.sampler.rounds))  # a round is kept to tune
            size = sum(trace[name].nbytes for name in self.sampler.labels if name in trace) / steps
            job = f"Keeping {settings.chains} chains of {draws:,} draws"
            check_memory(job, 2 * size * draws, "Lower `draws`, `warmup` or `ess`.")

    def _out_of_time(self) -> bool:
        limit = self.settings.max_time
        return limit is not None and time.monotonic() - self.began > limit

    def _save(self) -> None:
        if self.settings.checkpoint is not None:
            try:
                write_record(self.settings.checkpoint, self.run.joined(), "checkpoint")
                self.unsaved = False
            except InputError as error:
                if not self.unsaved:
                    warnings.warn(f"{error} The chains go on.", LiveWarning, stacklevel=2)
                self.unsaved = True
        self.saved = time.monotonic()
