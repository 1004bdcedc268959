"""A fit's summary: text in a terminal, HTML in a notebook."""

from collections.abc import Mapping, Sequence
from html import escape
from typing import Self

import pandas as pd


def format_number(value: float) -> str:
    """Three significant figures, and every digit before the point."""
    return f"{value:.0f}" if 999.5 <= abs(value) < 1e9 else f"{value:.3g}"


class Summary(str):
    """Reads as plain text, and shows itself as tables where HTML is understood."""

    html: str

    @classmethod
    def of(cls, title: str, lines: Sequence[str], tables: Mapping[str, pd.DataFrame]) -> Self:
        text = ["\n".join([title, *lines])]
        html = [f"<h3>{escape(title)}</h3>", *(f"<p>{escape(line)}</p>" for line in lines)]
        for heading, table in tables.items():
            text.append(f"{heading}\n{table.to_string(float_format=format_number, na_rep='')}")
            html.append(f"<h4>{escape(heading)}</h4>")
            html.append(table.to_html(float_format=format_number, na_rep=""))
        summary = cls("\n\n".join(text))
        # These classes stop a notebook from reading a $ in a column's name as mathematics.
        summary.html = f'<div class="tex2jax_ignore mathjax_ignore">{"".join(html)}</div>'
        return summary

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self.html
