"""The sampler for any margins: a Langevin step for one outcome at a time.

A step moves an outcome's coefficients, its margin's own parameters and its row of the correlation
matrix together, given the other outcomes' normal scores. Its own hidden scores are integrated out,
and drawn afresh afterwards, so cut points and heavily censored outcomes mix well.

Given the others' scores E, with correlation R, the outcome's score z has k z = E d + noise, where
k = sqrt(1 + d'R d). Any `links` d give a valid correlation matrix, and the uniform prior on that
matrix is k^-(q + 1) for d.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from coexpose.arrays import Array
from coexpose.methods.copula.biomarkers import Biomarkers
from coexpose.methods.copula.intervals import FAR, log_mass, within
from coexpose.methods.copula.margins import LOG_ROOT_TWO_PI, Margin
from coexpose.methods.copula.model import CopulaSampler
from coexpose.methods.copula.prior import CopulaPrior
from coexpose.sampling.sampler import Trace
from coexpose.storage.records import record

NUDGE = 1e-6  # for slopes by differences; an error in them costs only efficiency
STEPS = (1.0, 1.0, 0.9, 0.7, 0.3)  # 1 would give an independent draw from a normal posterior
NEWTON_SWEEPS = 6


class Scored(NamedTuple):
    """What depends only on one margin's parameters, and is dear to compute."""

    values: Array  # the parts that `MarginalRegression.parts` cuts, end to end
    slopes: Array  # (1 + own, values): by the linear predictor, and by each free parameter
    log_prior: float
    prior_slopes: Array


class MarginalRegression:
    """One outcome's rows that are not blank, the exact ones first."""

    def __init__(self, sampler: "MetropolisSampler", j: int) -> None:
        low, high = sampler.low[:, j], sampler.high[:, j]
        exact, blank = low == high, np.isinf(low) & np.isinf(high)
        self.margin: Margin = sampler.margins[j]
        self.rows = np.r_[np.flatnonzero(exact), np.flatnonzero(~exact & ~blank)]
        self.blank = np.flatnonzero(blank)
        self.exact = int(exact.sum())
        self.x = sampler.x[self.rows]
        self.high, self.low = high[self.rows], low[self.rows[self.exact :]]
        self.bounded_below = bool(np.isfinite(self.low).any())  # a level, or over the range
        self.at_bounds = np.where(np.isinf(high), low, high)[self.rows]
        self.precision = sampler.prior_precision[:, j]
        self.variance_prior = sampler.shape, sampler.rates[j]
        positions = np.arange(len(self.rows))
        self.owners = np.r_[positions, positions[self.exact :], positions[: self.exact]]

    def parts(self, values: Array) -> tuple[Array, Array, Array, Array]:
        """Exact scores, upper and lower scores of the other cells, and log dz/dw of the exact."""
        a, b = self.exact, len(self.rows)
        return values[:a], values[a:b], values[b : 2 * b - a], values[2 * b - a :]

    def guess(self) -> Array:
        intercept, free = self.margin.guess(self.at_bounds)
        flat = np.linalg.lstsq(self.x, np.full(len(self.x), intercept))[0]
        return np.r_[flat, free]

    def _values(self, eta: Array, free: Array) -> Array:
        own, a = self.margin.natural(free), self.exact
        upper = self.margin.score(self.high, eta, own).clip(-FAR, FAR)
        lower = np.full(len(self.low), -FAR)
        if self.bounded_below:
            lower = self.margin.score(self.low, eta[a:], own).clip(-FAR, FAR)
        stretch = self.margin.log_density(self.high[:a], eta[:a], own) + upper[:a] ** 2 / 2
        return np.concatenate([upper, lower, stretch])

    def scored(self, parameters: Array) -> Scored:
        coefficients, free = parameters[: self.x.shape[1]], parameters[self.x.shape[1] :]
        eta, nudged = self.x @ coefficients, free + NUDGE * np.eye(len(free))
        values = self._values(eta, free)
        moved = [self._values(eta + NUDGE, free), *(self._values(eta, one) for one in nudged)]
        own, *others = (self.margin.log_prior(f, *self.variance_prior) for f in (free, *nudged))
        pull = self.precision * coefficients
        return Scored(
            values,
            (np.array(moved) - values) / NUDGE,
            float(own - pull @ coefficients / 2),
            np.concatenate([-pull, (np.array(others) - own) / NUDGE]),
        )


@record("copula.MetropolisState")
class MetropolisState:
    parameters: tuple[Array, ...]  # by outcome: coefficients, then the margin's free parameters
    correlation: Array  # (q, q)
    scores: Array  # (q, n)
    roots: tuple[Array, ...]  # by outcome: a square root of the proposal's covariance


class _Point(NamedTuple):
    position: Array  # the outcome's parameters, then its links
    scored: Scored
    height: float  # the log posterior
    gradient: Array


class _Conditional:
    """The posterior of one outcome's parameters and links, given the others' scores."""

    def __init__(self, sampler: "MetropolisSampler", state: MetropolisState, j: int) -> None:
        self.outcome, self.state, self.j = sampler.outcomes[j], state, j
        q = len(state.correlation)
        self.others = np.array([k for k in range(q) if k != j and not sampler.independent], int)
        self.among = state.correlation[self.others][:, self.others]
        self.all_scores = state.scores[self.others]
        self.scores = self.all_scores.take(self.outcome.rows, axis=1)
        self.size = len(state.parameters[j])

    def current(self, scored: Scored | None = None) -> _Point:
        row = self.state.correlation[self.j, self.others]
        slopes = np.linalg.solve(self.among, row)
        links = slopes / np.sqrt(1 - slopes @ row)
        return self.at(np.concatenate([self.state.parameters[self.j], links]), scored)

    def at(self, position: Array, scored: Scored | None = None) -> _Point:
        outcome, a = self.outcome, self.outcome.exact
        scored = scored or outcome.scored(position[: self.size])
        links = position[self.size :]
        spread = self.among @ links
        k, mean = np.sqrt(1 + links @ spread), links @ self.scores
        z, high, low, stretch = outcome.parts(scored.values)
        u, upper, lower = k * z - mean[:a], k * high - mean[a:], k * low - mean[a:]
        mass = log_mass(lower, upper)
        power = a - len(links) - 2
        height = stretch.sum() - u @ u / 2 + mass.sum() + power * np.log(k) + scored.log_prior

        by_upper = np.exp(-(upper**2) / 2 - LOG_ROOT_TWO_PI - mass)
        by_lower = -np.exp(-(lower**2) / 2 - LOG_ROOT_TWO_PI - mass)
        by_value = np.concatenate([-k * u, k * by_upper, k * by_lower, np.ones(a)])
        by_eta = np.bincount(outcome.owners, scored.slopes[0] * by_value)
        by_k = power / k - u @ z + by_upper @ high + by_lower @ low
        by_links = self.scores @ np.concatenate([u, -by_upper - by_lower]) + by_k * spread / k
        gradient = np.concatenate([by_eta @ outcome.x, scored.slopes[1:] @ by_value, by_links])
        gradient[: self.size] += scored.prior_slopes
        return _Point(position, scored, height, gradient)

    def curvature(self, point: _Point) -> Array:
        step = 1e-3
        rows = [
            self.at(point.position + move, point.scored if k >= self.size else None).gradient
            for k, move in enumerate(step * np.eye(len(point.position)))
        ]
        return np.nan_to_num(point.gradient - np.array(rows)) / step

    def climb(self, point: _Point, root: Array) -> _Point:
        """Newton's step, halved until it rises."""
        step = root @ (point.gradient @ root)
        for halvings in range(12):
            trial = self.at(point.position + step / 2**halvings)
            if trial.height > point.height:
                return trial
        return point

    def langevin(self, point: _Point, root: Array, rng: np.random.Generator) -> _Point:
        size = STEPS[rng.integers(len(STEPS))]
        drift, noise = 1 - np.sqrt(1 - size**2), rng.standard_normal(len(root))
        step = drift * point.gradient @ root + size * noise
        trial = self.at(point.position + root @ step)
        back = (step + drift * trial.gradient @ root) / size
        change = trial.height - point.height + (noise @ noise - back @ back) / 2
        return trial if change > -rng.standard_exponential() else point

    def settle(self, point: _Point, rng: np.random.Generator) -> None:
        """Write the point into the state, and draw the outcome's hidden scores."""
        outcome, state, j = self.outcome, self.state, self.j
        state.parameters[j][:], links = point.position[: self.size], point.position[self.size :]
        spread = self.among @ links
        k, mean = np.sqrt(1 + links @ spread), links @ self.all_scores
        state.correlation[j, self.others] = state.correlation[self.others, j] = spread / k
        z, high, low, _ = outcome.parts(point.scored.values)
        hidden, blank = outcome.rows[outcome.exact :], outcome.blank
        noise = within(k * low - mean[hidden], k * high - mean[hidden], rng.random(len(hidden)))[0]
        state.scores[j, outcome.rows] = np.concatenate([z, (mean[hidden] + noise) / k])
        state.scores[j, blank] = (mean[blank] + rng.standard_normal(len(blank))) / k


def _root(curvature: Array) -> Array:
    """Of the inverse, with any direction that curves the wrong way turned over."""
    sizes, axes = np.linalg.eigh((curvature + curvature.T) / 2)
    return axes / np.sqrt(np.maximum(np.abs(sizes), 0.5))


class MetropolisSampler(CopulaSampler[MetropolisState]):
    warmup = 90
    rounds = (1, 1, 1)
    max_draws = 10_000

    def __init__(self, data: Biomarkers, prior: CopulaPrior, independent: bool) -> None:
        super().__init__(data, prior, independent)
        self.outcomes = [MarginalRegression(self, j) for j in range(len(self.margins))]

    @np.errstate(all="ignore")
    def start(self, chain: int, rng: np.random.Generator) -> MetropolisState:
        q = len(self.outcomes)
        guesses = tuple(outcome.guess() for outcome in self.outcomes)
        state = MetropolisState(guesses, np.eye(q), rng.standard_normal((q, len(self.x))), ())
        for sweep in range(NEWTON_SWEEPS):
            roots = []
            for j in range(q):
                given = _Conditional(self, state, j)
                point = given.current()
                roots.append(_root(given.curvature(point)))
                point = given.climb(point, roots[j])
                if sweep == NEWTON_SWEEPS - 1:
                    jump = 1.5 * roots[j] @ rng.standard_normal(len(point.position))
                    trial = given.at(point.position + jump)
                    point = trial if trial.height > point.height - 5 * len(jump) else point
                given.settle(point, rng)
        return replace(state, roots=tuple(roots))

    def block(self, state: MetropolisState) -> int:
        return max(5, int(1e8 / (len(self.outcomes) * (2e5 + 500 * len(self.x)))))

    @np.errstate(all="ignore")
    def tune(
        self, states: list[MetropolisState], draws: Trace, finished: int
    ) -> list[MetropolisState]:
        roots = []
        for j in range(len(self.outcomes)):
            given = [_Conditional(self, state, j) for state in states]
            roots.append(_root(np.mean([one.curvature(one.current()) for one in given], axis=0)))
        return [replace(state, roots=tuple(roots)) for state in states]

    @np.errstate(all="ignore")
    def advance(
        self, state: MetropolisState, rng: np.random.Generator, steps: int
    ) -> tuple[MetropolisState, Trace]:
        p, q = self.prior_precision.shape
        scored: list[Scored | None] = [None] * q
        coefficients, correlations, own = np.empty((steps, p, q)), np.empty((steps, q, q)), []
        for step in range(steps):
            for j in range(q):
                given = _Conditional(self, state, j)
                point = given.langevin(given.current(scored[j]), state.roots[j], rng)
                given.settle(point, rng)
                scored[j], coefficients[step, :, j] = point.scored, point.position[:p]
            correlations[step] = state.correlation
            margins = zip(self.margins, state.parameters, strict=True)
            own.append(np.concatenate([margin.natural(free[p:]) for margin, free in margins]))
        return state, self.trace(coefficients, np.array(own), correlations)
