"""Records: frozen dataclasses that can be taken apart into plain data and arrays, and rebuilt.

Only classes registered with `record` are ever rebuilt, so reading a file runs no code of its own.
"""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, TypeVar, dataclass_transform

import numpy as np

from coexpose.arrays import Array

T = TypeVar("T")
_CLASSES: dict[str, type] = {}
_NAMES: dict[type, str] = {}


@dataclass_transform(frozen_default=True, eq_default=False)
def record(name: str) -> Callable[[type[T]], type[T]]:
    """Make a class a frozen dataclass that is saved under `name`.

    Fields hold None, numbers, text, arrays, records, and tuples or text-keyed dicts of these.
    `name` and the field names are part of the file format.
    """

    def register(cls: type[T]) -> type[T]:
        inherits_repr = cls.__repr__ is not object.__repr__
        cls = dataclasses.dataclass(frozen=True, eq=False, repr=not inherits_repr)(cls)
        return named_record(name)(cls)

    return register


def named_record(name: str) -> Callable[[type[T]], type[T]]:
    """Let a `NamedTuple`, which Numba can read, be saved as a record is."""

    def register(cls: type[T]) -> type[T]:
        _CLASSES[name], _NAMES[cls] = cls, name
        return cls

    return register


def take_apart(value: Any) -> tuple[Any, dict[str, Array]]:
    """Split a value into an outline that JSON can hold and the numeric arrays that it names."""
    arrays: dict[str, Array] = {}
    keys: dict[int, str] = {}

    def outline(part: Any) -> Any:
        if isinstance(part, np.ndarray):
            if part.dtype.kind in "OU":
                return {"text": part.astype(str).tolist()}
            # An array that several records share is stored once.
            key = keys.setdefault(id(part), f"array{len(keys)}")
            arrays[key] = part
            # Sums round differently in the other layout, which would change tables' last digits.
            return {"array": key, "order": "F"} if np.isfortran(part) else {"array": key}
        if type(part) in _NAMES:
            names = getattr(part, "_fields", None) or [f.name for f in dataclasses.fields(part)]
            fields = {name: outline(getattr(part, name)) for name in names}
            return {"record": _NAMES[type(part)], "fields": fields}
        if isinstance(part, Mapping):
            if not all(isinstance(key, str) for key in part):  # JSON would turn them into text
                raise TypeError("a record's dict must have text for its keys")
            return {"dict": {key: outline(item) for key, item in part.items()}}
        if isinstance(part, tuple | list):
            return [outline(item) for item in part]
        if isinstance(part, np.generic):
            return part.item()
        if part is None or isinstance(part, str | int | float):
            return part
        raise TypeError(f"a record cannot hold a {type(part).__name__}")

    return outline(value), arrays


def rebuild(outline: Any, arrays: Mapping[str, Array]) -> Any:
    """The inverse of `take_apart`. Lists come back as tuples."""
    match outline:
        case {"array": key, "order": "F"}:
            return np.asfortranarray(arrays[key])
        case {"array": key}:
            return arrays[key]
        case {"text": text}:
            return np.array(text, dtype=object)
        case {"record": name, "fields": fields}:
            return _CLASSES[name](**rebuild({"dict": fields}, arrays))
        case {"dict": items}:
            return {key: rebuild(item, arrays) for key, item in items.items()}
        case list():
            return tuple(rebuild(item, arrays) for item in outline)
    return outline
