"""What a command tells its user. Results go to standard output, and the rest to standard error."""

import sys
from collections.abc import Callable
from contextlib import suppress
from typing import TextIO

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130  # exit statuses


def say(text: str) -> None:
    _print(text, sys.stderr)


def show(text: str) -> None:
    _print(text, sys.stdout)


def _print(text: str, stream: TextIO) -> None:
    # A name in a data file must not send escape codes to the terminal, nor fail on a Windows pipe.
    plain = "".join(letter if letter.isprintable() or letter == "\n" else " " for letter in text)
    encoding = stream.encoding or "utf-8"
    with suppress(BrokenPipeError):  # a reader that leaves, such as `head`, must not end the run
        print(plain.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)


def warning_printer() -> Callable[..., None]:
    """A `warnings.showwarning` that says each warning once, without a place in the source."""
    said: set[str] = set()

    def print_warning(message: Warning | str, *_: object, **__: object) -> None:
        if str(message) not in said:
            said.add(str(message))
            say(f"Warning: {message}")

    return print_warning
