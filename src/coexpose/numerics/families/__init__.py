"""Outcome families: a likelihood as a function of the linear predictor."""

from coexpose.numerics.families.base import Expansion, Family
from coexpose.numerics.families.categorical import Binomial, Multinomial
from coexpose.numerics.families.continuous import Gaussian, SmoothQuantile
from coexpose.numerics.families.counts import NegativeBinomial, Poisson, QuasiPoisson
from coexpose.numerics.families.cox import Cox

__all__ = [
    "Binomial",
    "Cox",
    "Expansion",
    "Family",
    "Gaussian",
    "Multinomial",
    "NegativeBinomial",
    "Poisson",
    "QuasiPoisson",
    "SmoothQuantile",
]
