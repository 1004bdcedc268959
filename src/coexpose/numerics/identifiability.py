"""Why a likelihood has no usable maximum, in terms of the design's columns."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import lapack

from coexpose.arrays import Array
from coexpose.numerics.designs import ModelMatrix
from coexpose.wording import listed

_SMALLEST_PIVOT = 1e-10  # the share of a column's information that earlier columns must leave it


class FitError(ArithmeticError):
    """A fit with no numbers to return. `explain` words it with the user's names for the columns."""

    def __init__(self, columns: Sequence[int] = ()) -> None:
        super().__init__(tuple(columns))
        self.columns = tuple(int(column) for column in columns)

    def __str__(self) -> str:
        return self.explain([f"column {j}" for j in range(max(self.columns, default=0) + 1)])

    def explain(self, names: Sequence[str]) -> str:
        named = list(dict.fromkeys(f"'{names[j]}'" for j in self.columns))
        return self._message(named)

    def _message(self, names: list[str]) -> str:
        return f"The fit failed{f' at {listed(names)}' if names else ''}."


class AliasedError(FitError):
    """The last of `columns` is a combination of the others."""

    def _message(self, names: list[str]) -> str:
        if len(names) == 1:
            return (
                f"{names[0]} is aliased: it does not vary enough among the rows that inform the "
                "fit for its effect to be estimated. Remove it."
            )
        return (
            f"{names[-1]} is aliased with {listed(names[:-1])}: it is an exact combination of "
            "them, so their effects cannot be told apart. Remove one of them."
        )


class SeparationError(FitError):
    """The likelihood keeps rising as the coefficients of `columns` go to infinity."""

    def _message(self, names: list[str]) -> str:
        return (
            f"Separation: the outcome is predicted perfectly, in some or all rows, by "
            f"{listed(names)}, so the estimate is infinite. Merge categories that have no "
            "events (or only events), or remove the term."
        )


class ConvergenceError(FitError):
    def _message(self, names: list[str]) -> str:
        where = f" The estimates of {listed(names)} were still moving." if names else ""
        return (
            f"The fit did not converge.{where} Look for extreme values (a log scale may help), "
            "or use fewer terms."
        )


def factorise(hessian: Array, information: Array | None = None) -> Array:
    """The lower Cholesky factor, or `AliasedError`.

    Pivots are judged against the diagonal of `information`, so a heavy penalty is no alarm.
    """
    factor, failed = lapack.dpotrf(hessian, lower=True)
    sizes = (hessian if information is None else information).diagonal()
    sound = factor.diagonal() ** 2 > _SMALLEST_PIVOT * sizes
    if failed:
        sound[failed - 1 :] = False
    elif sound.all():
        return np.asarray(factor)
    if not np.isfinite(hessian).all():
        raise ConvergenceError
    column = int(np.argmin(sound))
    if column == 0:
        raise AliasedError([0])
    recipe = np.linalg.solve(hessian[:column, :column], hessian[:column, column])
    parts = recipe**2 * hessian.diagonal()[:column] > 1e-8 * abs(hessian[column, column])
    raise AliasedError([*np.flatnonzero(parts), column])


def solve(factor: Array, right: Array) -> Array:
    """H^-1 b, from H's lower Cholesky factor."""
    return np.asarray(lapack.dpotrs(factor, right, lower=True)[0])


def invert(factor: Array) -> Array:
    """H^-1, from H's lower Cholesky factor."""
    root = lapack.dtrtri(factor, lower=True)[0]
    return np.asarray(root.T @ root)


def moving_columns(design: ModelMatrix, step: Array) -> list[int]:
    """The columns that do most to move the predictor along `step`, the largest first."""
    spread = np.ptp(design.dense(), axis=0).reshape(-1, design.size).max(axis=0)
    moves = np.abs(step) * spread
    if moves.max() < 1e-3 * np.abs(design.predict(step)).max():
        moves = np.abs(step)  # only a constant column moves
    return [int(j) for j in np.argsort(-moves) if moves[j] >= 0.3 * moves.max()]
