"""The scales on which effects are shown."""

from dataclasses import dataclass
from typing import Literal

from coexpose.errors import check_between, check_choice

LINK_SCALES = ("link", "ratio", "percent")
RISK_SCALES = ("difference", "risk_ratio")  # standardised over the cohort's covariates


@dataclass(frozen=True)
class RiskBy:
    """A `scale` for survival outcomes: the risk of the event by a given time.

    Args:
        time: In the units of the study's follow-up.
        scale: Whether risks are compared by their "difference" or their "risk_ratio".

    Example:
        >>> followed = cx.Survival("exit", "died", entry="entry")
        >>> fit = cx.linear(cx.Study(cx.demo_miners(), followed, ["radon", "gamma"]))
        >>> table = fit.overall(scale=cx.RiskBy(70))
    """

    time: float
    scale: Literal["difference", "risk_ratio"] = "difference"

    def __post_init__(self) -> None:
        check_between("time", self.time, 0)
        check_choice("scale", self.scale, RISK_SCALES)


Scale = Literal["link", "ratio", "percent", "difference", "risk_ratio"] | RiskBy


def is_risk(scale: Scale) -> bool:
    return isinstance(scale, RiskBy) or scale in RISK_SCALES


def is_ratio(scale: Scale | None) -> bool:
    """Whether no effect is 1, and effects multiply."""
    return (scale.scale if isinstance(scale, RiskBy) else scale) in ("ratio", "risk_ratio")


def is_additive(scale: Scale) -> bool:
    return not is_ratio(scale) and scale != "percent"
