"""Bytes to text."""

import codecs
from typing import Any

import chardet

from coexpose.errors import InputError

NOT_TEXT = (
    "It is not text in any encoding that could be told, or it holds NUL characters. Give it its "
    "format's usual extension, or name its encoding with encoding= (--encoding)."
)
_JUDGED = 1 << 24  # bytes: far more than chardet's default, as the first accent may come late
# Big5 and the Thai encodings would take the units µg and °C for words of their own.
_FOR_TABLES: dict[str, Any] = {
    "max_bytes": _JUDGED,
    "encoding_era": chardet.EncodingEra.MODERN_WEB,
    "exclude_encodings": ("big5", "cp874", "tis-620"),
}


def encoding_of(
    content: bytes | memoryview, given: str | None, source: str, notes: list[str]
) -> str:
    """The encoding in which to read `content`. The notes name any but UTF-8."""
    encoding = given or chardet.detect(bytes(content[:_JUDGED]), **_FOR_TABLES)["encoding"]
    if encoding is None:
        raise InputError(NOT_TEXT)
    encoding = codecs.lookup(encoding).name
    if encoding in ("utf-8", "utf-8-sig") or (encoding == "ascii" and not given):
        return "utf-8"
    advice = "" if given else " If names or levels look wrong, give encoding= (--encoding)."
    notes.append(f"{source} was read as {encoding} text.{advice}")
    return encoding
