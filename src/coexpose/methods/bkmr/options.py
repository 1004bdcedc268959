"""The options of `cx.bkmr`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from coexpose.driver import options
from coexpose.driver.options import Options, option, switch

if TYPE_CHECKING:
    from coexpose.methods.bkmr.prior import BkmrPrior, Selection


@dataclass(frozen=True, kw_only=True)
class BkmrOptions(Options):
    selection: "Selection | None" = option(
        None, str, "component, hierarchical or none.", [None, "component", "hierarchical", "none"]
    )
    link: Literal["logit", "probit"] | None = option(
        None, str, "For a binary outcome, logit or probit.", [None, "logit", "probit"]
    )
    prior: "BkmrPrior | str | None" = options.prior_option()
    effects: Literal["calibrated", "selected"] | None = options.effects_option()
    variance: Literal["constant"] | None = options.variance_option()
    exact: bool = switch(
        False, "The exact likelihood, even where a checked approximation is faster."
    )
