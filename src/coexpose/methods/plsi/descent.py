"""Gauss-Newton steps in the index, the link, its smoothness and the covariates together."""

from typing import NamedTuple

import numpy as np

from coexpose.arrays import Array
from coexpose.methods.plsi.likelihood import Likelihood
from coexpose.methods.plsi.model import Model, Point
from coexpose.methods.plsi.smoothness import choose_smoothing
from coexpose.numerics.designs import Dense, Design
from coexpose.numerics.identifiability import factorise, invert, solve
from coexpose.numerics.penalised import Penalty, Solution

MOST_STEPS = 200
_SMOOTHING_STEPS = 25  # after these lambda is held, so that it cannot swing between two values
_ROUNDS = 20
# A resample can lack a rare category. Its coefficient then stays put, and the rest still move.
_DAMPING = 1e-9


class State(NamedTuple):
    model: Model
    likelihood: Likelihood
    point: Point
    smoothing: Array  # lambda, for each of the model's `bends`
    gain: float = np.inf  # twice the log-likelihood that one more step would add

    @property
    def roughness(self) -> float:
        return _roughness(self.model, self.point, self.smoothing)


def settle(state: State, tolerance: float) -> State:
    """`descend`, taking turns with the likelihood's own parameters, which barely affect it."""
    state = descend(state, tolerance)
    for _ in range(_ROUNDS):
        likelihood, gain = state.likelihood.tuned(state.point.eta, state.roughness)
        if not gain:
            return state
        before, state = state.point, descend(state._replace(likelihood=likelihood), tolerance)
        if gain < max(tolerance, 1e-5) or state.point is before:
            return state
    return state._replace(gain=max(gain, state.gain))


@np.errstate(over="ignore", invalid="ignore", divide="ignore")  # step control rejects these
def descend(state: State, tolerance: float) -> State:
    """Step until the estimate is within about sqrt(`tolerance`) standard errors of an optimum."""
    model, likelihood, point, smoothing, gain = state
    at, smoothing = likelihood.expand(point.eta), smoothing.copy()
    for steps in range(MOST_STEPS):
        design = _design(model, likelihood, point)
        information, score = likelihood.family.information(design, at), design.project(at.score)
        position = _position(model, point)
        scale = likelihood.scale(at.deviance + _roughness(model, point, smoothing))
        for k, bends in enumerate(model.bends if steps < _SMOOTHING_STEPS else ()):
            penalty = _penalty(model, smoothing, len(score))
            inverse = invert(damped_factor(information, penalty))[bends]
            ahead = position[bends] + inverse @ (score - penalty * position)
            smoothing[k] = choose_smoothing(inverse[:, bends], ahead, smoothing[k], scale)
        penalty = _penalty(model, smoothing, len(score))
        gradient = score - penalty * position
        step = solve(damped_factor(information, penalty), gradient)
        promised = float(gradient @ step)
        gain = promised / scale
        if gain <= tolerance:
            break
        objective, length = at.deviance + _roughness(model, point, smoothing), 1.0
        while length > 1e-12:
            trial = model.at(*model.moved(point, length * step))
            there = likelihood.expand(trial.eta)
            fall = objective - there.deviance - _roughness(model, trial, smoothing)
            if 0.5 * length * promised <= fall < np.inf:
                break
            # The lowest point of a parabola through what is known along the step.
            shorter = length * promised / (2 * length * promised - fall)
            length *= shorter if shorter > 0.1 else 0.1
        else:
            break
        point, at = trial, there
    return State(model, likelihood, point, smoothing, gain)


def linearise(state: State) -> Solution:
    """The fit as the engine's `Solution` in a step's coordinates, for its covariance."""
    model, likelihood, point, smoothing, _ = state
    design, at = _design(model, likelihood, point), likelihood.expand(point.eta)
    information = likelihood.family.information(design, at)
    return Solution(
        design=design,
        family=likelihood.family,
        penalties=[Penalty(bends.start, np.eye(model.basis.size - 1)) for bends in model.bends],
        smoothing=smoothing,
        coefficients=_position(model, point),
        at=at,
        penalised_deviance=at.deviance + state.roughness,
        information=information,
        factor=damped_factor(information, _penalty(model, smoothing, design.size)),
        steps=0,
    )


def marginal_loss(state: State) -> float:
    """Minus the log-likelihood with the bends integrated out, which compares optima fairly."""
    solution = linearise(state)
    loss = state.likelihood.loss(solution.penalised_deviance)
    for bends, smoothing in zip(state.model.bends, state.smoothing, strict=True):
        information = np.linalg.eigvalsh(solution.information[bends, bends]).clip(0)
        loss += np.log1p(information / smoothing).sum() / 2
    return float(loss)


def _design(model: Model, likelihood: Likelihood, point: Point) -> Design:
    design = model.jacobian(point)
    return design if likelihood.whitening is None else Dense(likelihood.whiten(design.dense()))


def _position(model: Model, point: Point) -> Array:
    return np.concatenate([np.zeros(model.turns), point.coefficients.ravel()])


def _roughness(model: Model, point: Point, smoothing: Array) -> float:
    bends = point.coefficients[: len(smoothing), 1 : model.basis.size]
    return float(np.vdot(bends, smoothing[:, None] * bends))


def _penalty(model: Model, smoothing: Array, size: int) -> Array:
    """The diagonal of the penalty matrix, which is all of it."""
    penalty = np.zeros(size)
    for k, bends in enumerate(model.bends):
        penalty[bends] = smoothing[k]
    return penalty


def damped_factor(information: Array, penalty: Array) -> Array:
    sizes = information.diagonal()
    added = penalty + _DAMPING * sizes
    added[added == 0] = 1.0
    return factorise(information + np.diag(added), information)
