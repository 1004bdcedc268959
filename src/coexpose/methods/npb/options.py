"""The options of `cx.npb`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from coexpose.driver import options
from coexpose.driver.options import Options, switch

if TYPE_CHECKING:
    from coexpose.methods.npb.prior import NpbPrior


@dataclass(frozen=True, kw_only=True)
class NpbOptions(Options):
    interactions: bool = switch(True, "Products of pairs of exposures.")
    prior: "NpbPrior | str | None" = options.prior_option()
    effects: Literal["calibrated", "selected"] | None = options.effects_option()
    variance: Literal["constant"] | None = options.variance_option()
