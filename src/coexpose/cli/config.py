"""analysis.toml: a command's options, each under its own name."""

import dataclasses
import tomllib
from collections.abc import Iterable
from os.path import expanduser  # Path's own raises for an unknown ~user
from pathlib import Path
from typing import Any, get_args

import tomli_w
from cyclopts import App, ArgumentCollection
from cyclopts.config import Dict

from coexpose import __version__
from coexpose.cli.messages import say
from coexpose.errors import InputError

# These belong to one run on one machine, and do not change the results.
_NOT_RECORDED = {"config", "force", "out", "jobs", "scheduler", "quiet", "checkpoint"}
_REMOVED = ("bkmr.prior.shared_slope", "bkmr.prior.rough")  # what earlier files may `set`


def from_config(app: App, commands: tuple[str, ...], arguments: ArgumentCollection) -> None:
    """Fill the options that the command line left out from the file that `--config` names."""
    by_name = {name[2:]: argument for argument in arguments for name in argument.names}
    if "config" not in by_name or not by_name["config"].tokens:
        return
    path = Path(by_name["config"].tokens[0].value).expanduser()
    settings = {}
    for key, value in _read(path).items():
        argument = by_name.get(key.replace("_", "-"))
        items = value if isinstance(value, list) else [value]
        if any(isinstance(item, dict | list) or "\0" in str(item) for item in items):
            raise InputError(
                f"{key!r} in {path} cannot be used. Give each option as on the command line: "
                'one value, or a list such as spline = ["age=3"].'
            )
        if argument is not None and Path in (argument.hint, *get_args(argument.hint)):
            items = [str(path.parent / expanduser(str(item))) for item in items]  # noqa: PTH111
        if key == "set":
            items = [item for item in items if _still_exists(str(item), path)]
        if items:
            settings[key] = items[0] if len(items) == 1 else items
    Dict(settings, source=str(path), use_commands_as_keys=False)(app, commands, arguments)


def _still_exists(setting: str, path: Path) -> bool:
    name = setting.partition("=")[0].strip().replace("-", "_")
    if name in _REMOVED:
        say(
            f"Warning: {path} sets {name}, which is ignored: calibrated effects have replaced it. "
            "For the papers' posterior, without either, use --effects selected."
        )
    return name not in _REMOVED


def _read(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Could not read {path}: {error.strerror}. Check the path.") from error
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path} is not TOML in UTF-8: {error}. Mend it, or start from the analysis.toml of "
            "an earlier run."
        ) from error


def config_text(command: str, options: Iterable[Any], folder: Path) -> str:
    """The file that repeats a run into `folder`, from the dataclasses that held its options."""
    home = folder.resolve()

    def plain(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [plain(item) for item in value]
        if not isinstance(value, Path):
            return value
        whole = value.expanduser().resolve()
        return (whole.relative_to(home) if whole.is_relative_to(home) else whole).as_posix()

    settings = {
        name.replace("_", "-"): plain(value)
        for group in options
        for name, value in dataclasses.asdict(group).items()
        if name not in _NOT_RECORDED and value not in (None, (), [])
    }
    return (
        f"# Written by coexpose {__version__}. To repeat the run:\n"
        f"#   coexpose {command} --config analysis.toml --out NEW_FOLDER\n"
        f"{tomli_w.dumps(settings | {'out': '.'})}"
    )
