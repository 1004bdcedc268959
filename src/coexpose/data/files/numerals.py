"""Decimal commas and thousands separators."""

from typing import Literal

import pandas as pd

from coexpose.data.spellings import SPACE, above_limit, below_limit, estimated, is_spelt
from coexpose.errors import InputError

Mark = Literal[".", ","]

# Ids that would lose something as numbers: 007, 0x1F, 12E3, or over 15 digits.
CODE = "0[0-9]+|0[xX].*|[0-9]{16,}|[0-9]+[eE][0-9]+"
DOTTED = r"[0-9]+(?:\.(?:0|[1-9][0-9]*))?"  # household.person, which 1.05 cannot be

_SPACES = " \u00a0\u202f'’"  # separate thousands, and never decimals


def _spelling(mark: Mark, thousands: str) -> str:
    whole = rf"(?:[0-9]*|[1-9][0-9]{{0,2}}(?:[{thousands}{_SPACES}][0-9]{{3}})+)"
    number = rf"[+−-]?{whole}(?:[{mark}][0-9]*)?(?:e[+-]?[0-9]+)?"
    return f"(?i:{number}|{below_limit(number)}|{above_limit(number)}|{estimated(number)})"


_SPELLINGS: dict[Mark, str] = {".": _spelling(".", ","), ",": _spelling(",", ".")}


def _readings(text: pd.Series) -> dict[Mark, pd.Series]:
    """For each decimal mark, the cells that are numbers when it is assumed."""
    digits = text.str.contains("^[^eE]*[0-9]")
    return {mark: digits & is_spelt(text, form) for mark, form in _SPELLINGS.items()}


def marks_shown(text: pd.Series) -> set[Mark]:
    """The decimal marks that some cell proves, as 0,5 does and 1,234 does not."""
    fits = _readings(text)
    proofs: dict[Mark, pd.Series] = {".": fits["."] & ~fits[","], ",": fits[","] & ~fits["."]}
    return {mark for mark, proof in proofs.items() if proof.any()}


def are_dotted_ids(text: pd.Series) -> bool:
    """Whether a column's distinct cells are such as 1.1 and 1.10, which numbers would make one."""
    if not (text.head(20).str.fullmatch(DOTTED).all() and text.str.fullmatch(DOTTED).all()):
        return False
    tens = text[text.str.fullmatch(r"[1-9][0-9]*\.[0-9]+0")]
    return bool(len(tens)) and bool(text.isin(tens.str[:-1]).any())


def plain_numerals(
    name: str, text: pd.Series, given: Mark | None, elsewhere: set[Mark]
) -> pd.Series:
    """A column's distinct cells, with numbers rewritten as 1234.5. Other columns are unchanged.

    `elsewhere` are the decimal marks that the rest of the file shows.
    """
    if "," not in elsewhere and given != "," and not text.str.contains(f"[,{_SPACES}]").any():
        return text
    fits = _readings(text)
    numeric = fits["."] | fits[","]
    if numeric.sum() < (text != "").sum() / 2 and not text.str.match(f"<{SPACE}*[0-9]*,").any():
        return text
    shown = marks_shown(text)
    if len(shown) == 2:
        return text  # a slip in some cell, which is named if the column is used
    if shown:
        mark = shown.pop()
    elif given:
        mark = given
    else:
        commas, points = (text[numeric & text.str.contains(m, regex=False)] for m in ",.")
        mark = "," if len(commas) else "."
        if len(commas):
            doubtful = commas if len(points) or elsewhere != {","} else commas[:0]
        else:
            doubtful = points if "," in elsewhere else points[:0]
        if len(doubtful):
            raise InputError(
                f"{doubtful.iloc[0]!r} in {name!r} is ambiguous: its "
                f"{'comma' if len(commas) else 'point'} could mark decimals or thousands. "
                "Name the decimal mark with decimal='.' or decimal=',' (--decimal)."
            )
    if mark == "." and not given and not text[fits["."]].str.contains(r",.*[.,]").any():
        # 1,234 among numbers such as 0.5 is as likely a slip as a thousand.
        fits["."] &= ~text.str.contains(",", regex=False)
    thousands = "," if mark == "." else "."
    plain = text.str.replace(f"[{thousands}{_SPACES}]", "", regex=True).str.replace(",", ".")
    marked = text.str.contains(f"[,.]|[0-9][{_SPACES}][0-9]")  # a level such as "> 65" stays so
    return plain.where(fits[mark] & marked, text)
