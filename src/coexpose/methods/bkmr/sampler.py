"""BKMR as the chain runner sees it: starts, blocks of steps, and tuning between rounds."""

import copy
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np

from coexpose.arrays import Array
from coexpose.data.cohort import Cohort
from coexpose.methods.bkmr import routing
from coexpose.methods.bkmr.model import Model
from coexpose.methods.bkmr.outcome import Latent, Outcome, first_latent, refit_pseudo_data
from coexpose.methods.bkmr.prior import Density
from coexpose.methods.bkmr.proposals import evaluations, fit_proposals
from coexpose.methods.bkmr.route import DENSE, ERROR_LIMIT, Route, spaced
from coexpose.methods.bkmr.steps import Chain, GaussianChain, LatentChain
from coexpose.methods.bkmr.walk import Proposals
from coexpose.sampling.posterior import Posterior
from coexpose.sampling.sampler import Sampler, Trace
from coexpose.storage.records import record

ROUGH_ROUNDS = 3  # of warm-up, on the cheap likelihood alone


@record("bkmr.State")
class State:
    theta: Array
    route: Route
    proposals: Proposals
    latent: Latent | None
    visited: Array  # (blocks, p + 2) the last state of each block since the route was chosen
    stage: int = 0


class BkmrSampler(Sampler[State]):
    title = "BKMR"
    warmup = 100
    rounds = (1, 1, 2, 3, 3)
    max_draws = 4_000

    def __init__(
        self,
        cohort: Cohort,
        model: Model,
        density: Density,
        *,
        grouped: bool,
        exact: bool,
    ) -> None:
        self.model, self.density = model, density
        self.found: Array | None = (
            None  # the thetas of an earlier run whose basis proved too coarse
        )
        self.aim = 0.0 if exact else routing.ERROR_AIM
        self.labels = {"r": cohort.names, "included": cohort.names}
        if grouped:
            self.labels["group"] = tuple(cohort.groups)
        scalars = {
            "lambda": True,
            "sigma2": model.family is None,
            "subject_variance": len(model.working.subject) > 0,
            "dispersion": cohort.family == "negbin",
            "intercept": model.directions[:, 0].any(),
        }
        self.labels |= {name: () for name, sampled in scalars.items() if sampled}
        if cohort.terms:
            self.labels["beta"] = cohort.terms

    @cached_property
    def _correlation(self) -> Array:
        z = self.model.working.z
        return z @ z.T / z.shape[1]

    @cached_property
    def _first(self) -> tuple[Route, Proposals]:
        """Before any draw: a basis for each exposure alone, and for weak effects of all."""
        p = len(self.density.group)
        r = np.vstack([np.eye(p) * 0.1, np.eye(p) * 2.0, np.full((2, p), 0.2 / max(p, 7))])
        states = np.column_stack([r, np.ones(len(r)), np.full(len(r), 0.5)])
        proposals = fit_proposals(self.density, self._correlation, states[:0])
        route = routing.rough_route(self.model.working, states, self.density.lowest, 0, p + 4)
        return route, proposals

    def start(self, chain: int, rng: np.random.Generator) -> State:
        """From the empty model to a full one, and from a small lambda to a large one."""
        density, (route, proposals) = self.density, self._first
        groups = len(density.size) - 1
        chance = (chain % 4) / 3 * min(1, 10 / groups) if np.isfinite(density.size[0]) else 1
        theta = np.zeros(len(density.group) + 2)
        for group in np.flatnonzero(rng.random(groups) < chance):
            excess = min(0.02 * np.exp(rng.normal()), (density.highest - density.lowest) / 2)
            theta[rng.choice(np.flatnonzero(density.group == group))] = density.lowest + excess
        theta[-2:] = np.exp(rng.normal([0.5, -0.5]))
        family = self.model.family
        latent = None if family is None else first_latent(family, route.working)
        return State(theta, route, proposals, latent, np.empty((0, len(theta))))

    def block(self, state: State) -> int:
        # A block begins by computing the likelihood again, so it should not be very short.
        return max(10, int(2e5 / state.route.cost))

    def advance(self, state: State, rng: np.random.Generator, steps: int) -> tuple[State, Trace]:
        thetas, draws, scalars = [], [], []
        # A wild proposal may overflow, and is then rejected.
        with np.errstate(all="ignore"):
            chain = self._chain(state, rng)
            for _ in range(steps):
                draws.append(chain.step())
                thetas.append(chain.theta)
                if isinstance(chain, LatentChain):
                    scalars.append((1.0, chain.outcome.subject_variance, chain.outcome.dispersion))
                else:
                    variance = (self.model.scale * chain.sigma) ** 2
                    scalars.append((variance, variance * chain.theta[-1], 1.0))
        latent = chain.outcome.latent(chain.noise) if isinstance(chain, LatentChain) else None
        visited = np.vstack([state.visited, thetas[::-5]])
        state = replace(state, theta=chain.theta, latent=latent, visited=visited)
        return state, self._trace(np.array(thetas), np.array(draws), np.array(scalars))

    def _chain(self, state: State, rng: np.random.Generator) -> Chain:
        arguments = (state.route, self.density, state.proposals, state.theta, rng)
        if self.model.family is None or state.latent is None:
            return GaussianChain(*arguments)
        chain = LatentChain(*arguments)
        working, guess = state.route.working, state.theta[-1]
        chain.attach(
            Outcome(self.model.family, working, guess, self.model.subject_prior, state.latent),
            state.latent.noise,
            corrected=state.stage >= ROUGH_ROUNDS,
            noting=state.stage < len(self.rounds),
        )
        return chain

    def _trace(self, theta: Array, draws: Array, scalars: Array) -> Trace:
        model, r = self.model, theta[:, :-2]
        q = len(model.directions)
        columns = draws[:, :q]
        linear = model.linear(columns)
        groups = self.density.group[:, None] == np.arange(len(self.density.size) - 1)
        monitored = {
            "r": r,
            "included": r > 0,
            "group": (r > 0) @ groups,
            "lambda": theta[:, -2],
            **dict(zip(["sigma2", "subject_variance", "dispersion"], scalars.T, strict=True)),
            "intercept": linear[:, 0],
            "beta": linear[:, 1:],
        }
        kept = {"theta": theta, "columns": columns, "h": draws[:, q:]}
        return {name: monitored[name] for name in self.labels} | kept

    def tune(self, states: list[State], draws: Trace, finished: int) -> list[State]:
        # The early draws of the first rounds are still on their way to the posterior.
        skipped = draws["theta"].shape[1] // 3 if finished < ROUGH_ROUNDS else 0
        thetas = np.concatenate(draws["theta"][:, skipped:])
        proposals = fit_proposals(self.density, self._correlation, thetas)
        if self.found is not None and finished + 1 >= ROUGH_ROUNDS:
            thetas = np.vstack([thetas, self.found])
        route = states[0].route
        working, guess = route.working, None
        if latents := [state.latent for state in states if state.latent is not None]:
            working = refit_pseudo_data(working, latents)
            guess = float(np.median(draws.get("subject_variance", 1.0)))
            thetas[:, -1] = guess
        count = evaluations(proposals, self.density, thetas)
        arguments = (working, thetas, self.density.lowest)
        if finished + 1 < ROUGH_ROUNDS:
            route = routing.rough_route(*arguments, route.growth, count)
        else:
            # Only the last choice must meet the aim, and earlier states are wilder than its own.
            last = finished + 1 == len(self.rounds)
            aim = self.aim if last or self.found is not None else 2 * self.aim
            route = routing.corrected_route(*arguments, route, count, aim)
        return [_rerouted(state, route, proposals, guess) for state in states]

    def adopt(self, states: list[State], rng: np.random.Generator) -> State | None:
        state, working = states[0], self.model.working
        earlier = state.route.working
        alike = earlier.z.shape == working.z.shape and len(earlier.subject) == len(working.subject)
        if not alike or self.found is not None:
            return None
        if state.latent is not None:
            # The rows are the same people, so their pseudo-observations still suit them.
            border = np.vstack([working.border[:-1], earlier.border[-1]])
            working = working._replace(weights=earlier.weights, border=border)
        route = state.route.carried(working)
        if route is None:
            thetas = np.vstack([one.visited for one in states])
            count = evaluations(state.proposals, self.density, thetas)
            arguments = (working, thetas, self.density.lowest, state.route, count)
            route = routing.corrected_route(*arguments, self.aim)
        return _rerouted(state, route, state.proposals, state.theta[-1])

    def conclude(self, states: list[State]) -> Trace:
        route = states[0].route
        if route.fine == DENSE:
            return {}
        visited = spaced(np.vstack([s.visited for s in states]), routing.CHECKED_STATES)
        holder = vars(route.terms) if route.pivots is None else {"pivots": route.pivots}
        return {"error": np.array(route.error(visited)), **holder}

    def refined(self, posterior: Posterior) -> Self | None:
        """The chains may find states that warm-up did not. A second run's basis allows for them."""
        error = approximation_error(posterior)
        if error is None or error <= ERROR_LIMIT:
            return None
        finer = copy.copy(self)
        finer.found = posterior.pooled("theta", 500)
        finer.aim = self.aim / 3
        return finer


def approximation_error(posterior: Posterior) -> float | None:
    """The SD of the log-likelihood's error. None where it is exact."""
    return float(posterior.draws["error"]) if "error" in posterior.draws else None


def _rerouted(state: State, route: Route, proposals: Proposals, guess: float | None) -> State:
    theta, latent = state.theta, state.latent
    if latent is not None:
        theta = np.r_[theta[:-1], guess]
        latent = replace(latent, noise=np.empty(0), totals=np.zeros_like(latent.totals), count=0)
    return State(theta, route, proposals, latent, state.visited[:0], state.stage + 1)
