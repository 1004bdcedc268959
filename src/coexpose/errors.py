"""What coexpose raises and warns."""

from collections.abc import Collection
from numbers import Integral, Real


class InputError(ValueError):
    """The data or an argument cannot be used. The message names the cause and the remedy."""


class CoexposeWarning(UserWarning):
    """Something about the data or the fit that the analyst should look at."""


class ConvergenceWarning(CoexposeWarning):
    """A fit stopped before it converged."""


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    """Refuse an argument that is not one of `choices`."""
    if value not in list(choices):
        listed = ", ".join(map(repr, choices))
        raise InputError(f"{name}={value!r} is not known. Choose one of {listed}.")


def check_whole(name: str, value: object, least: int) -> None:
    """Refuse an argument that is not a whole number of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name}={value!r} cannot be used. Give a whole number, {least} or more.")


def check_between(name: str, value: object, low: float, high: float = float("inf")) -> None:
    """Refuse an argument that is not a number strictly between `low` and `high`."""
    if isinstance(value, bool) or not isinstance(value, Real) or not low < float(value) < high:
        span = f"above {low:g}" if high == float("inf") else f"between {low:g} and {high:g}"
        raise InputError(f"{name}={value!r} cannot be used. Give a number {span}.")
