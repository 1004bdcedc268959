"""Records: frozen dataclasses that can be taken apart into plain data and arrays, and rebuilt.

Only classes registered with `record` are ever rebuilt, so reading a file runs no code of its own.
"""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, TypeVar, dataclass_transform

import numpy as np

from coexpose.arrays import Array
from coexpose.storage.schema import attributes_of

T = TypeVar("T")
_CLASSES: dict[str, type] = {}
_NAMES: dict[type, str] = {}
_ATTRIBUTES: dict[str, Mapping[str, str]] = {}  # by kind: from each saved field to its attribute


@dataclass_transform(frozen_default=True, eq_default=False)
def record(kind: str, attributes: Mapping[str, str] | None = None) -> Callable[[type[T]], type[T]]:
    """Make a class a frozen dataclass that is saved as a `kind` of record.

    Fields hold None, numbers, text, arrays, records, and tuples or text-keyed dicts of these.
    Their names in a file are those of `schema.py`, or else the keys of `attributes`, or else their
    own.
    """

    def register(cls: type[T]) -> type[T]:
        inherits_repr = cls.__repr__ is not object.__repr__
        cls = dataclasses.dataclass(frozen=True, eq=False, repr=not inherits_repr)(cls)
        return named_record(kind, attributes)(cls)

    return register


def named_record(
    kind: str, attributes: Mapping[str, str] | None = None
) -> Callable[[type[T]], type[T]]:
    """Let a `NamedTuple`, which Numba can read, be saved as a record is."""

    def register(cls: type[T]) -> type[T]:
        _CLASSES[kind] = cls
        _NAMES[cls] = kind
        _ATTRIBUTES[kind] = attributes_of(kind) or attributes or _own_names(cls)
        return cls

    return register


def _own_names(cls: Any) -> dict[str, str]:
    names = getattr(cls, "_fields", None) or [field.name for field in dataclasses.fields(cls)]
    return {name: name for name in names}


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
            kind = _NAMES[type(part)]
            fields = {
                field: outline(getattr(part, own)) for field, own in _ATTRIBUTES[kind].items()
            }
            return {"record": kind, "fields": fields}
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
        case {"record": kind, "fields": fields}:
            attributes = _ATTRIBUTES[kind]
            if stray := fields.keys() ^ attributes.keys():
                raise KeyError(f"{kind}.{min(stray)}")
            return _CLASSES[kind](**{attributes[k]: rebuild(v, arrays) for k, v in fields.items()})
        case {"dict": items}:
            return {key: rebuild(item, arrays) for key, item in items.items()}
        case list():
            return tuple(rebuild(item, arrays) for item in outline)
    return outline
