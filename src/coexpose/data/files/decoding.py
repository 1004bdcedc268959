"""Bytes to text."""

import codecs
from typing import Any

import charset_normalizer

from coexpose.errors import InputError

NOT_TEXT = (
    "It is not text in any encoding that could be told, or it holds NUL characters. Give it its "
    "format's usual extension, or name its encoding with encoding= (--encoding)."
)
# A table is not prose: its letters' frequencies tell no language, so none can reach the threshold.
# With a limit of 0.1 on mess, UTF-8 is taken as soon as it passes, and not ranked among others.
_FOR_TABLES: dict[str, Any] = {
    "language_threshold": 2,
    "threshold": 0.1,
    "steps": 20,
    "chunk_size": 128,
}


def encoding_of(content: bytes, given: str | None, source: str, notes: list[str]) -> str:
    """The encoding in which to read `content`. The notes name any but UTF-8."""
    if given:
        encoding = given
    elif match := charset_normalizer.from_bytes(content, **_FOR_TABLES).best():
        encoding = match.encoding
    else:
        raise InputError(NOT_TEXT)
    encoding = codecs.lookup(encoding).name
    if encoding == "utf-8" or (encoding == "ascii" and not given):
        return "utf-8"
    advice = "" if given else " If names or levels look wrong, give encoding= (--encoding)."
    notes.append(f"{source} was read as {encoding} text.{advice}")
    return encoding
