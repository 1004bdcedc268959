"""Binary outcomes on the probit scale."""

import numpy as np
from scipy.special import log_ndtr, ndtr

from coexpose.arrays import Array
from coexpose.numerics.families.base import Expansion, Family


class Probit(Family):
    """y is 0 or 1."""

    def expand(self, eta: Array) -> Expansion:
        sign = 2 * self.y - 1
        margin = sign * (eta + self.offset)
        log_chance = log_ndtr(margin)
        mills = np.exp(-(margin**2) / 2 - log_chance) / np.sqrt(2 * np.pi)
        slope = self.weights * mills
        deviance = -2 * float(self.weights @ log_chance)
        return Expansion(eta, deviance, sign * slope, slope * (margin + mills))

    def mean(self, eta: Array) -> Array:
        return np.asarray(ndtr(eta))
