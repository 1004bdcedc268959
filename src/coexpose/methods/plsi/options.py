"""The options of `cx.plsi`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from coexpose.driver import options
from coexpose.driver.options import Options


@dataclass(frozen=True, kw_only=True)
class PlsiOptions(Options):
    quantile: float | Sequence[float] | None = options.quantile_option()
    bootstrap: int = options.bootstrap_option(500)
    random_slope: bool = options.random_slope_option()
    ar1: bool = options.ar1_option()
    variance: Literal["constant"] | None = options.variance_option()
