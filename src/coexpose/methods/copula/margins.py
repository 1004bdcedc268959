"""Each outcome's own distribution, as a map between its values and standard normal scores.

`w` is a value on the analysed scale and `eta` its linear predictor. `own` holds the margin's other
parameters along its first axis. All three broadcast.
"""

from abc import ABC, abstractmethod

import numpy as np
from scipy import special

from coexpose.arrays import Array
from coexpose.data.variable import Variable

LOG_ROOT_TWO_PI = 0.5 * np.log(2 * np.pi)
_SMALLEST_TAIL = 1e-300
_DF_RATE = 0.1  # of the gamma prior, with shape 2, on a t margin's degrees of freedom less one


class Margin(ABC):
    parameters: tuple[str, ...]
    has_sigma = False  # the first parameter is a scale, in the outcome's units

    @abstractmethod
    def score(self, w: Array, eta: Array, own: Array) -> Array:
        """The normal quantile of the chance of at most `w`."""

    @abstractmethod
    def value(self, z: Array, eta: Array, own: Array) -> Array:
        """The inverse of `score`."""

    def log_density(self, w: Array, eta: Array, own: Array) -> Array:
        """Of exact values, which a probit margin never has."""
        return np.zeros_like(eta)

    def natural(self, free: Array) -> Array:
        """`own`, from the unconstrained numbers that are sampled."""
        return np.exp(free)

    @abstractmethod
    def log_prior(self, free: Array, shape: float, rate: float) -> float:
        """`shape` and `rate` are those of the inverse-gamma prior on a variance."""

    @abstractmethod
    def guess(self, w: Array) -> tuple[float, Array]:
        """An intercept and free parameters to start from."""

    def bounds(self, variable: Variable) -> tuple[Array, Array]:
        """(n,) what each cell lies above, and what it is at most. They are equal if it is exact."""
        return variable.bounds()


class NormalMargin(Margin):
    parameters: tuple[str, ...] = ("sigma",)
    has_sigma = True

    def score(self, w: Array, eta: Array, own: Array) -> Array:
        return (w - eta) / own[0]

    def value(self, z: Array, eta: Array, own: Array) -> Array:
        return eta + own[0] * z

    def log_density(self, w: Array, eta: Array, own: Array) -> Array:
        return -0.5 * ((w - eta) / own[0]) ** 2 - (np.log(own[0]) + LOG_ROOT_TWO_PI)

    def log_prior(self, free: Array, shape: float, rate: float) -> float:
        return -2 * shape * free[0] - rate * np.exp(-2 * free[0])

    def guess(self, w: Array) -> tuple[float, Array]:
        return w.mean(), np.log([w.std()])


class StudentMargin(NormalMargin):
    parameters = ("sigma", "df")

    def score(self, w: Array, eta: Array, own: Array) -> Array:
        r = (w - eta) / own[0]
        tail = special.stdtr(own[1], -np.abs(r))
        return np.copysign(special.ndtri(np.maximum(tail, _SMALLEST_TAIL)), r)

    def value(self, z: Array, eta: Array, own: Array) -> Array:
        return eta + own[0] * np.copysign(special.stdtrit(own[1], special.ndtr(-np.abs(z))), z)

    def log_density(self, w: Array, eta: Array, own: Array) -> Array:
        sigma, df = own
        constant = special.betaln(0.5, df / 2) + np.log(sigma * np.sqrt(df))
        return -(df + 1) / 2 * np.log1p(((w - eta) / sigma) ** 2 / df) - constant

    def natural(self, free: Array) -> Array:
        return np.exp(free) + np.array([0.0, 1.0])

    def log_prior(self, free: Array, shape: float, rate: float) -> float:
        return super().log_prior(free, shape, rate) + 2 * free[1] - _DF_RATE * np.exp(free[1])

    def guess(self, w: Array) -> tuple[float, Array]:
        middle = np.median(w)
        return middle, np.log([np.abs(w - middle).mean(), 5.0])


class GammaMargin(Margin):
    """`w` is the logarithm of the value, and `eta` that of its mean."""

    parameters = ("shape",)

    def score(self, w: Array, eta: Array, own: Array) -> Array:
        x, shape = np.broadcast_arrays(own[0] * np.exp(w - eta), own[0])
        upper, tail = x > shape, np.empty(x.shape)
        tail[upper] = special.gammaincc(shape[upper], x[upper])
        tail[~upper] = special.gammainc(shape[~upper], x[~upper])
        return np.where(upper, -1, 1) * special.ndtri(np.maximum(tail, _SMALLEST_TAIL))

    def value(self, z: Array, eta: Array, own: Array) -> Array:
        x = special.gammaincinv(own[0], special.ndtr(np.minimum(z, 8)))
        return eta + np.log(np.maximum(x, _SMALLEST_TAIL) / own[0])

    def log_density(self, w: Array, eta: Array, own: Array) -> Array:
        shape, r = own[0], w - eta
        return shape * (r - np.exp(r)) + (shape * np.log(shape) - special.gammaln(shape))

    def log_prior(self, free: Array, shape: float, rate: float) -> float:
        return shape * free[0] - rate * np.exp(free[0])

    def guess(self, w: Array) -> tuple[float, Array]:
        return np.log(np.exp(w).mean()), np.log([1 / w.var() + 0.5 / w.std()])


class ProbitMargin(Margin):
    """`w` is a level's position. The first cut is zero, and the gaps are standard exponential."""

    def __init__(self, levels: tuple[str, ...]) -> None:
        self.top = len(levels) - 1
        self.parameters = tuple(f"cut above {level}" for level in levels[1:-1])

    def score(self, w: Array, eta: Array, own: Array) -> Array:
        cut = np.where(w < 0, -np.inf, np.where(w >= self.top, np.inf, 0.0))
        for position, place in enumerate(own, 1):
            cut = np.where(w == position, place, cut)
        return cut - eta

    def value(self, z: Array, eta: Array, own: Array) -> Array:
        latent = z + eta
        return sum((latent > cut for cut in own), (latent > 0).astype(float))

    def natural(self, free: Array) -> Array:
        return np.cumsum(np.exp(free))

    def log_prior(self, free: Array, shape: float, rate: float) -> float:
        return float(np.sum(free - np.exp(free)))

    def guess(self, w: Array) -> tuple[float, Array]:
        counts = np.bincount(w.astype(int), minlength=self.top + 1) + 0.5
        cuts = special.ndtri(np.cumsum(counts)[:-1] / counts.sum())
        return -cuts[0], np.log(np.diff(cuts))

    def bounds(self, variable: Variable) -> tuple[Array, Array]:
        w, blank = variable.values, np.isnan(variable.values)
        return np.where(blank, -np.inf, w - 1), np.where(blank, np.inf, w)


MARGINS = ("lognormal", "normal", "gamma", "t", "probit")


def margin_of(name: str, variable: Variable) -> Margin:
    if name == "probit":
        return ProbitMargin(variable.levels)
    return {"gamma": GammaMargin(), "t": StudentMargin()}.get(name, NormalMargin())
