"""What R, Stata, SPSS and SAS mean by a column. classes.R wrote the files, with R and haven."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest
from pyarrow import parquet as pq

import coexpose as cx
from coexpose.data.table import Table

HERE = Path(__file__).parent
DAYS = ["2012-03-24", "2012-03-25", "2012-03-26", "NaT"]


def cells(column):
    return [None if pd.isna(cell) else cell for cell in column]


@pytest.fixture(scope="module")
def from_r():
    return cx.read(HERE / "classes.rds")


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("scaled", [-1, 0, 1, None]),
        ("pcs.PC2", [5, 6, 7, 8]),
        ("inner.a", [True, None, False, True]),
        ("followed.time", [5, 6, 7, 8]),
        ("followed.status", [0, 1, 1, 0]),
        ("smoking", ["yes", "(missing)", "no", "no"]),
        ("grade", ["low", "high", None, "low"]),
        ("long", [9007199254740993, 9007199254740992, None, -5]),
        ("stay", [1, 2, 3, 4]),
        ("named", [1, 2, 3, 4]),
        ("digits", [1, None, 3, 4]),
        ("town", ["Köln", "Łódź", None, "Lyon"]),
        ("tagged", [1, None, 2, 7]),
    ],
)
def test_r_classes(from_r, name, expected):
    assert cells(from_r[name]) == expected


@pytest.mark.parametrize("file", ["classes.rds", "classes.sav"])
def test_declared_missing_values(file):
    found = cx.read(HERE / file)
    assert cells(found["cups"]) == [2, None, None, 3]
    assert cells(found["sex"]) == ["male", "female", None, "female"]


@pytest.mark.parametrize(("name", "cause"), [("visits", "R lists"), ("left", "right-censored")])
def test_a_column_that_cannot_be_read_matters_only_if_it_is_analysed(from_r, name, cause):
    table = Table(from_r.merge(pd.DataFrame({"y": [0.5, 4]})))
    assert list(table.numbers("y")) == [0.5, 4]
    for use in (table.numbers, table.categories, table.dates):
        with pytest.raises(cx.InputError, match=f"'{name}' .*{cause}"):
            use(name)


def test_r_times_give_the_dates_that_their_author_saw_or_a_question(from_r):
    assert list(Table(from_r).dates("clock").astype(str)) == DAYS
    with pytest.raises(cx.InputError, match=r"'local' holds R times without.*timezone="):
        Table(from_r).dates("local")
    in_berlin = cx.read(HERE / "classes.rds", timezone="Europe/Berlin")
    assert list(Table(in_berlin).dates("local").astype(str)) == DAYS
    with pytest.raises(cx.InputError, match="timezone='Mars' is not known"):
        cx.read(HERE / "classes.rds", timezone="Mars")


def test_a_workspace_may_hold_other_things():
    assert list(cx.read(HERE / "workspace.rda")) == ["y", "school"]


def test_a_billion_rows_in_a_few_bytes_are_refused():
    with pytest.raises(cx.InputError, match="1,000,000,000 rows, and the limit"):
        cx.read(HERE / "endless.rds")


def test_stata_dates_in_any_display_format_and_long_ids():
    table = Table(HERE / "classes.dta")
    for name in ("slashed", "left", "old", "seen"):
        assert list(table.dates(name).astype(str)) == DAYS
    assert table.categories("serial")[1] == ("5", "9007199254740990", "9007199254740991")


@pytest.mark.parametrize("file", ["classes.rds", "classes.sav", "classes.dta"])
def test_labels_keep_their_codes_whatever_is_done_to_the_frame(file):
    frame = cx.read(HERE / file)[["y", "school"]]
    assert cells(frame["school"]) == ["college", "primary", None, "high"]
    other = pd.DataFrame({"y": [4, 1.5, 2.25, 0.5]})
    merged = other.merge(frame, "left").rename(columns={"school": "years"})
    doubled = pickle.loads(pickle.dumps(pd.concat([merged, merged])))
    np.testing.assert_array_equal(Table(doubled).numbers("years"), [20, 30, 10, np.nan] * 2)
    assert cells(cx.read(HERE / file, na={"school": 30})["school"])[0] is None


def test_joined_files_keep_each_columns_own_codes(tmp_path):
    def write(name, ids, codes, labels):
        frame = pd.DataFrame({"id": ids, "dose": codes})
        pyreadstat.write_sav(frame, tmp_path / name, variable_value_labels={"dose": labels})
        return tmp_path / name

    first = write("a.sav", [1, 2], [1, 2], {1: "low", 2: "high"})
    agreeing = write("b.sav", [2, 3], [2, 3], {2: "high", 3: "top"})
    differing = write("c.sav", [1, 2], [20, 10], {10: "low", 20: "high"})
    assert list(Table(cx.read([first, agreeing], join="id")).numbers("dose")) == [1, 2, 3]
    table = Table(cx.read([first, differing], join="id"))
    assert list(table.numbers("dose (a.sav)")) == [1, 2]
    assert list(table.numbers("dose (c.sav)")) == [20, 10]


def test_long_whole_numbers_beside_a_blank_in_parquet(tmp_path):
    ids = [2**53 + 1, 2**53, None]
    pq.write_table(pa.table({"id": ids}), tmp_path / "a.parquet")
    assert cells(cx.read(tmp_path / "a.parquet")["id"]) == ids


def transport(path, name, frame, version=5, **options):
    pyreadstat.write_xport(frame, path, table_name=name, file_format_version=version, **options)
    return path.read_bytes()


@pytest.mark.parametrize("version", [5, 8])
def test_a_transport_file_cut_between_two_records_is_refused(tmp_path, version):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 7)), columns=list("ABCDEFG"))
    whole = transport(path := tmp_path / "a.xpt", "LAB", frame, version)
    assert len(cx.read(path)) == 50
    for records in (1, 2, 3, 20, 36, 45):
        path.write_bytes(whole[: -80 * records])
        with pytest.raises(cx.InputError, match=r"cut short|damaged"):
            cx.read(path)


@pytest.mark.parametrize("version", [5, 8])
def test_a_transport_file_with_two_members(tmp_path, version):
    path = tmp_path / "a.xpt"
    first = transport(path, "DEMO", pd.DataFrame({"AGE": [30.0, 40, 50]}), version)
    second = transport(path, "LAB", pd.DataFrame({"PB": [0.5, 1.5], "CD": [2.0, 3]}), version)
    path.write_bytes(first + second[240:])  # without the library's three records
    with pytest.raises(cx.InputError, match=r"'DEMO' and 'LAB'.*sheet="):
        cx.read(path)
    assert cx.read(path, sheet="demo").to_dict("list") == {"AGE": [30, 40, 50]}
    assert cx.read(path, sheet=2).to_dict("list") == {"PB": [0.5, 1.5], "CD": [2, 3]}


def test_a_transport_files_text_and_dates(tmp_path):
    frame = pd.DataFrame({"TOWN": ["Köln", "São Paulo", "北京"], "DAY": [0.0, 1, 366]})
    transport(tmp_path / "a.xpt", "A", frame, variable_format={"DAY": "WORDDATE18."})
    found = cx.read(tmp_path / "a.xpt")
    assert list(found["TOWN"]) == list(frame["TOWN"])
    assert list(found["DAY"].astype(str)) == ["1960-01-01", "1960-01-02", "1961-01-01"]
