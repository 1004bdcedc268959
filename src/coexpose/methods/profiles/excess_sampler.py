"""Slice sampling of an excess-hazard regression, with the baseline integrated out."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numba import njit

from coexpose.arrays import Array
from coexpose.data.cohort import Cohort
from coexpose.methods.profiles.baseline import Baseline
from coexpose.methods.profiles.prior import ExcessHazardPrior
from coexpose.sampling.sampler import Sampler, Trace
from coexpose.storage.records import record

DEFAULT_SD = 5.0  # of the excess ratio at a dose's root mean square
WIDTH = 6.0  # of a slice's first bracket, in posterior SDs


class ExcessHazardModel(NamedTuple):
    """The parameters are p excess ratios, then q covariates' log ratios, on scaled columns."""

    doses: Array  # (p, n)
    x: Array  # (q, n)
    at_risk: Array  # (J, n)
    cases: Array  # positions of the events
    shape: Array  # (J,) of the baseline's posterior
    rate: Array  # (J,) of its prior
    mean: Array  # (p + q,) of the normal priors
    variance: Array


@njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract", "reassoc"})
def _log_posterior(model: ExcessHazardModel, point: Array, room: Array, rates: Array) -> float:
    """Also writes the `rates` of the baseline's gamma posterior."""
    p, n = model.doses.shape
    ratio, predictor, result = room[0], room[1], 0.0
    for i in range(n):
        ratio[i], predictor[i] = 1.0, 0.0
    for j in range(len(point)):
        value = point[j]
        result -= (value - model.mean[j]) ** 2 / (2 * model.variance[j])
        column, total = (model.doses[j], ratio) if j < p else (model.x[j - p], predictor)
        for i in range(n):
            total[i] += value * column[i]
    negative = 0
    for i in range(n):
        negative += ratio[i] <= 0
    if negative:
        return -math.inf
    for i in model.cases:
        result += math.log(ratio[i]) + predictor[i]
    if len(point) > p:
        for i in range(n):
            ratio[i] *= math.exp(predictor[i])
    for k in range(len(rates)):
        rate = model.rate[k]
        for i in range(n):
            rate += ratio[i] * model.at_risk[k, i]
        rates[k] = rate
        result -= model.shape[k] * math.log(rate)
    return result


@njit(cache=True, nogil=True, error_model="numpy")
def _run(
    rng: np.random.Generator, model: ExcessHazardModel, point: Array, axes: Array, draws: Array
) -> None:
    """A step is a slice along each of `axes` (Neal 2003), then a draw of the baseline."""
    room, rates = np.empty((2, model.doses.shape[1])), np.empty(len(model.rate))
    trial = point.copy()
    height = _log_posterior(model, point, room, rates)
    for draw in draws:
        for axis in axes:
            floor = height - rng.standard_exponential()
            # Brackets of many widths suit the long right tail.
            width = WIDTH * math.exp(0.7 * rng.standard_normal())
            left = -width * rng.random()
            right = left + width
            while True:
                step = left + (right - left) * rng.random()
                for j in range(len(point)):
                    trial[j] = point[j] + step * axis[j]
                height = _log_posterior(model, trial, room, rates)
                if height >= floor:
                    break
                left, right = (step, right) if step < 0 else (left, step)
            for j in range(len(point)):
                point[j] = draw[j] = trial[j]
        for k in range(len(rates)):
            draw[len(point) + k] = max(rng.standard_gamma(model.shape[k]), 1e-200) / rates[k]


@record("profiles.ExcessState")
class State:
    point: Array
    axes: Array  # (p + q, p + q) directions in which the posterior is about uncorrelated


class ExcessSampler(Sampler[State]):
    title = "Excess-hazard regression"
    warmup = 300
    rounds = (1, 1, 2)

    def __init__(
        self, cohort: Cohort, doses: Array, baseline: Baseline, prior: ExcessHazardPrior
    ) -> None:
        p, x = doses.shape[1], cohort.x - cohort.x.mean(axis=0)
        self.scale = np.sqrt((np.hstack([doses, x]) ** 2).mean(axis=0))
        self.scale[self.scale == 0] = 1
        mean, variance = np.zeros(len(self.scale)), np.full(len(self.scale), DEFAULT_SD**2)
        variance[p:] = prior.coefficient_sd**2
        if prior.excess is not None:
            mean[:p], variance[:p] = (
                prior.excess[0] * self.scale[:p],
                prior.excess[1] * self.scale[:p] ** 2,
            )
        self.model = ExcessHazardModel(
            np.ascontiguousarray((doses / self.scale[:p]).T),
            np.ascontiguousarray((x / self.scale[p:]).T),
            np.ascontiguousarray(baseline.at_risk(cohort).T),
            np.flatnonzero(cohort.y),
            baseline.gamma[:, 0] + baseline.events(cohort),
            baseline.gamma[:, 1].copy(),
            mean,
            variance,
        )
        self.labels = {"excess": cohort.names, "beta": cohort.terms, "baseline": baseline.names}

    def start(self, chain: int, rng: np.random.Generator) -> State:
        doses, size = self.model.doses, len(self.scale)
        point = 0.3 * rng.standard_normal(size)
        point[: len(doses)] = 2 * rng.random(len(doses))
        while (1 + point[: len(doses)] @ doses).min() <= 0:
            point /= 2
        return State(point, 2 * np.eye(size) / math.sqrt(len(self.model.cases)))

    def block(self, state: State) -> int:
        return 1 + int(
            5e7 / (self.model.doses.shape[1] * len(state.point) * (len(state.point) + 10))
        )

    def advance(self, state: State, rng: np.random.Generator, steps: int) -> tuple[State, Trace]:
        p, size = len(self.model.doses), len(self.scale)
        draws = np.empty((steps, size + len(self.model.rate)))
        _run(rng, self.model, state.point, state.axes, draws)
        point = draws[:, :size] / self.scale
        return state, {"excess": point[:, :p], "beta": point[:, p:], "baseline": draws[:, size:]}

    def tune(self, states: list[State], draws: Trace, finished: int) -> list[State]:
        points = np.concatenate([draws["excess"], draws["beta"]], axis=2) * self.scale
        points = points[:, points.shape[1] // 3 :].reshape(-1, len(self.scale))
        if len(points) < 3 * len(self.scale):
            return states
        variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(points, rowvar=False)))
        axes = np.ascontiguousarray((axes * np.sqrt(variances.clip(1e-12))).T)
        return [replace(state, axes=axes) for state in states]
