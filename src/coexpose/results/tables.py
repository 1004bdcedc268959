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


def bound_table(
    fit: object, name: str, labelled: Callable[..., Labelled], like: Callable[..., Any]
) -> BoundTable[..., Any]:
    """A method of `fit` that renders `labelled`, with the arguments and docstring of `like`."""

    def render(_: object, *arguments: Any, **options: Any) -> Any:
        return labelled(*arguments, **options).render()

    update_wrapper(render, like)
    render.__name__ = name  # by which a bound method is pickled
    vars(render)["labelled"] = labelled
    return cast(BoundTable[..., Any], MethodType(render, fit))


class Declared(Generic[P, Shown]):
    """A table, as its class holds it. Like a function, it is bound when a fit is asked for it."""

    def __init__(self, method: Callable[Concatenate[Any, P], Labelled]) -> None:
        self.method = method
        method.__annotations__["return"] = pd.DataFrame  # what help() should promise
        update_wrapper(self, method)

    def __call__(self, fit: Any, /, *arguments: P.args, **options: P.kwargs) -> Any:
        return self.method(fit, *arguments, **options).render()

    @overload
    def __get__(self, fit: None, owner: Any = None) -> Self: ...
    @overload
    def __get__(self, fit: object, owner: Any = None) -> BoundTable[P, Shown]: ...
    def __get__(self, fit: object, owner: Any = None) -> Any:
        if fit is None:
            return self
        return bound_table(fit, self.name, MethodType(self.method, fit), self.method)

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name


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
