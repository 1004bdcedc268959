"""The fully Bayesian P-spline GAM (Lang and Brezger 2004), sampled in whitened coordinates.

Near its peak the likelihood is almost normal, so for smoothing parameters lambda the coefficients
are almost N(m, (LL')^-1), where LL' = information + S(lambda). The chain's state is
z = L'(coefficients - m) and psi = (log lambda, log theta), which are then almost independent.
Each entry of psi takes a Metropolis step with z held. z takes a Hamiltonian step whose normal part
is integrated exactly (Shahbaba et al. 2014). Every step is accepted or rejected on the exact
posterior, so a poor normal approximation costs speed and nothing else.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from coexpose.arrays import Array
from coexpose.methods.gam.model import GamPrior
from coexpose.numerics.families import NegativeBinomial
from coexpose.numerics.identifiability import solve
from coexpose.numerics.penalised import Solution
from coexpose.sampling.sampler import Sampler, Trace
from coexpose.storage.records import record

# Past these, rounding error swamps the likelihood. The priors put under 1e-4 of their mass there.
_HIGHEST_LOG_LAMBDA, _HIGHEST_LOG_THETA = 32.0, 21.0
_TAILS = 4  # degrees of freedom of the t proposals for psi
_MOST_LEAPS = 32


class NormalPrior(NamedTuple):
    """`rows @ coefficients - targets` is standard normal."""

    rows: Array  # (r, p)
    targets: Array  # (r,)


@record("gam.State")
class State:
    z: Array
    psi: Array
    centre: Array  # of the proposals for psi
    spread: Array
    leaps: int = 1  # in a quarter turn of z


class _Frame(NamedTuple):
    factor: Array  # L
    mean: Array  # m


class _Point(NamedTuple):
    frame: _Frame
    z: Array
    psi: Array
    coefficients: Array
    score: Array  # of the likelihood, in the linear predictor
    log_density: float  # of (z, psi)


class GamSampler(Sampler[State]):
    title = "Bayesian GAM"
    warmup = 90
    rounds = (1, 1, 1)
    max_draws = 5000

    def __init__(
        self,
        peak: Solution,
        prior: GamPrior,
        normal: NormalPrior,
        terms: Sequence[str],
        smooths: Sequence[str],
    ) -> None:
        """`peak` is any penalised fit near the posterior. `terms` are the columns to monitor."""
        self.design, self.family, self.penalties = peak.design, peak.family, peak.penalties
        self.normal, self.smooths = normal, len(smooths)
        self.information = np.asfortranarray(peak.information + normal.rows.T @ normal.rows)
        self.pull = peak.information @ peak.coefficients + peak.design.project(peak.at.score)
        self.pull += normal.targets @ normal.rows
        self.labels = {"coefficients": tuple(terms)}
        if smooths:
            self.labels["smooth_sd"] = tuple(smooths)
        each = [(math.log(v), prior.smooth_sd, _HIGHEST_LOG_LAMBDA) for v in peak.smoothing]
        if isinstance(self.family, NegativeBinomial):
            self.labels["theta"] = ()
            each.append((math.log(self.family.theta), prior.overdispersion_sd, _HIGHEST_LOG_THETA))
        psi, self.scales, self.highest = np.reshape(each, (-1, 3)).T
        self.centre = self._descend(np.minimum(psi, self.highest - 2))

    def start(self, chain: int, rng: np.random.Generator) -> State:
        psi = self.centre + rng.uniform(-1, 1, len(self.centre))
        z = 1.5 * rng.standard_normal(self.design.size)
        return State(z, psi, self.centre, np.full(len(psi), 0.7))

    def block(self, state: State) -> int:
        cost = 3e-5 + 3e-8 * len(self.family.y) + 2e-11 * self.design.size**3 * bool(self.smooths)
        return max(1, int(0.1 / (cost * (len(state.psi) + state.leaps))))

    @np.errstate(over="ignore", invalid="ignore", divide="ignore")  # such moves are rejected
    def advance(self, state: State, rng: np.random.Generator, steps: int) -> tuple[State, Trace]:
        point = self._point(self._frame(state.psi), state.z, state.psi)
        coefficients, psi = np.empty((steps, len(state.z))), np.empty((steps, len(state.psi)))
        accepted = np.empty(steps)
        for step in range(steps):
            for j in range(len(state.psi)):
                point = self._move_psi(point, j, state.centre[j], state.spread[j], rng)
            # An occasional finer path frees a chain from a corner where the usual one fails.
            moved = self._move_z(point, state.leaps * (3 if rng.random() < 0.1 else 1), rng)
            accepted[step], point = moved is not point, moved
            coefficients[step], psi[step] = point.coefficients, point.psi
        trace = {"coefficients": coefficients, "accepted": accepted, "psi": psi}
        if self.smooths:
            trace["smooth_sd"] = np.exp(-psi[:, : self.smooths] / 2)
        if "theta" in self.labels:
            trace["theta"] = np.exp(psi[:, -1])
        return replace(state, z=point.z, psi=point.psi), trace

    def tune(self, states: list[State], draws: Trace, finished: int) -> list[State]:
        old, settled = states[0], draws["psi"][:, draws["psi"].shape[1] // 4 :]
        spread = np.maximum(1.2 * settled.std(axis=(0, 1)), old.spread / 3)
        leaps = min(_MOST_LEAPS, old.leaps * (2 if draws["accepted"].mean() < 0.75 else 1))
        centre = settled.mean(axis=(0, 1))
        return [replace(state, centre=centre, spread=spread, leaps=leaps) for state in states]

    def _descend(self, psi: Array) -> Array:
        """REML can end at an infinite lambda or theta, where the priors leave no mass."""
        z = np.zeros(self.design.size)
        for step in np.eye(len(psi)):
            path = [psi - k * step for k in range(40)]
            heights = (self._point(self._frame(at), z, at).log_density for at in path)
            best = next(heights)
            for at, height in zip(path[1:], heights, strict=True):
                if height <= best:
                    break
                psi, best = at, height
        return psi

    def _frame(self, psi: Array) -> _Frame:
        precision = self.information.copy(order="F")
        for penalty, rho in zip(self.penalties, psi, strict=False):
            precision[penalty.columns, penalty.columns] += math.exp(rho) * penalty.matrix
        factor, failed = lapack.dpotrf(precision, lower=True, overwrite_a=True, clean=False)
        return _Frame(factor, np.full(len(factor), np.nan) if failed else solve(factor, self.pull))

    def _point(self, frame: _Frame, z: Array, psi: Array) -> _Point:
        coefficients = frame.mean + blas.dtrsv(frame.factor, z, lower=True, trans=1)
        family, total = self.family, 0.0
        if isinstance(family, NegativeBinomial):
            family = family.with_theta(math.exp(psi[-1]))
            total = family.saturated()
        at = family.expand(self.design.predict(coefficients))
        misfit = self.normal.rows @ coefficients - self.normal.targets
        total -= (at.deviance + misfit @ misfit) / 2
        for penalty, rho in zip(self.penalties, psi, strict=False):
            rough = penalty.root @ coefficients[penalty.columns]
            total += (penalty.rank * rho - math.exp(rho) * (rough @ rough)) / 2
        # Half-normal priors on exp(-psi / 2), and the Jacobians of psi and of z.
        total -= (psi + np.exp(-psi) / self.scales**2).sum() / 2
        total -= np.log(frame.factor.diagonal()).sum()
        return _Point(frame, z, psi, coefficients, at.score, -np.inf if np.isnan(total) else total)

    def _move_psi(
        self, point: _Point, j: int, centre: float, spread: float, rng: np.random.Generator
    ) -> _Point:
        psi, odds = point.psi.copy(), 0.0
        if rng.random() < 0.2:
            psi[j] += 2 * spread * rng.standard_normal()
        else:
            old, new = (psi[j] - centre) / spread, rng.standard_t(_TAILS)
            psi[j] = centre + spread * new
            odds = (_TAILS + 1) / 2 * math.log((_TAILS + new**2) / (_TAILS + old**2))
        if abs(psi[j]) > self.highest[j]:
            return point
        trial = self._point(self._frame(psi) if j < self.smooths else point.frame, point.z, psi)
        odds += trial.log_density - point.log_density
        return trial if odds > -rng.standard_exponential() else point

    def _move_z(self, point: _Point, leaps: int, rng: np.random.Generator) -> _Point:
        angle, momentum = math.pi / 2 / leaps, rng.standard_normal(len(point.z))
        before = point.log_density - momentum @ momentum / 2
        cos, sin, trial, force = math.cos(angle), math.sin(angle), point, self._force(point)
        for _ in range(leaps):
            momentum = momentum + angle / 2 * force
            z, momentum = cos * trial.z + sin * momentum, cos * momentum - sin * trial.z
            trial = self._point(point.frame, z, point.psi)
            force = self._force(trial)
            momentum += angle / 2 * force
        after = trial.log_density - momentum @ momentum / 2
        return trial if after - before > -rng.standard_exponential() else point

    def _force(self, point: _Point) -> Array:
        """The gradient in z of what the standard normal leaves of the log density."""
        coefficients, (rows, targets) = point.coefficients, self.normal
        gradient = self.design.project(point.score) - (rows @ coefficients - targets) @ rows
        for penalty, rho in zip(self.penalties, point.psi, strict=False):
            own = coefficients[penalty.columns]
            gradient[penalty.columns] -= math.exp(rho) * (penalty.root @ own) @ penalty.root
        return np.asarray(blas.dtrsv(point.frame.factor, gradient, lower=True) + point.z)
