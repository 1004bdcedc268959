"""Gauss-Newton steps in the index, the link, its smoothness and the covariates together.

The link's bends carry two penalties. One is lambda times the integral of its squared second
derivative. The other is what integrating the index out of the likelihood leaves (a Cox-Reid
adjustment): an index of many exposures can be turned until noise looks like a steep, wavy link,
and this takes that advantage back. It vanishes as the signal grows.
"""

from typing import NamedTuple

import numpy as np

from coexpose.arrays import Array
from coexpose.methods.plsi.likelihood import Likelihood
from coexpose.methods.plsi.model import IndexModel, Point
from coexpose.methods.plsi.smoothness import choose_smoothing
from coexpose.numerics.designs import Dense, ModelMatrix
from coexpose.numerics.identifiability import factorise, invert, solve
from coexpose.numerics.penalised import Penalty, Solution

MOST_STEPS = 200
_SMOOTHING_STEPS = 25  # after these the penalty is held, so that it cannot swing between values
_ROUNDS = 20
_ROUNDING = 1e-12  # a smaller share of the deviance is lost in summing very many rows
# A resample can lack a rare category. Its coefficient then stays put, and the rest still move.
_DAMPING = 1e-9


class State(NamedTuple):
    model: IndexModel
    likelihood: Likelihood
    point: Point
    smoothing: Array  # lambda, for each of the model's `bends`
    penalty: Array  # both penalties, for each coordinate of a step: the matrix is diagonal
    gain: float = np.inf  # twice the log-likelihood that one more step would add

    @property
    def roughness(self) -> float:
        return float(self.penalty @ self.model.position(self.point) ** 2)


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
def descend(state: State, tolerance: float, most_steps: int = MOST_STEPS) -> State:
    """Step until the estimate is within about sqrt(`tolerance`) standard errors of an optimum."""
    model, likelihood, point, smoothing, penalty, gain = state
    smoothing, penalty = smoothing.copy(), penalty.copy()
    at, position = likelihood.expand(point.eta), model.position(point)
    for steps in range(most_steps):
        design = _design(model, likelihood, point)
        information, score = likelihood.family.information(design, at), design.project(at.score)
        scale = likelihood.scale(at.deviance + penalty @ position**2)
        # A resample can lack every non-zero value of an exposure. Information worth one radian
        # keeps a step from running away along it, and does not move the optimum.
        information.flat[: model.turns * (design.size + 1) : design.size + 1] += scale
        for k, bends in enumerate(model.bends if steps < _SMOOTHING_STEPS else ()):
            turning = _turning_penalty(model, information, bends, scale * likelihood.noise)
            penalty[bends] = smoothing[k] + turning
            inverse = invert(damped_factor(information, penalty))[bends]
            ahead = position[bends] + inverse @ (score - penalty * position)
            smoothing[k] = choose_smoothing(
                inverse[:, bends], ahead, smoothing[k], scale, likelihood.noise
            )
            penalty[bends] = smoothing[k] + turning
        gradient = score - penalty * position
        step = solve(damped_factor(information, penalty), gradient)
        promised = float(gradient @ step)
        gain = promised / scale
        objective, length = at.deviance + penalty @ position**2, 1.0
        if gain <= tolerance or promised <= _ROUNDING * objective:
            break
        while length > 1e-12:
            trial = model.at(*model.moved(point, length * step))
            there, reached = likelihood.expand(trial.eta), model.position(trial)
            fall = objective - there.deviance - penalty @ reached**2
            if 0.5 * length * promised <= fall < np.inf:
                break
            # The lowest point of a parabola through what is known along the step.
            shorter = length * promised / (2 * length * promised - fall)
            length *= shorter if shorter > 0.1 else 0.1
        else:
            break
        point, at, position = trial, there, reached
    return State(model, likelihood, point, smoothing, penalty, gain)


def linearise(state: State) -> Solution:
    """The fit as the engine's `Solution` in a step's coordinates, for its covariance."""
    model, likelihood, point, _, penalty, _ = state
    design, at = _design(model, likelihood, point), likelihood.expand(point.eta)
    information = likelihood.family.information(design, at)
    return Solution(
        design=design,
        family=likelihood.family,
        penalties=[Penalty(bends.start, np.diag(penalty[bends])) for bends in model.bends],
        smoothing=np.ones(len(model.bends)),
        coefficients=model.position(point),
        at=at,
        penalised_deviance=at.deviance + state.roughness,
        information=information,
        factor=damped_factor(information, penalty),
        steps=0,
    )


def marginal_loss(state: State) -> float:
    """Minus the log-likelihood with the bends and the index integrated out, to compare optima."""
    solution, turns = linearise(state), state.model.turns
    blocks = list(zip(state.model.bends, state.smoothing, strict=True))
    deviance = solution.deviance
    deviance += sum(value * np.sum(solution.coefficients[bends] ** 2) for bends, value in blocks)
    loss = state.likelihood.loss(deviance)
    blocks.append((slice(turns), state.model.sphere_precision * state.likelihood.scale(deviance)))
    for block, precision in blocks:
        information = np.linalg.eigvalsh(solution.information[block, block]).clip(0)
        loss += np.log1p(information / precision).sum() / 2
    return float(loss)


def damped_factor(information: Array, penalty: Array) -> Array:
    """The Cholesky factor of the information plus a diagonal penalty."""
    added = penalty + _DAMPING * information.diagonal()
    added[added == 0] = 1.0
    hessian = information.copy()
    hessian.flat[:: len(added) + 1] += added
    return factorise(hessian, information)


def _turning_penalty(model: IndexModel, information: Array, bends: slice, scale: float) -> Array:
    """The slope of the index's term in `marginal_loss`, in each bend's squared coefficient.

    The part that would shrink a straight link as much is left out: it does not move the index.
    """
    sizes, turns = information.diagonal(), model.turns
    precision = sizes[:turns].sum() / max(turns, 1) + model.sphere_precision * scale
    return model.steepness * (turns * scale * sizes[bends.start - 1] / precision)


def _design(model: IndexModel, likelihood: Likelihood, point: Point) -> ModelMatrix:
    design = model.jacobian(point)
    return design if likelihood.whitening is None else Dense(likelihood.whiten(design.dense()))
