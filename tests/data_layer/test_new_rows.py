import numpy as np
import pytest

import coexpose as cx
from coexpose.data.new_rows import new_rows

DATA = cx.demo_cohort(80).dropna()
COVARIATES = [cx.Spline("age", 3), cx.Category("smoking", "never")]
FILL = np.array([0.25, 0.5])


@pytest.fixture(scope="module")
def cohort():
    return cx.Study(DATA, "sbp", ["lead", "cadmium"], COVARIATES, log="lead").cohort


def test_columns_are_matched_by_name_and_coded_as_the_study_was(cohort):
    rows = DATA.iloc[[7, 2], ::-1].assign(extra="x").rename(columns=str.upper)
    z, x, labels = new_rows(cohort, rows, covariates=True)
    np.testing.assert_allclose(z, cohort.z[[7, 2]])
    np.testing.assert_allclose(x, cohort.x[[7, 2]])
    assert list(labels) == list(rows.index)


def test_a_profile_may_be_a_series_or_a_dict_and_leave_exposures_out(cohort):
    np.testing.assert_allclose(new_rows(cohort, DATA.iloc[3], fill=FILL).z, cohort.z[[3]])
    partial = new_rows(cohort, {"lead": DATA["lead"].iloc[3]}, fill=FILL)
    np.testing.assert_allclose(partial.z, [[cohort.z[3, 0], 0.5]])
    assert new_rows(cohort, {"lead": [1, 2], "cadmium": 1}).z.shape == (2, 2)
    np.testing.assert_array_equal(new_rows(cohort, {}, fill=FILL).z, [FILL])


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ({"lead": 1}, {}, "no column 'cadmium'"),
        ({"laed": 1}, {"fill": FILL}, "'laed' is not an exposure. Did you mean 'lead'"),
        ({"lead": 0}, {"fill": FILL}, "'lead' is logged, but is zero or negative"),
        (DATA.assign(cadmium=np.nan), {}, "'cadmium' is missing"),
        (DATA.assign(smoking="pipe"), {"covariates": True}, "level 'pipe', which the fit never"),
    ],
)
def test_bad_rows_are_named(cohort, rows, options, message):
    with pytest.raises(cx.InputError, match=message):
        new_rows(cohort, rows, **options)
