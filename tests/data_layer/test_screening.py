"""Codes for missing and values that decide a result are refused, and ordinary data are not."""

import numpy as np
import pandas as pd
import pytest

import coexpose as cx
from calibration.screening import false_alarms

pytestmark = pytest.mark.filterwarnings("error")
N = 400


def people(**cells):
    """Made-up people, with the cells given at the top of their columns."""
    rng = np.random.default_rng(1)
    data = pd.DataFrame(
        {
            "lead": rng.lognormal(0, 0.7, N).round(2),
            "retinol": rng.lognormal(4, 0.27, N).round(2),
            "age": rng.integers(20, 81, N),
            "bmi": rng.normal(27, 4, N).round(1),
            "education": rng.integers(1, 6, N),
            "income": rng.integers(1, 16, N),
            "smoker": rng.integers(0, 2, N),
            "triglyceride": rng.lognormal(4.8, 0.7, N).round(),
        },
        dtype=float,
    )
    data["sbp"] = 100 + 0.3 * data["age"] + 2 * data["lead"] + rng.normal(0, 5, N)
    for name, values in cells.items():
        data.loc[: len(values) - 1, name] = values
    return data


def study(data, **options):
    covariates = [name for name in data if name not in ("sbp", "lead", "retinol")]
    return cx.Study(data, "sbp", ["lead", "retinol"], **{"covariates": covariates} | options)


@pytest.mark.parametrize(
    ("name", "cells", "named"),
    [
        *(("age", [code] * 3, str(code)) for code in (99, 777, 7777, 888, 998, -1, -9, -888)),
        ("age", [777, 999, -9], "-9, 777 and 999"),
        ("income", [77, 99, 99], "77 and 99"),
        ("education", [7], "7"),
        ("education", [7, 9, 9], "7 and 9"),
        ("smoker", [9] * 120, "9"),
        ("bmi", [99.9], "99.9"),
        ("bmi", [np.float32(999.9)], "999.9"),
        ("lead", [77], "77"),
        ("lead", [-1] * 100, "-1"),
        ("triglyceride", [555] * 15, "555"),  # within the range of the real values
        ("sbp", [888, 888], "888"),
        ("sbp", [0] * 5, "0"),
        ("bmi", [-200] * 70, "-200"),
        ("age", [1000] * 70, "1000"),
    ],
)
def test_every_code_is_named_with_its_rows_and_remedies(name, cells, named):
    message = rf"'{name}' is {named} in {len(cells)} rows? \(rows? 1.*na=.*trust=\['{name}'\]"
    with pytest.raises(cx.InputError, match=message):
        study(people(**{name: cells}))
    assert study(people(**{name: cells}), trust=name).n == N


def test_the_remedy_that_is_offered_gives_the_right_slope(tmp_path):
    path = tmp_path / "coded.csv"
    people(age=[777] * 3, income=[77, 99]).to_csv(path, index=False)
    with pytest.raises(cx.InputError, match=r"na=\{'age': \[777\], 'income': \[77, 99\]\}"):
        study(cx.read(path))
    mended = study(cx.read(path, na={"age": [777], "income": [77, 99]}))
    tables = (cx.linear(own).coefficients() for own in (mended, study(people()[3:])))
    pd.testing.assert_frame_equal(*tables)


@pytest.mark.parametrize(
    "options",
    [
        {"limits": {"lead": 0.4}},
        {"limits": {"lead": 0.4}, "log": "lead"},
        {"log": "lead"},
        {"missing": "impute"},
    ],
)
def test_a_code_is_no_non_detect(options):
    with pytest.raises(cx.InputError, match="'lead' is -9 and 777 in 2 rows"):
        study(people(lead=[-9, 777]), **options)


def test_other_roles_are_screened_too():
    with pytest.raises(cx.InputError, match="'education' is 9 in 1 row"):
        study(people(education=[9]), covariates=cx.Category("education"))
    with pytest.raises(cx.InputError, match="'age' is 9999 in 1 row"):
        cx.Study(people(age=[9999]), cx.Survival("age", "smoker"), "lead")
    with pytest.raises(cx.InputError, match="'lead' is 777 in 1 row"):
        cx.copula(people(lead=[777]), ["lead", "retinol"], "age")
    with pytest.raises(cx.InputError, match="The trusted column 'agee' is not a column"):
        study(people(), trust="agee")


def test_real_values_that_are_spelt_like_codes_pass():
    data = people(age=[77, 77, 88])
    data["income"] = np.minimum(data["bmi"] * 3.5, 99).round()  # a score with a ceiling
    data["education"] = np.resize([1, 2, 3, 4, 6, 7], N)
    data["smoker"] = np.resize([-1, 0, 1, 0, 1], N)
    assert study(data).n == N
    assert study(people(bmi=[0] * 150)).n == N  # as for a dose that only some were given
    assert study(people(bmi=[0] * 5), limits={"bmi": 10}).n == N
    unknown = people(education=[9] * 80)  # a level that was kept on purpose
    assert study(unknown, covariates=cx.Category("education")).n == N


def test_rows_that_are_not_analysed_are_not_screened():
    assert study(people(age=[777], sbp=[np.nan])).n == N - 1


@pytest.mark.parametrize(
    ("name", "cells", "named"),
    [
        ("lead", [1234.5], "1234.5 in 1 row"),
        ("bmi", [251.0], "251 in 1 row"),
        ("bmi", list(150_001.0 + 1000 * np.arange(13)), "150001, .* in 13 rows"),
        ("bmi", list(200_001.0 + 1000 * np.arange(120)), "200001, .* in 120 rows"),
        ("sbp", [-1200.0, 1250.0], "-1200 and 1250 in 2 rows"),
        ("education", [55_000.0], "55000 in 1 row"),
    ],
)
def test_values_that_would_decide_the_result_are_refused(name, cells, named):
    with pytest.raises(cx.InputError, match=f"'{name}' is {named}.*decide.*na=.*trust="):
        study(people(**{name: cells}))
    assert study(people(**{name: cells}), trust="*").n == N


def test_a_value_is_judged_on_the_scale_that_is_analysed():
    low, high = people(retinol=[0.2]), people(lead=[60.5])
    assert study(low).n == study(high, log="lead").n == N
    with pytest.raises(cx.InputError, match=r"'retinol' is 0\.2 in 1 row"):
        study(low, log="retinol")


def test_a_far_exposure_that_could_be_real_is_left_to_the_quantile_methods():
    with pytest.warns(cx.CoexposeWarning, match=r"'lead' is 150\.5 in 1 row \(row 1\)"):
        far = study(people(lead=[150.5]))
    with pytest.raises(cx.InputError, match=r"decided by a few values of 'lead'.*trust=") as caught:
        cx.linear(far)
    assert "150" not in f"{caught.value} {far.describe()}"
    tables = (cx.qgcomp(own).coefficients() for own in (far, study(people(lead=[12.5]))))
    np.testing.assert_allclose(*(table["estimate"] for table in tables))


@pytest.mark.slow
def test_ordinary_columns_are_hardly_ever_refused():
    assert len(list(false_alarms(1000, seed=7))) <= 2


def test_the_zero_that_pandas_reads_from_sas_is_zero():
    tiny = 5.397605e-79
    with pytest.raises(cx.InputError, match=r"cannot be logged.*\(the least is 0\)"):
        study(people(lead=[tiny] * 5), log="lead")
    data = people()
    spoilt = data.replace({"smoker": {0: tiny}})
    for written in (spoilt, spoilt.astype(str)):
        found = cx.Study(written, "smoker", "lead").cohort
        np.testing.assert_array_equal(found.y, data["smoker"])
        levels = study(written, covariates=cx.Category("smoker")).cohort.covariates[0].levels
        assert levels == ("0", "1")


def test_the_nan_that_r_writes_raises_no_warning():
    r_missing = np.array([0x7FF0_0000_0000_07A2], dtype=np.uint64).view(float)
    data = people()
    data["bmi"] = np.r_[r_missing, data["bmi"][1:]]
    assert study(data, missing="impute").n == N


def test_a_mostly_missing_column_is_asked_about_if_it_is_imputed():
    data = people(lead=[np.nan] * 272)
    with pytest.warns(cx.CoexposeWarning, match=r"lead \(68%\).*subsample"):
        assert "subsample" in str(study(data, missing="impute").describe())
    assert study(data).n == 128


def test_follow_up_times_that_differ_by_rounding_are_tied():
    data = people()
    data["exact"] = data["education"] / 10
    data["computed"] = (data["bmi"] + data["exact"]) - data["bmi"]
    data["entry"] = np.where(data["education"] > 3, 0.7 - 0.4, 0)  # just short of 0.3
    data["exact_entry"] = data["entry"].round(1)
    assert data["computed"].nunique() > 5
    outcomes = [
        cx.Survival("exact", "smoker", "exact_entry"),
        cx.Survival("computed", "smoker", "entry"),
    ]
    tables = (cx.linear(cx.Study(data, own, "lead")).coefficients() for own in outcomes)
    pd.testing.assert_frame_equal(*tables, rtol=1e-10)


@pytest.mark.parametrize(
    ("name", "cells", "named"),
    [
        ("age", [777], r"'age' is 777 in 1 row \(row 8\)"),
        ("age", [777, 999, 999], "'age' is 777.* 999 in 3 rows"),
        ("lead", [-9], "'lead' is -9 in 1 row"),
        ("bmi", [1000] * 3, "'bmi' is 1000 in 3 rows"),
        ("bmi", [150_000.5, 170_000.5], "'bmi' is 150000.5.* in 2 rows"),
    ],
)
def test_a_few_faults_are_found_in_a_long_column(name, cells, named):
    rng, n = np.random.default_rng(1), 250_000
    table = pd.DataFrame({"y": rng.normal(size=n), "lead": rng.lognormal(size=n)})
    table = table.assign(age=1.0 * rng.integers(20, 81, n), bmi=rng.normal(27, 4, n).round(1))
    assert cx.Study(table, "y", "lead", ["age", "bmi"]).n == n
    table.loc[7 : 6 + len(cells), name] = cells
    with pytest.raises(cx.InputError, match=named):
        cx.Study(table, "y", "lead", ["age", "bmi"])
