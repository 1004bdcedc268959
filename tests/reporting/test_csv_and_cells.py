import csv
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coexpose.reporting.tables import csv_file, shown_columns, with_interval


def rows_of(table):
    return list(csv.reader(io.StringIO(csv_file(table).decode("utf-8-sig"), newline="")))


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1", "-1\n=2"])
def test_a_formula_is_text_wherever_it_stands(text):
    table = pd.DataFrame({text: [text]}, index=pd.Index([text], name=text))
    assert rows_of(table) == [[f"'{text}"] * 2] * 2


def test_negative_numbers_stay_numbers_beside_text():
    index = pd.MultiIndex.from_tuples([("a", -1.5), ("b", "=low"), ("c", "-1")])
    table = pd.DataFrame({"estimate": [-1e-9, -0.1, np.nan]}, index=index)
    assert rows_of(table)[1:] == [["a", "-1.5", "-1e-09"], ["b", "'=low", "-0.1"], ["c", "-1", ""]]


@given(st.floats(allow_nan=False), st.text(st.characters(codec="utf-8", min_codepoint=1)))
def test_numbers_keep_every_digit_and_names_every_letter(number, name):
    (label, value) = rows_of(pd.DataFrame({"x": [number]}, index=[name]))[1]
    assert float(value) == number
    assert label in (name, f"'{name}")
    assert not label.startswith(("=", "@"))


def test_a_narrow_interval_gets_more_digits():
    table = pd.DataFrame(
        [(1.00246, 1.00021, 1.00468), (1.3, 0.0395, 4310.2), (1, 1, 1), (2e-9, 1e-9, 3e-9)],
        columns=["estimate", "lower", "upper"],
    )
    assert with_interval(table) == [
        "1.0025 (1.0002 to 1.0047)",
        "1.30 (0.0395 to 4310)",
        "1",
        "2e−09 (1e−09 to 3e−09)",
    ]


def test_rounding_error_is_not_shown_as_a_limit():
    table = pd.DataFrame({"estimate": [-0.0021], "lower": [-3e-14], "upper": [3e-14]})
    assert with_interval(table) == ["−0.00210 (0 to 0)"]


def test_cells_for_reading():
    table = pd.DataFrame(
        {"estimate": [-1.23456, np.nan], "lower": [-2.0, np.nan], "upper": [np.inf, np.nan]},
        index=pd.MultiIndex.from_product([["a"], [0.25, 0.5]], names=["exposure", "others_at"]),
    ).assign(rhat=[1.0149, 1.0], selected=[True, False])
    assert {column.heading: column.cells for column in shown_columns(table, {})} == {
        "Exposure": ["a", ""],
        "Others at": ["0.25", "0.5"],
        "Estimate": ["−1.23", ""],
        "95% interval": ["−2 to ∞", ""],
        "R-hat": ["1.015", "1.000"],
        "Selected": ["yes", "no"],
    }
