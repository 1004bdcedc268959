"""Writes that either finish or leave the earlier file as it was."""

import os
import secrets
import time
from pathlib import Path

from coexpose.errors import InputError

_PAUSES = (0.05, 0.2, 0.5)  # seconds; a virus scanner or a backup holds a file only briefly


def write_atomically(path: str | os.PathLike[str], content: bytes, *, private: bool) -> None:
    """Replace `path` with `content` in one step. A `private` file is for its owner's eyes only."""
    target = Path(os.path.expanduser(path))  # noqa: PTH111 (Path's raises for an unknown ~user)
    draft = target.parent / f".coexpose-{secrets.token_hex(8)}.part"
    mode = 0o600 if private else 0o666
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            _replace(draft, target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(
            f"Could not write {target}: {error.strerror}. Any earlier file there is unchanged. "
            "Choose another place, or free some space."
        ) from error


def _replace(draft: Path, target: Path) -> None:
    """Windows refuses to replace a file that another program has open."""
    for pause in _PAUSES:
        try:
            draft.replace(target)
        except PermissionError:
            time.sleep(pause)
        else:
            return
    raise InputError(
        f"Could not replace {target}: another program has it open, or it is protected. It is "
        "unchanged. Close it there, or choose another place."
    )
