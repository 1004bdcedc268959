"""CSV, TSV and their kin."""

import csv
import io
import re
from collections import Counter
from itertools import islice
from pathlib import Path
from typing import Any

import charset_normalizer
import pandas as pd
import pyarrow as pa
from pyarrow import compute as pc
from pyarrow import csv as arrow_csv

from coexpose.data.cells import MISSING_MARKS
from coexpose.data.files.header import SEARCHED_ROWS, find_header
from coexpose.data.files.numerals import Mark, marks_shown
from coexpose.data.sizes import check_size
from coexpose.errors import InputError

_HEAD = 4_000_000  # characters searched for the layout: several rows of the widest table
_SNIFFED = 5_000  # characters
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]


def read_delimited(
    path: Path,
    encoding: str | None,
    delimiter: str | None,
    decimal: Mark | None,
    header: int | None,
    notes: list[str],
) -> tuple[pd.DataFrame, set[Mark]]:
    """The table, and the decimal marks that its first rows show."""
    text = _decode(path, encoding)
    lines = list(islice(io.StringIO(text[:_HEAD], newline=""), (header or 0) + SEARCHED_ROWS))
    delimiter = delimiter or _sniff(lines, spaces=not {".csv", ".tsv"} & set(path.suffixes))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    parsed = [([cell.strip() for cell in row], reader.line_num) for row in reader]
    rows = [row for row, _ in parsed]
    top = find_header(rows, header)
    body, skipped = [row for row in rows[top + 1 :] if any(row)], parsed[top][1]
    names = _names(rows[top], body, quoted=all(line[:1] == '"' for line in lines[top : top + 2]))
    check_size("It", len(names), "columns", "Keep only those that you need.")

    marks = marks_shown(pd.Series([cell for row in body[:50] for cell in row], dtype="str"))
    # The other mark's columns stay text, where each is looked at for thousands.
    point: str = decimal or ("," if marks == {","} else ".")
    if delimiter == ";" and not marks and not decimal:
        marks, point = {".", ","}, "\1"  # either is likely, so both stay text
    start = sum(map(len, lines[:skipped]))
    if any(f'{delimiter} "' in line for line in lines[skipped:]):
        text = text[:start] + re.sub(f'{re.escape(delimiter)} +"', f'{delimiter}"', text[start:])
    data = pa.py_buffer(text.encode()).slice(len(text[:start].encode()))
    ending = text[-10_000:]
    del text

    def skip_or_refuse(row: Any) -> str:
        cells = row.text.strip(f" \t\x1a{delimiter}")
        if cells and row.actual_columns < len(names) and _is_footnote(cells, ending, delimiter):
            notes.append(f"{path.name}: the line {cells[:40]!r} below the table was left out.")
        elif cells:
            ragged.append(row)
            return "error"
        return "skip"

    ragged: list[Any] = []
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(data),
            arrow_csv.ReadOptions(
                column_names=[str(k) for k in range(len(names))],
                block_size=1 << 22,
                use_threads=False,
            ),
            arrow_csv.ParseOptions(
                delimiter=delimiter, newlines_in_values=True, invalid_row_handler=skip_or_refuse
            ),
            arrow_csv.ConvertOptions(
                null_values=MISSING_MARKS,
                strings_can_be_null=True,
                decimal_point=point,
                timestamp_parsers=["%Y-%m-%d"],  # Arrow would move times with a zone to UTC's day
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid as error:
        raise InputError(_why_unparsed(ragged, len(names), bool(body), error)) from error
    _refuse_swallowed_rows(table, names, delimiter)
    frame = table.to_pandas(date_as_object=False, split_blocks=True, self_destruct=True)
    return frame.set_axis(names, axis="columns"), marks


def _decode(path: Path, encoding: str | None) -> str:
    with pa.input_stream(path, compression="detect") as stream:
        raw = stream.read()
    if encoding is not None:
        text = raw.decode(encoding)
    else:
        readings = charset_normalizer.from_bytes(
            raw, cp_isolation=_ENCODINGS, threshold=100, preemptive_behaviour=False
        )
        # Its own ranking judges prose, and on tables can prefer garbled text to valid UTF-8.
        text = str(min(readings, key=lambda match: match.encoding == "cp1252", default="\0"))
    if "\0" in text[:_HEAD]:
        raise InputError(
            "It is not text in UTF-8, UTF-16 or Windows-1252. Give it its format's usual "
            "extension, or name its encoding with encoding= (--encoding)."
        )
    return text.removeprefix("\ufeff")


def _sniff(lines: list[str], spaces: bool) -> str:
    # Titles, footnotes and rows with free text are the shortest and the longest lines.
    typical = sorted((line.strip("\r\n") for line in lines if re.search(r"\w", line)), key=len)
    if not typical:
        raise InputError("It is empty.")
    middle = len(typical) // 2
    sniffer = csv.Sniffer()
    # Every row may also hold a decimal comma or "Boston; MA", but the names seldom do.
    names = max(lines, key=lambda line: len(re.findall(r'(?:^|[\t;|,])[ "]*[^\W\d]', line)))
    sniffer.preferred = sorted("\t;|, ", key=lambda mark: mark not in names)
    sample = "\n".join(typical[middle : middle + min(3, 1 + middle // 4)])
    if len(sample) > _SNIFFED:
        sample = typical[middle][:_SNIFFED]
    try:
        return sniffer.sniff(sample, "\t;|, " if spaces else "\t;|,").delimiter
    except csv.Error as error:
        raise InputError(
            "Its cells are not separated by commas, semicolons or tabs throughout. "
            "Say what separates them with delimiter= (--delimiter)."
        ) from error


def _names(names: list[str], body: list[list[str]], quoted: bool) -> list[str]:
    """A name, perhaps blank, for each cell of a row of data."""
    width = Counter(map(len, body)).most_common(1)[0][0] if body else len(names)
    if not any(names[width:]) and not any(any(row[len(names) :]) for row in body):
        return (names + [""] * width)[:width]  # lines that end in a delimiter
    if width == len(names) + 1 and quoted:
        return ["", *names]  # R's write.table gives the row names no cell in the header
    return names


def _is_footnote(line: str, ending: str, delimiter: str) -> bool:
    """Whether a short line is a sentence with only sentences after it, and not a cut-off row."""
    _, found, after = ending.rpartition(line)
    if not found or (not after[:1].isspace() and after):
        return False
    cells = re.split(f"[\r\n{re.escape(delimiter)}]", line + after)
    return all(re.search(r"[^\W\d]|[-=*#]{2}", cell) for cell in cells if cell.strip(" \t\x1a"))


def _why_unparsed(ragged: list[Any], width: int, has_rows: bool, error: Exception) -> str:
    if not has_rows:
        return "It has names but no rows of data."
    if not ragged:
        return f"It is not a well-formed table ({error}). Look for a quote that is never closed."
    row = ragged[0]
    return (
        f"Row {row.number} of the data has {row.actual_columns} cells, and the header has {width}: "
        f"{row.text[:80]!r}. Look for a cut-off line, an unclosed quote or an unquoted delimiter; "
        "or give delimiter= (--delimiter) or header= (--header)."
    )


def _refuse_swallowed_rows(table: pa.Table, names: list[str], delimiter: str) -> None:
    """A quote that is not closed takes the rows below it into one cell, without any error."""
    for name, column in zip(names, table.columns, strict=True):
        if pa.types.is_string(column.type):
            swallowed = pc.and_(
                pc.match_substring_regex(column, "[\r\n]"),
                pc.greater_equal(pc.count_substring(column, delimiter), len(names) - 1),
            )
            if delimiter != " " and (row := pc.index(swallowed, True).as_py()) >= 0:
                raise InputError(
                    f"A quote in {name!r}, in row {row + 1} of the data, is not closed on its "
                    "line, so it would swallow the rows below. Remove or close it."
                )
