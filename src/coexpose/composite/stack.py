"""Several fits as one, whose tables are theirs under one more index level."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import wraps
from typing import TYPE_CHECKING, Any, ClassVar

import pandas as pd

from coexpose.errors import InputError, check_choice
from coexpose.results.fit import Fit
from coexpose.wording import listed

if TYPE_CHECKING:
    import xarray as xr

LEADING = ("outcome", "method", "category", "quantile", "level")  # in the order of every index


def leading(table: pd.DataFrame) -> list[str]:
    """The index levels that tell a table's parts apart."""
    names: list[str] = []
    for name in table.index.names[:-1]:
        if name not in LEADING or name in names:
            break
        names.append(str(name))
    return names


def stack(tables: Mapping[str, Any], key: str) -> Any:
    """Under the level `key`. A table that lacks another's leading level is blank in it."""
    order = [
        name for name in LEADING if name == key or any(name in leading(t) for t in tables.values())
    ]
    pieces = []
    for label, table in tables.items():
        own, index = leading(table), table.index
        levels = [index.get_level_values(k) for k in range(index.nlevels)]
        front = [
            levels[own.index(name)]
            if name in own and name != key
            else pd.Index([label if name == key else ""] * len(table), name=name)
            for name in order
        ]
        rest = levels[len(own) - (key in own) :]
        pieces.append(table.set_axis(pd.MultiIndex.from_arrays([*front, *rest])))
    joined = pd.concat(pieces)
    if before := order[: order.index(key)]:
        parts = joined.groupby(level=list(range(len(before))), sort=False).ngroup()
        joined = joined.iloc[parts.to_numpy().argsort(kind="stable")]
    return joined.fillna({"note": ""}) if isinstance(joined, pd.DataFrame) else joined


def stacked_table(name: str) -> Any:
    """A method that stacks the members' own, and has its signature."""
    return property(lambda self: self.stacked(name))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Stack(Fit):
    """`fit[name]` is one member."""

    fits: Mapping[str, Any]
    key: ClassVar[str]  # the index level that names the members

    @property
    def first(self) -> Any:
        return next(iter(self.fits.values()))

    def __getitem__(self, name: str) -> Any:
        check_choice(self.key, str(name), self.fits)
        return self.fits[str(name)]

    def stacked(self, name: str) -> Callable[..., Any]:
        @wraps(getattr(self.first, name))
        def table(*arguments: Any, **options: Any) -> Any:
            found = {}
            for label, fit in self.fits.items():
                try:
                    found[label] = getattr(fit, name)(*arguments, **options)
                except InputError as error:
                    raise InputError(f"{error} (That is for the {self.key} {label!r}.)") from None
                if not isinstance(found[label], pd.DataFrame | pd.Series):
                    raise InputError(f"{name}() is not a table. Ask one member: fit[{label!r}].")
            return stack(found, self.key)

        return table

    def __getattr__(self, name: str) -> Any:
        """The method's own tables."""
        if name.startswith("_") or name == "fits" or hasattr(type(self), name):
            return object.__getattribute__(self, name)
        if all(inspect.isroutine(getattr(fit, name, None)) for fit in self.fits.values()):
            return self.stacked(name)
        raise AttributeError(
            f"{self.title} has no {name!r}. One {self.key}'s fit is fit[{next(iter(self.fits))!r}]."
        )

    @property
    def converged(self) -> bool:
        return all(fit.converged for fit in self.fits.values())

    @property
    def interrupted(self) -> bool:
        return any(fit.interrupted for fit in self.fits.values())

    @property
    def status(self) -> str:
        stuck = [name for name, fit in self.fits.items() if not fit.converged]
        if not stuck:
            return f"Converged for every {self.key}."
        reason = self.fits[stuck[0]].status.removeprefix("NOT CONVERGED").lstrip(":. ")
        return f"NOT CONVERGED for {listed(stuck, 12)}. In {stuck[0]}, {reason}"

    def diagnostics(self) -> pd.DataFrame:
        return stack({name: fit.diagnostics() for name, fit in self.fits.items()}, self.key)

    def to_arviz(self) -> "xr.DataTree":
        raise InputError(
            f"Each {self.key} has chains of its own. Export one at a time: "
            f"fit[{next(iter(self.fits))!r}].to_arviz()."
        )
