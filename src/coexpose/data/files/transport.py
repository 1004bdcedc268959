"""The layout of a SAS transport file, of which its reader checks nothing.

The file is made of 80-byte records: three that open the library, and then one or more members, each
of headers and rows. See SAS's technical paper TS-140.
"""

import re

from coexpose.data.files.choosing import chosen
from coexpose.errors import InputError

_RECORD = 80  # bytes
_CUT = "It is cut short, or not a SAS transport file. Download it again."


def member_of(content: bytes, sheet: str | int | None) -> bytes:
    """A transport file that holds only the data set asked for."""
    starts = _headers(content, rb"MEMB(ER|V8)")
    if len(content) % _RECORD or not starts:
        raise InputError(_CUT)
    names = []
    for start in starts:
        longest = 32 if b"MEMBV8" in content[start : start + _RECORD] else 8
        name = content[start + 2 * _RECORD + 8 :][:longest]
        names.append(name.decode("ascii", "replace").strip())
    place = chosen(sheet, names, "data set")
    end = [*starts, len(content)][place + 1]
    return content[: starts[0]] + content[starts[place] : end]


def check_whole_rows(member: bytes, row_length: int) -> None:
    """The file gives no number of rows, but only blanks may follow the last, to fill its record."""
    starts = _headers(member, rb"OBS(  |V8)")
    if not starts or not row_length:
        raise InputError(_CUT)
    header = member[starts[0] : starts[0] + _RECORD]
    rows, spare = divmod(len(member) - starts[0] - _RECORD, row_length)
    if spare >= _RECORD or member[len(member) - spare :].strip(b" \0"):
        raise InputError(f"It is cut short, in the middle of row {rows + 1:,}. Download it again.")
    # Version 8 may give the number.
    if (stated := re.search(rb"OBSV8.*! *([1-9]\d*)  ", header)) and int(stated[1]) > rows:
        raise InputError(_CUT)


def _headers(content: bytes, kind: bytes) -> list[int]:
    found = re.finditer(rb"HEADER RECORD\*{7}" + kind + rb" +HEADER RECORD", content)
    return [match.start() for match in found if match.start() % _RECORD == 0]
