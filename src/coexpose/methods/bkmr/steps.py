"""One chain's steps: several sweeps on the cheap likelihood, then one decision on the fine one.

This is delayed acceptance (Christen and Fox 2005): the chain's target is the fine posterior,
whatever the cheap likelihood's error.
"""

from abc import ABC, abstractmethod

import numpy as np

from coexpose.arrays import Array
from coexpose.methods.bkmr.conditional import Conditional
from coexpose.methods.bkmr.outcome import Outcome
from coexpose.methods.bkmr.prior import Density
from coexpose.methods.bkmr.route import Route
from coexpose.methods.bkmr.walk import Proposals, walk
from coexpose.methods.bkmr.working import crowding, draw_sigma

SLICES = 3  # updates of the noise in a step
CROWDED, SHORT_WALKS = 0.15, (0.3, 0.3)
_OBSERVED = np.ones(1)


class Chain(ABC):
    def __init__(
        self,
        route: Route,
        density: Density,
        proposals: Proposals,
        theta: Array,
        rng: np.random.Generator,
    ) -> None:
        self.route, self.density, self.proposals, self.rng = route, density, proposals, rng
        self.theta, self.cheap = theta, route.value(route.cheap, theta)
        self.conditional = route.conditional(theta)
        self.sigma = 1.0

    def step(self) -> Array:
        """Move, and draw beta with whatever else the conditional draws."""
        for sweeps in self._walks:
            self._move(sweeps)
        return self._draw()

    @property
    def _walks(self) -> tuple[float, ...]:
        """The sweeps before each of a step's decisions."""
        return (float(self.route.sweeps),)

    def _move(self, sweeps: float) -> None:
        route, theta = self.route, self.theta.copy()
        model = (route.working, route.tables, route.sums, route.cheap, self.density)
        cheap = walk(self.rng, *model, self.proposals, theta, self.cheap, sweeps)
        conditional = route.conditional(theta)
        gain = (conditional.value - cheap) - (self.conditional.value - self.cheap)
        if np.isfinite(conditional.value) and self._accept(conditional, gain):
            self.theta, self.cheap, self.conditional = theta, cheap, conditional

    @abstractmethod
    def _accept(self, conditional: Conditional, gain: float) -> bool: ...

    @abstractmethod
    def _draw(self) -> Array: ...


class GaussianChain(Chain):
    def _accept(self, conditional: Conditional, gain: float) -> bool:
        return -self.rng.exponential() < gain

    def _draw(self) -> Array:
        self.sigma = draw_sigma(self.route.working, self.conditional.normal, self.rng)
        noise = self.sigma * self.rng.standard_normal((1, self.conditional.noise_size))
        return self.conditional.draw(noise, _OBSERVED)[0]


class LatentChain(Chain):
    """For other outcomes. Until the working model fits, the chain is not `corrected`."""

    def attach(self, outcome: Outcome, noise: Array, *, corrected: bool, noting: bool) -> None:
        self.outcome, self.corrected, self.noting = outcome, corrected, noting
        fresh = not len(noise)
        self.noise = self.rng.standard_normal(self.conditional.noise_size) if fresh else noise
        self._take(self.conditional)
        for _ in range(3 * (fresh and corrected)):
            self._draw()

    @property
    def _walks(self) -> tuple[float, ...]:
        # Where the working model underrates a state, only short walks get a chain out of it.
        crowded = self.corrected and crowding(self.route.working) > CROWDED
        return (*super()._walks, *SHORT_WALKS) if crowded else super()._walks

    def _take(self, conditional: Conditional, least: float = -np.inf) -> bool:
        """Follow `conditional` with the same noise, if the ratio there is at `least` so much."""
        draw = conditional.draw(self.noise[None], _OBSERVED)
        eta = self.route.predictor(draw)[0]
        ratio = self.outcome.log_ratio(eta)
        if ratio >= least:
            self.draw, self.eta, self.ratio = draw[0], eta, ratio
        return ratio >= least

    def _accept(self, conditional: Conditional, gain: float) -> bool:
        if not self.corrected:
            self.noise = self.rng.standard_normal(len(self.noise))
            return self._take(conditional)
        return self._take(conditional, self.ratio - gain - self.rng.exponential())

    def _draw(self) -> Array:
        if self.corrected:
            self._slice()
        if self.outcome.has_parameters:
            self.outcome.update(self.eta, self.rng)
            self.ratio = self.outcome.log_ratio(self.eta)
        if self.noting:
            self.outcome.note(self.eta)
        return self.draw

    def _slice(self) -> None:
        """Elliptical slice sampling of the noise (Murray, Adams and MacKay 2010)."""
        noises = self.rng.standard_normal((1 + SLICES, len(self.noise)))
        noises[0] = 0.0
        draws = self.conditional.draw(noises, np.eye(1 + SLICES)[0])
        etas = self.route.predictor(draws)
        for k in range(1, 1 + SLICES):
            least, angle = self.ratio - self.rng.exponential(), self.rng.uniform(0, 2 * np.pi)
            low, high = angle - 2 * np.pi, angle
            while high - low > 1e-9:
                old, new = np.cos(angle), np.sin(angle)
                eta = etas[0] + old * (self.eta - etas[0]) + new * etas[k]
                if (ratio := self.outcome.log_ratio(eta)) > least:
                    self.eta, self.ratio = eta, ratio
                    self.noise = old * self.noise + new * noises[k]
                    self.draw = draws[0] + old * (self.draw - draws[0]) + new * draws[k]
                    break
                low, high = (angle, high) if angle < 0 else (low, angle)
                angle = self.rng.uniform(low, high)
