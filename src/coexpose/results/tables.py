"""`@table`, which makes a method that gives labelled estimates one of a fit's public tables."""

from collections.abc import Callable
from functools import update_wrapper
from types import MethodType
from typing import Any, Concatenate, Generic, ParamSpec, Protocol, Self, TypeVar, cast, overload

import pandas as pd

from coexpose.results.labelled import Labelled

P = ParamSpec("P")
Shown = TypeVar("Shown", covariant=True)


class BoundTable(Protocol[P, Shown]):
    """One fit's table. Calling it renders what `labelled` gives."""

    def __call__(self, *arguments: P.args, **options: P.kwargs) -> Shown: ...

    def labelled(self, *arguments: P.args, **options: P.kwargs) -> Labelled: ...


def rendering(labelled: Callable[..., Labelled], like: Callable[..., Any]) -> BoundTable[..., Any]:
    """The table that renders `labelled`, with the name, arguments and docstring of `like`."""

    def render(*arguments: Any, **options: Any) -> Any:
        return labelled(*arguments, **options).render()

    update_wrapper(render, like)
    vars(render)["labelled"] = labelled
    return cast(BoundTable[..., Any], render)


class Declared(Generic[P, Shown]):
    """A table, as its class holds it."""

    def __init__(self, method: Callable[Concatenate[Any, P], Labelled]) -> None:
        self.method = method
        method.__annotations__["return"] = pd.DataFrame  # what help() should promise
        update_wrapper(self, method)  # type: ignore[arg-type]

    @overload
    def __get__(self, fit: None, owner: Any = None) -> Self: ...
    @overload
    def __get__(self, fit: object, owner: Any = None) -> BoundTable[P, Shown]: ...
    def __get__(self, fit: object, owner: Any = None) -> Any:
        if fit is None:
            return self
        bound = MethodType(self.method, fit)
        return rendering(bound, bound)


def table(method: Callable[Concatenate[Any, P], Labelled]) -> Declared[P, pd.DataFrame]:
    """Imputed fits pool such a table, and fits by subgroup or by outcome stack it."""
    return Declared(method)


def series(method: Callable[Concatenate[Any, P], Labelled]) -> Declared[P, pd.Series]:
    """A `table` whose last step leaves one column."""
    declared: Declared[P, pd.Series] = Declared(method)
    method.__annotations__["return"] = pd.Series
    return declared


def declared_tables(cls: type) -> dict[str, Declared[..., Any]]:
    members = {name: value for base in reversed(cls.__mro__) for name, value in vars(base).items()}
    return {name: value for name, value in members.items() if isinstance(value, Declared)}
