"""The file format of saved fits and checkpoints: one record in a netCDF-4 file."""

import hashlib
import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from coexpose import __version__
from coexpose.arrays import Array
from coexpose.errors import InputError
from coexpose.storage.atomic import write_atomically
from coexpose.storage.records import rebuild, take_apart
from coexpose.storage.schema import FORMAT_VERSION

T = TypeVar("T")

_LONGEST_NAME = 120
_STACKED_BELOW = 100_000  # bytes; stacking makes a copy


def write_record(path: str | os.PathLike[str], value: Any, kind: str) -> None:
    """Save a record as a `kind` of file ("fit" or "checkpoint"), readable by its owner only."""
    import xarray as xr

    outline, arrays = take_apart(value)
    arrays = _named_by_place(outline, arrays)
    text = json.dumps(outline)
    attributes = {
        "format": f"coexpose {kind}",
        "format_version": FORMAT_VERSION,
        "written_by": f"coexpose {__version__}",
        "outline": text,
        "sha256": _digest(text, arrays),
    }
    content = xr.Dataset(_stacked(arrays), attrs=attributes).to_netcdf(engine="h5netcdf")
    write_atomically(path, bytes(content), private=True)


@dataclass(frozen=True)
class File:
    """What `write_record` wrote, in this format or an earlier one."""

    path: Path
    kind: str
    version: int
    outline: str  # JSON
    arrays: dict[str, Array]

    def rebuilt(self, outline: Any, expected: type[T] | Any) -> T:
        """The value of an `outline` in today's format, which must be of the `expected` class."""
        try:
            value = rebuild(outline, self.arrays)
        except (KeyError, TypeError) as error:
            raise InputError(
                f"{self.path} holds a part that this version does not know ({error}). Upgrade "
                "coexpose."
            ) from error
        if not isinstance(value, expected):
            raise _damaged(self.path, self.kind)
        return value


def _damaged(path: Path, kind: str) -> InputError:
    return InputError(
        f"{path} is not a whole coexpose {kind}: it is another kind of file, or it was cut short "
        "or damaged. Restore it from a copy, or run the analysis again."
    )


def read_file(path: str | os.PathLike[str], kind: str) -> File:
    """Read a `kind` of file, and check that it is whole."""
    import xarray as xr

    source = Path(os.path.expanduser(path))  # noqa: PTH111 (Path's raises for an unknown ~user)
    if not source.is_file():
        raise InputError(f"There is no file {source}. Check the path.")
    damaged = _damaged(source, kind)
    try:
        # Given a path, HDF5 would ask for a lock that a viewer or a notebook may hold.
        with (
            source.open("rb") as stream,
            xr.open_dataset(stream, engine="h5netcdf", phony_dims="sort") as file,
        ):
            if file.attrs.get("format") != f"coexpose {kind}":
                raise damaged
            if file.attrs["format_version"] > FORMAT_VERSION:
                raise InputError(
                    f"{source} has format {file.attrs['format_version']}, from a newer version "
                    f"({file.attrs['written_by']}); this one reads up to format {FORMAT_VERSION}. "
                    "Upgrade coexpose."
                )
            version, text = int(file.attrs["format_version"]), file.attrs["outline"]
            arrays = _unstacked(file.variables)
            if file.attrs["sha256"] != _digest(text, arrays):
                raise damaged
    except InputError:
        raise
    except PermissionError as error:
        raise InputError(
            f"You may not read {source}. If another program has it open, close it there. If it is "
            "someone else's, ask for access: it holds individuals' data, so it was saved for its "
            "owner alone."
        ) from error
    except (OSError, KeyError, RuntimeError, TypeError, ValueError) as error:
        raise damaged from error
    return File(source, kind, version, text, arrays)


def _named_by_place(outline: Any, arrays: Mapping[str, Array]) -> dict[str, Array]:
    """The arrays under names such as cohort.outcome.values. The outline is changed to match."""
    names: dict[str, str] = {}
    named: dict[str, Array] = {}

    def visit(part: Any, place: str) -> None:
        match part:
            case {"array": key}:
                if key not in names:
                    # A dict's keys may be any text, and a variable's name may not.
                    name = re.sub(r"[^\w.]", "_", place, flags=re.ASCII)[1:_LONGEST_NAME] or "value"
                    names[key] = f"{name}_{key}" if name in named else name
                    named[names[key]] = arrays[key]
                part["array"] = names[key]
            case {"fields": items} | {"dict": items}:
                for key, item in items.items():
                    visit(item, f"{place}.{key}")
            case list():
                for position, item in enumerate(part):
                    visit(item, f"{place}.{position}")

    visit(outline, "")
    return named


def _stacked(arrays: Mapping[str, Array]) -> dict[str, tuple[list[str], Array, dict[str, str]]]:
    """Small arrays that are alike share a variable, since each variable costs milliseconds."""
    alike: dict[object, list[str]] = {}
    for key, array in arrays.items():
        small = array.nbytes < _STACKED_BELOW
        alike.setdefault((array.shape, array.dtype) if small else key, []).append(key)
    variables = {}
    for keys in alike.values():
        values, attributes = arrays[keys[0]], {}
        if len(keys) > 1:
            values, attributes = np.stack([arrays[key] for key in keys]), {"holds": " ".join(keys)}
        axes = [f"axis{k}_{size}" for k, size in enumerate(values.shape)]
        variables[keys[0]] = axes, values, attributes
    return variables


def _unstacked(variables: Mapping[Any, Any]) -> dict[str, Array]:
    arrays: dict[str, Array] = {}
    for name, variable in variables.items():
        values = variable.to_numpy()
        if "holds" in variable.attrs:
            keys = str(variable.attrs["holds"]).split()
            arrays |= dict(zip(keys, map(np.array, values), strict=True))
        else:
            arrays[name] = values
    return arrays


def _digest(text: str, arrays: Mapping[str, Array]) -> str:
    digest = hashlib.sha256(text.encode())
    for key in sorted(arrays):
        digest.update(np.ascontiguousarray(arrays[key]).tobytes())
    return digest.hexdigest()
