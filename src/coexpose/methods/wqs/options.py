"""The options of `cx.wqs`."""

from dataclasses import dataclass
from typing import Literal

from coexpose.driver import options
from coexpose.driver.options import Options, option


@dataclass(frozen=True, kw_only=True)
class WqsOptions(Options):
    q: int = options.groups_option()
    direction: Literal["positive", "negative"] = option(
        "positive",
        str,
        "In which the exposures act: positive or negative.",
        ["positive", "negative"],
    )
    holdouts: int = option(100, int, "How many random splits of the rows.")
    validation: float = option(0.6, float, "The share of the rows in which the index is tested.")
    bootstrap: int = options.bootstrap_option(20)
    variance: Literal["constant"] | None = options.variance_option()
