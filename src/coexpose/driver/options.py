"""A method's options, as fields that the command line can read without loading the method."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from coexpose.errors import check_choice


@dataclass(frozen=True)
class Option:
    """How an option is typed on the command line, and the values that it may have."""

    kind: Any  # str, int, float, bool, or a tuple of one of those
    help: str
    choices: Sequence[object] | None = None
    negative: str | None = None  # the flag that turns it off, if not --no-NAME


def option(default: Any, kind: Any, help: str, choices: Sequence[object] | None = None) -> Any:
    """A field of a method's options that has a flag of its own."""
    return field(default=default, metadata={"option": Option(kind, help, choices)})


def switch(default: bool | None, help: str, negative: str | None = None) -> Any:
    """An option that is on or off. A default of None leaves the choice to the method."""
    choices = [None, True, False] if default is None else [True, False]
    return field(default=default, metadata={"option": Option(bool, help, choices, negative)})


def prior_option() -> Any:
    return option(None, str, "A named set of priors, such as bkmr for those of the R package.")


def effects_option() -> Any:
    help = "calibrated, whose intervals cover weak effects too, or selected, as in the papers."
    return option(None, str, help, [None, "calibrated", "selected"])


def variance_option() -> Any:
    help = "constant assumes that a continuous outcome's variance is. Left out, the data decide."
    return option(None, str, help)


def quantile_option() -> Any:
    return option(
        None, tuple[float, ...], "Quantiles of the outcome to model in place of its mean."
    )


def groups_option() -> Any:
    return option(4, int, "How many quantile groups of each exposure.")


def bootstrap_option(default: int) -> Any:
    return option(default, int, "How many resamples.")


def random_slope_option() -> Any:
    return switch(False, "Give each subject a trend of its own over the visits.")


def ar1_option() -> Any:
    return switch(False, "Let a subject's errors be correlated from visit to visit.")


def cuts_option() -> Any:
    return option(None, tuple[float, ...], "The times at which the baseline hazard changes.")


@dataclass(frozen=True, kw_only=True)
class Options:
    """Whatever can be judged without the data is checked as the options are made."""

    def __post_init__(self) -> None:
        for name, declared in self.flags().items():
            if declared.choices is not None:
                check_choice(name, getattr(self, name), declared.choices)

    @classmethod
    def names(cls) -> list[str]:
        return [own.name for own in fields(cls)]

    @classmethod
    def flags(cls) -> dict[str, Option]:
        return {own.name: own.metadata["option"] for own in fields(cls) if own.metadata}
