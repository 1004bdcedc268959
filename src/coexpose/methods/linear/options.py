"""The options of `cx.linear`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from coexpose.driver import options
from coexpose.driver.options import Options, switch


@dataclass(frozen=True, kw_only=True)
class LinearOptions(Options):
    interactions: bool = switch(False, "Products of pairs of exposures.")
    quantile: float | Sequence[float] | None = options.quantile_option()
    one_at_a_time: bool = switch(False, "A model for each exposure, without the others.")
    random_slope: bool = options.random_slope_option()
    ar1: bool = options.ar1_option()
    reml: bool = switch(True, "Restricted maximum likelihood, for a mixed model's variances.")
    robust: bool = switch(False, "Sandwich standard errors.")
    variance: Literal["constant"] | None = options.variance_option()
