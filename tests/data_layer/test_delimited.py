"""One table, saved as text in the ways that people save it."""

import bz2
import csv
import gzip
import io
import lzma

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import coexpose as cx
from coexpose.data.detection import measurement
from coexpose.data.table import Table

TABLE = pd.DataFrame(
    {
        "id": [1, 2, 3, 4, 5, 6],
        "Pb (µg/dL)": [0.5, 1.25, np.nan, 12.125, 3.0, 1234.5],
        "site": ["Köln", "São Paulo, SP", "Köln", "None", np.nan, "O'Hare"],
        "change": [-1.5, 0.25, 2.0, -0.125, 1e-7, 4.5],
        "day": pd.to_datetime([f"2020-03-{day}" for day in range(10, 16)]),
    }
)


def text(**options):
    return TABLE.to_csv(**{"index": False, "lineterminator": "\n"} | options)


PLAIN, GERMAN = text(), text(sep=";", decimal=",", date_format="%d.%m.%Y")
SAVED = {
    "plain": PLAIN,
    "tabs": text(sep="\t"),
    "bars": text(sep="|"),
    "semicolons": text(sep=";"),
    "decimal commas": GERMAN,
    "quoted decimal commas": text(decimal=","),
    "tabs and decimal commas": text(sep="\t", decimal=","),
    "thousands": PLAIN.replace("1234.5", '"1,234.5"'),
    "German thousands": GERMAN.replace("1234,5", "1.234,5"),
    "French thousands": GERMAN.replace("1234,5", "1\u202f234,5"),
    "all quoted": text(quoting=csv.QUOTE_ALL),
    "byte-order mark": PLAIN.encode("utf-8-sig"),
    "UTF-16": text(sep="\t").encode("utf-16"),
    "CRLF": text(lineterminator="\r\n"),
    "CR": text(lineterminator="\r"),
    "no last line end": PLAIN.rstrip(),
    "titles": "Study A, wave 2\nExported 2021-01-01\n\n" + PLAIN,
    "padded titles": "Study A;;;;\nExported:;2021;;;\n;;;;\n" + GERMAN,
    "Excel's hint": "sep=;\n" + GERMAN,
    "empty rows": PLAIN.replace("\n3,", "\n\n,,,,\n  \n3,") + "\n,,,,\n",
    "footnote": PLAIN + "\nSource: the laboratory\n",
    "totals": PLAIN + "Total,1251.4,,5.1,\nSource: the laboratory,,,,\n",
    "R's row numbers": text(index=True, na_rep="NA", quoting=csv.QUOTE_NONNUMERIC),
    "write.table": TABLE.rename(index=str).to_csv(
        sep=" ", index_label=False, quoting=csv.QUOTE_ALL
    ),
    "trailing delimiters": PLAIN.replace("\n", ",\n"),
    "stray spaces": text(sep=";", na_rep="NA").replace(";", " ; "),
    "spaces before quotes": text(quoting=csv.QUOTE_ALL).replace('","', '", "'),
    **{f"missing {mark}": text(na_rep=mark) for mark in ("NA", ".", "#N/A", "NaN", " ")},
    **{
        f"dates {form}": text(date_format=form)
        for form in ("%d/%m/%Y", "%m/%d/%y", "%Y/%m/%d", "%d%b%Y", "%B %d, %Y", "%d-%b-%y")
    },
    "midnights": text(date_format="%Y-%m-%dT%H:%M:%S"),
}


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    def saved(content, name="table.txt", **options):
        path = folder / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return cx.read(path, **options)

    folder = tmp_path_factory.mktemp("text")
    return saved


@pytest.mark.slow
@pytest.mark.parametrize("way", SAVED)
def test_every_way_gives_the_same_table(read, way):
    found = read(SAVED[way])
    assert [dtype.kind.replace("i", "f") for dtype in found.dtypes] == list("ffOfM")
    pd.testing.assert_frame_equal(found, TABLE, check_dtype=False, check_exact=True)


PACKERS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": lambda content: pa.compress(content, "zstd", asbytes=True),
}


@pytest.mark.parametrize("suffix", PACKERS)
def test_a_compressed_file(read, suffix):
    found = read(PACKERS[suffix](PLAIN.encode()), f"table.csv.{suffix}")
    pd.testing.assert_frame_equal(found, TABLE, check_dtype=False)


def test_a_table_that_packs_unusually_well_is_read_whole(read, monkeypatch):
    monkeypatch.setattr("coexpose.data.files.unpacking._BLOCK", 1_000)
    assert len(read(gzip.compress(b"a,b\n" + b"1,2\n" * 50_000), "table.csv.gz")) == 50_000


@pytest.mark.slow
@pytest.mark.parametrize("name", ["table.csv.gz", "table.rds"])
def test_a_small_file_that_holds_gigabytes_is_refused(read, name):
    six_gigabytes = gzip.compress(b"1" * 10**7) * 600
    with pytest.raises(cx.InputError, match=r"unpacks to over [\d,]+ MB, which is the limit"):
        read(six_gigabytes, name)


@pytest.mark.parametrize(
    ("encoding", "names", "towns"),
    [
        ("cp1252", "Nummer,Größe,Blei", ["Köln", "München", "Düsseldorf"]),
        ("cp1250", "číslo,město,olovo", ["Plzeň", "České Budějovice", "Třebíč"]),
        ("cp1251", "номер,город,свинец", ["Москва", "Казань", "Самара"]),
        ("gbk", "编号,城市,血铅", ["北京", "上海", "广州"]),
        ("shift_jis", "番号,都市,鉛", ["東京", "大阪", "さいたま"]),
    ],
)
def test_other_encodings_are_read_and_named(read, encoding, names, towns):
    content = f"{names}\n" + "".join(f"{k},{towns[k % 3]},{k / 8}\n" for k in range(30))
    found = read(content.encode(encoding))
    assert list(found) == names.split(",")
    assert list(found.iloc[:3, 1]) == towns
    assert "was read as" in found.attrs["coexpose_notes"][0]
    assert not read(content).attrs


def test_a_few_accents_are_enough_for_windows_1252(read):
    found = read(GERMAN.encode("cp1252"))
    pd.testing.assert_frame_equal(found, TABLE, check_dtype=False, check_exact=True)


def test_an_encoding_that_garbles_a_name_is_named(read):
    garbled = read(GERMAN.encode("cp1252"), encoding="cp1251")
    with pytest.raises(cx.InputError, match=r"not a column.*was read as cp1251"):
        Table(garbled).numbers("lead")


@pytest.mark.slow
@pytest.mark.parametrize("households", [30, 60_000])
def test_a_tenth_member_far_down_stays_apart_from_the_first(read, households):
    ids = [f"{house}.{person}" for house in range(households) for person in range(1, 6)]
    ids.append("7.10")
    found = read("id,bmi\n" + "".join(f"{own},2{k % 7}.{k % 10}\n" for k, own in enumerate(ids)))
    assert list(found["id"]) == ids
    assert list(found["bmi"][:2]) == [20.0, 21.1]


def test_measurements_with_spare_zeros_are_numbers(read):
    assert list(read("a,b\n1.1,1\n1.10,2\n1.05,3\n")["a"]) == [1.1, 1.1, 1.05]


@pytest.mark.parametrize("day", ["13/01/68", "13-Jan-68", "13/01/0068"])
def test_a_year_whose_century_is_in_doubt_is_refused(read, day):
    with pytest.raises(cx.InputError, match=f"'day'.*'{day}'"):
        Table(read(f"day,n\n{day},1\n{day.replace('13', '14')},2\n")).dates("day")


def test_what_is_left_out_below_the_table_is_in_the_summary(read):
    study = cx.Study(read(SAVED["totals"]), "change", "id", family="gaussian")
    assert "left out 2 rows of summaries or notes (rows 7 and 8 of the data)" in str(
        study.describe()
    )


@pytest.mark.parametrize(
    ("ending", "rows"),
    [("SD,3\n", 3), ("average,3\n", 3), ("Mean,1.5\nSD,0.7\n", 2), ("Total,3\n", 2)],
)
def test_a_last_person_is_not_taken_for_a_summary(read, ending, rows):
    assert len(read("place,x\nNY,1\naverage,2\nTX,5\n" + ending)) == rows + 1


def test_a_semicolon_in_every_row_is_not_taken_for_the_delimiter(read):
    found = read("id,city,x\n" + "".join(f"{k},Boston; MA,0.{k}\n" for k in range(20)))
    assert list(found.iloc[3]) == [3, "Boston; MA", 0.3]


@pytest.mark.parametrize(
    "ids",
    [
        ["007", "07"],
        ["1" * 22 + "3", "1" * 22 + "4"],
        ["0x1F", "31"],
        ["1.1", "1.10"],
        ["1E2", "100"],
    ],
)
def test_ids_stay_apart(read, ids):
    assert list(read("id,x\n{},1\n{},2\n".format(*ids))["id"]) == ids


def test_quoted_text_keeps_its_spaces(read):
    assert list(read('a,b\n1, "said, ""no"""\n2, "x"\n')["b"]) == ['said, "no"', "x"]


def test_a_blank_name_does_not_make_the_first_person_the_header(read):
    found = read("a,,c\n1,x,2\n3,y,4\n")
    assert (list(found), len(found)) == (["a", "column 2", "c"], 2)


def test_non_detects_survive_decimal_commas(read):
    found = Table(read("a;b\n<0,05;1\n0,5;2\nND;3\n< LOD;4\n")).cells("a")
    np.testing.assert_array_equal(found.values, [0.05, 0.5, np.nan, np.nan])
    assert list(found.below) == [True, False, True, True]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_an_accent_deep_in_a_long_file_is_decoded(read, encoding):
    content = "site,x\n" + "Lyon,1.5\n" * 500_000 + "Köln,2\n" * 90_000 + "Source: a register\n"
    found = read(content.encode(encoding))
    assert found["site"].value_counts().to_dict() == {"Lyon": 500_000, "Köln": 90_000}


def test_a_type_that_changes_deep_in_a_long_file(read):
    found = read("a,b,c\n" + "1000,,2020-01-31\n" * 300_000 + "0.5,7,2020-02-01\n")
    assert list(found.iloc[-1]) == [0.5, 7, pd.Timestamp("2020-02-01")]


def test_two_encodings_in_one_file_are_not_taken_for_utf_8(read):
    content = ("site,x\n" + "Köln,1.5\n" * 500_000).encode() + "Köln,2\n".encode("cp1252")
    with pytest.raises(cx.InputError, match="another encoding"):
        read(content, encoding="utf-8")
    assert "give encoding=" in read(content).attrs["coexpose_notes"][0]


def test_a_stray_word_deep_in_a_long_file_is_named_with_its_row(read):
    rows = [f"{k}.5,{k % 997}.25" for k in range(400_000)]
    rows[399_000] = "1.5,haemolysed"
    with pytest.raises(cx.InputError, match=r"'haemolysed' in 1 row \(row 399001\)"):
        Table(read("a,b\n" + "\n".join(rows))).numbers("b")


@pytest.mark.parametrize(
    ("content", "point", "comma"),
    [
        ('a,b\n"1,234",1\n"2,500",2\n', [1234, 2500], [1.234, 2.5]),
        ("a;b\n1,234;1\n25;2\n", [1234, 25], [1.234, 25]),
        ("a;b\n1.234;0,5\n25;2\n", [1.234, 25], [1234, 25]),
    ],
)
def test_ambiguous_numbers_ask_for_the_decimal_mark(read, content, point, comma):
    with pytest.raises(cx.InputError, match=r"'1.234' in 'a' is ambiguous.*decimal="):
        read(content)
    assert list(read(content, decimal=".")["a"]) == point
    assert list(read(content, decimal=",")["a"]) == comma


def test_one_comma_among_decimal_points_is_not_taken_for_a_thousand(read):
    with pytest.raises(cx.InputError, match=r"'1,234' in 1 row \(row 2\).*decimal="):
        Table(read('a,b\n0.5,1\n"1,234",2\n2.25,3\n')).numbers("a")


def test_ambiguous_dates_ask_for_their_order(read):
    content = "day,n\n03/04/2020,1\n04/04/2020,2\n"
    with pytest.warns(cx.CoexposeWarning, match="ambiguous"):
        unsettled = read(content)
    with pytest.raises(cx.InputError, match=r"'03/04/2020', are ambiguous.*dates='dmy'"):
        Table(unsettled).dates("day")
    assert read(content, dates="dmy")["day"][0] == pd.Timestamp("2020-04-03")
    assert read(content, dates="mdy")["day"][0] == pd.Timestamp("2020-03-04")


def test_a_day_is_the_one_written_whatever_the_zone(read):
    found = read("day,n\n2020-03-01T23:30:00-06:00,1\n2020-03-02T00:10:00+09:00,2\n")
    assert list(Table(found).dates("day").astype(str)) == ["2020-03-01", "2020-03-02"]


def test_the_users_own_missing_marks(read):
    content = "a,b,c\n-999,9,x\n1,2,unknown\nunknown,-999,y\n9,3,z\n"
    assert list(read(content, na=[-999, "unknown"]).count()) == [2, 3, 3]
    assert list(read(content, na={"B": [9]}).count()) == [4, 3, 4]
    assert list(read(content, na={"b": 9, "*": -999}).count()) == [3, 2, 4]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "is empty"),
        ("a,b\n", {}, "no rows of data"),
        ("1,2\n3,4\n", {}, "numbers where the columns' names should be"),
        (PLAIN[:-16], {}, "Row 6 of the data has 3 cells, and the header has 5"),
        (PLAIN.replace("1.25", "1,25"), {}, "Row 2 of the data has 6 cells|not separated"),
        ('a,b\n1,x\n2,"y\n3,z\n4,w"\n5,v\n6,u\n', {"delimiter": ","}, "swallow the rows"),
        (b"\x89PNG\0\0\x81", {}, "not text"),
        (GERMAN.encode("cp1252"), {"encoding": "utf-8"}, "encoding="),
        (PLAIN, {"encoding": "klingon"}, "not known"),
        (PLAIN, {"header": 50}, "Row 50 is empty"),
        (PLAIN, {"na": {"sight": 9}}, "Did you mean 'site'"),
    ],
)
def test_bad_files_are_named(read, content, options, message):
    with pytest.raises(cx.InputError, match=message):
        read(content, **options)


PIECES = st.sampled_from([*',;\t\n\r" .<-1a/é\0', "NA", "12", "\n1,2", "1/2/2020", "1e999"])


@pytest.mark.slow
@settings(max_examples=100, phases=[Phase.generate])
@given(
    st.one_of(st.binary(max_size=40), st.lists(PIECES, max_size=30).map("".join)),
    st.integers(0, 60),
)
@pytest.mark.filterwarnings("ignore::coexpose.CoexposeWarning")
def test_any_content_gives_a_table_or_an_input_error(read, noise, place):
    noise = noise.encode() if isinstance(noise, str) else noise
    for content in (noise, PLAIN.encode()[:place] + noise + PLAIN.encode()[place:]):
        try:
            assert len(read(content))
        except cx.InputError as error:
            # Only the parser may fail: anything else would be a fault of ours in disguise.
            assert "damaged" not in str(error) or "Error: new-line" in str(error)


WORDS = st.text("abcé敛芥 ,;'\"|-", min_size=1, max_size=8).map(lambda word: f"x{word}x")


@pytest.mark.slow
@settings(max_examples=100, phases=[Phase.generate])
@given(
    st.lists(st.tuples(st.floats(-1e9, 1e9), WORDS, st.integers(-99, 99)), min_size=2, max_size=15),
    st.sampled_from([(",", "."), (";", ","), ("\t", "."), ("\t", ",")]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_NONNUMERIC]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_any_table_is_read_exactly_or_refused(read, rows, marks, quoting, encoding):
    table, buffer = pd.DataFrame(rows, columns=["a", "b", "c"]), io.StringIO()
    table.to_csv(buffer, index=False, sep=marks[0], decimal=marks[1], quoting=quoting)
    try:
        found = read(buffer.getvalue().encode(encoding), "table.csv")
    except cx.InputError as error:
        assert "ambiguous" in str(error)
    else:
        pd.testing.assert_frame_equal(found, table, check_dtype=False, check_exact=True)


@pytest.mark.parametrize("rows", [70, 120_000])
def test_a_path_and_the_frame_read_from_it_make_the_same_study(tmp_path, rows):
    rng, file = np.random.default_rng(1), tmp_path / "study.csv"
    table = pd.DataFrame(rng.lognormal(size=(rows, 2)).round(5), columns=["y", "lead"])
    # "Male" is the commonest spelling only once its stray spaces are gone.
    sex = np.resize(["male", "male", "Male ", " Male", "Male", "female", "NA"], rows)
    lead = table["lead"].astype(str).where(table["lead"] > 0.4, "<0.4")
    table.assign(sex=sex, lead=lead, race=np.arange(rows) % 3).to_csv(file, index=False)
    one, other = (cx.Study(data, "y", "lead", ["sex", "race"]) for data in (file, cx.read(file)))
    assert one.cohort.covariates[0].levels == ("female", "Male")
    assert one.cohort.notes == other.cohort.notes
    for ours, theirs in zip(one.cohort.variables, other.cohort.variables, strict=True):
        assert ours.levels == theirs.levels
        np.testing.assert_array_equal(ours.values, theirs.values)
        np.testing.assert_array_equal(ours.limits, theirs.limits)


def test_marks_for_one_column_spare_another_that_differs_only_in_case(read):
    content = "CO,Co,Pb\n9,9,9\n1,2,3\n"
    assert list(read(content, na={"CO": 9, "pb": 9}).count()) == [1, 2, 1]
    with pytest.raises(cx.InputError, match="'co', which could be 'CO' and 'Co'"):
        read(content, na={"co": 9})


def test_censored_cells_keep_their_meaning_with_decimal_commas(read):
    frame = read("id;lead;ige\n1;<LOD (0,6);>100\n2;0,7 U;3\n3;>12,5;4,5\n4;0,9 J;5\n")
    lead, ige = (measurement(Table(frame), name) for name in ("lead", "ige"))
    np.testing.assert_array_equal(lead.bounds()[0], [-np.inf, -np.inf, 12.5, 0.9])
    np.testing.assert_array_equal(lead.bounds()[1], [0.6, 0.7, np.inf, 0.9])
    assert ige.above.tolist() == [True, False, False, False]
