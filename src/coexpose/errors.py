"""What coexpose raises and warns."""

from collections.abc import Collection
from numbers import Integral, Real

# The most that each count may be, by the argument's name. docs/files.md lists the same limits.
MOST_OF_ANY = 1_000_000
MOST_OF: dict[str, float] = {
    **dict.fromkeys(["chains", "imputations", "points", "types", "df", "k", "trend_k"], 1_000),
    **dict.fromkeys(["holdouts", "lag", "the last lag", "longest"], 10_000),
    **dict.fromkeys(["bootstrap", "days", "jobs"], 100_000),
    **dict.fromkeys(["draws", "max_draws"], 10_000_000),
    "degree": 20,
    "exposures": 2_000,
    "seed": float("inf"),  # a name, and not a count
}


class InputError(ValueError):
    """The data or an argument cannot be used. The message names the cause and the remedy.

    Example:
        >>> try:
        ...     study = cx.Study(cx.demo_cohort(), "sbp", ["laed"])
        ... except cx.InputError as error:
        ...     message = str(error)
    """


class CoexposeWarning(UserWarning):
    """Something about the data or the fit that the analyst should look at.

    Example:
        >>> import warnings
        >>> with warnings.catch_warnings():
        ...     warnings.simplefilter("error", cx.CoexposeWarning)  # stop at the first
        ...     fit = cx.linear(cx.Study(cx.demo_cohort(), "sbp", ["lead", "selenium"], ["age"]))
    """


class ConvergenceWarning(CoexposeWarning):
    """A fit stopped before it converged. It is still returned, and its `status` says why.

    Example:
        >>> import warnings
        >>> study = cx.Study(cx.demo_cohort(), "sbp", ["lead", "selenium"], ["age"])
        >>> with warnings.catch_warnings():
        ...     warnings.simplefilter("ignore", cx.ConvergenceWarning)  # a trial run
        ...     fit = cx.npb(study, draws=20, seed=1)
    """


class LiveWarning(CoexposeWarning):
    """Something that the analyst can mend while a run goes on, so it is never held back."""


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    """Refuse an argument that is not one of `choices`."""
    if value not in list(choices):
        listed = ", ".join(map(repr, choices))
        raise InputError(f"{name}={value!r} is not known. Choose one of {listed}.")


def check_whole(name: str, value: object, least: int) -> None:
    """Refuse an argument that is not a whole number from `least` up to its limit."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name}={value!r} cannot be used. Give a whole number, {least} or more.")
    check_limit(name, int(value))


def check_limit(name: str, value: float) -> None:
    """Refuse a count that would exhaust the memory, or never finish."""
    most = MOST_OF.get(name, MOST_OF_ANY)
    if value > most:
        raise InputError(f"{name}={value!r} is past the limit. Give at most {most:,}.")


def check_between(name: str, value: object, low: float, high: float = float("inf")) -> None:
    """Refuse an argument that is not a number strictly between `low` and `high`."""
    if isinstance(value, bool) or not isinstance(value, Real) or not low < float(value) < high:
        span = f"above {low:g}" if high == float("inf") else f"between {low:g} and {high:g}"
        raise InputError(f"{name}={value!r} cannot be used. Give a number {span}.")
