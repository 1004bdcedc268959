"""Every real file, against a second reader or a second copy of the same data."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import coexpose as cx

PANDAS_ZERO = 16.0**-65  # what pandas makes of a zero in a SAS transport file


def same(found, expected, **options):
    assert_frame_equal(found, expected, check_dtype=False, **options or {"check_exact": True})


def test_text_files(real):
    paths = sorted(real.glob("*.csv"))
    assert len(paths) >= 12
    for path in paths:
        expected = pd.read_csv(path)
        if "date" in expected:
            expected["date"] = pd.to_datetime(expected["date"])
        same(cx.read(path), expected, rtol=1e-14, atol=0)


@pytest.mark.parametrize("name", ["COTNAL_G", "DEMO_G", "PBCD_G", "UHM_G"])
def test_transport_files_and_their_zeros(real, name):
    path = real / "nhanes_2011" / f"{name}.XPT"
    found, expected = cx.read(path), pd.read_sas(path, format="xport")
    zeros = (expected == PANDAS_ZERO).to_numpy()
    assert zeros.sum() > 1000
    assert (found.to_numpy()[zeros] == 0).all()
    same(found, expected.mask(zeros, 0), rtol=1e-15, atol=0)


def test_a_download_that_stopped_between_two_records(real, tmp_path):
    whole = (real / "nhanes_2011" / "PBCD_G.XPT").read_bytes()
    (tmp_path / "cut.xpt").write_bytes(whole[: 500 * 1024])
    with pytest.raises(cx.InputError, match="cut short, in the middle of row 3,977"):
        cx.read(tmp_path / "cut.xpt")


def test_nhanes_files_join(real):
    paths = [real / "nhanes_2011" / f"{name}.XPT" for name in ("DEMO_G", "PBCD_G", "UHM_G")]
    first, *others = map(cx.read, paths)
    for other in others:
        first = first.merge(other, "left", "SEQN")
    found = cx.read(paths, join="SEQN")
    same(found, first)
    assert "8,956 ids matched, 0 are only in it, and 800" in found.attrs["coexpose_notes"][0]


def test_the_sas_data_set(real):
    path = real / "studypop_lod.sas7bdat"
    same(cx.read(path), pd.read_sas(path))
    assert len(cx.read([real / "studypop.csv", path], join="SEQN")) == 1330


def test_the_r_file_is_its_text_copy(real):
    found = cx.read(real / "chicagoNMMAPS.rda")
    assert found["dow"].cat.categories[0] == "Sunday"
    same(found.astype({"dow": "str"}), cx.read(real / "chicago_nmmaps.csv"), rtol=1e-13)


def test_the_old_workbook_has_its_published_structure(real):
    found = cx.read(real / "niehs2015_dataset1.xls")
    assert list(found) == ["obs", "Y", *(f"X{j}" for j in range(1, 8)), "Z"]
    assert list(found["obs"]) == list(range(1, 501))
    signs = np.sign(cx.linear(cx.Study(found, "Y", "X*", "Z")).coefficients()["estimate"])
    assert list(signs[["X1", "X2", "X7", "X4", "X5"]]) == [1, 1, 1, -1, -1]


def test_the_new_workbook(real):
    path = real / "studypop_dictionary.xlsx"
    expected = pd.read_excel(path, engine="openpyxl", header=1)  # below a title
    same(cx.read(path), expected.apply(lambda column: column.str.strip()))


def test_a_fixed_width_file_is_refused_and_not_misread(real):
    with pytest.raises(cx.InputError, match="not separated"):
        cx.read(real / "nhanes_2011" / "NHANES_2011_2012_MORT_2019_PUBLIC.dat")
