import numpy as np
import pandas as pd
import pytest

import coexpose as cx
from coexpose.data.detection import measurement
from coexpose.data.table import Table

NAN = np.nan


def study(lead, limit=None, other=0, **options):
    data = pd.DataFrame({"y": np.linspace(0, 1, 12), "lead": (lead * 12)[:12]})
    data["other"] = np.resize(other, 12)
    limits = None if limit is None else {"lead": limit}
    return cx.Study(data, "y", "lead", log="lead", limits=limits, **options)


def limits(lead, limit=None, other=0):
    return study(lead, limit, other).cohort.exposures[0].limits[: len(lead)]


@pytest.mark.parametrize(
    ("lead", "limit", "other", "expected"),
    [
        (["<0.05", "0.3", "< 0.1", "≤0.2"], None, 0, [0.05, NAN, 0.1, 0.2]),
        (["ND", "0.3", "< LOD", "<0.2", "n.d.", "BDL"], 0.1, 0, [0.1, NAN, 0.1, 0.2, 0.1, 0.1]),
        ([0, 0.07, 0.1, 0.3], 0.1, 0, [0.1, 0.1, NAN, NAN]),
        ([0.1, 0.2, 0.3], 0.1, 0, [0.1, NAN, NAN]),
        ([0.05, float(np.float32(0.16)), 0.3], 0.16, 0, [0.16, NAN, NAN]),
        ([0.3, 0.3, 0.05], "other", [0.1, 0.5, 0.1], [NAN, 0.5, 0.1]),
        ([0.11, 0.3], cx.Flag("other", "limit/sqrt2"), [1, 0], [0.11 * 2**0.5, NAN]),
        ([0.08, 0.3], cx.Flag("other", "limit/2"), [True, False], [0.16, NAN]),
        ([0.16, 0.3], cx.Flag("other", "limit"), [1, 0], [0.16, NAN]),
    ],
)
def test_each_non_detect_has_its_own_limit(lead, limit, other, expected):
    np.testing.assert_allclose(limits(lead, limit, other), expected)


def test_non_detects_are_kept_and_must_be_honoured_unless_substituted():
    lead = ["<0.1", "0.3", "0.5"]
    found = study(lead).cohort
    assert (found.n, found.features) == (12, ["non-detects"])
    substituted = study(lead, nondetects="limit/sqrt2").cohort
    assert substituted.features == []
    assert substituted.exposures[0].values[0] == pytest.approx(0.1 / 2**0.5)
    copy = found.filled({"lead": np.resize([0.01, 0.3, 0.5], 12)})
    assert copy.features == []
    np.testing.assert_array_equal(copy.z[1:3], found.z[1:3])
    assert copy.z[0, 0] < found.z[0, 0]


def test_a_stand_in_is_never_above_a_negative_limit():
    assert measurement(Table({"a": [-3.0, 1.0]}), "a", limit=-2).values[0] <= -2


def test_a_covariate_of_mostly_non_detects_is_not_a_category():
    data = pd.DataFrame({"y": np.arange(20.0), "z": np.arange(20.0) ** 2})
    data["cotinine"] = ["<0.01"] * 18 + ["3", "7"]
    assert cx.Study(data, "y", "z", "cotinine").cohort.terms == ("cotinine",)


@pytest.mark.parametrize(
    ("lead", "limit", "other", "message"),
    [
        (["ND", "0.3"], None, 0, r"no detection limit \(ND\) in 6 rows.*limits="),
        (["ND", "0.3"], "other", [NAN, 0.1], "no detection limit"),
        ([NAN, 0.3], cx.Flag("other", "limit"), [1, 0], r"no detection limit \(blank\)"),
        ([0.1, 0.3], 5, 0, "below its detection limit in all 12 rows"),
        ([0.1, 0.3], 0, 0, "limit that is not positive"),
        (["<0", "0.3"], None, 0, "limit that is not positive"),
        ([0.1, 0.3], cx.Flag("other", "limit"), [1, 2], "'other' is not 0 or 1 in 6 rows"),
        ([0.1, 0.3], cx.Flag("other", "limit"), [1, NAN], "'other' is blank beside a value"),
        ([0.1, 0.3], [0.1], 0, "cannot be"),
    ],
)
def test_bad_limits_are_named(lead, limit, other, message):
    with pytest.raises(cx.InputError, match=message):
        study(lead, limit, other)


@pytest.mark.parametrize(
    "cell",
    [
        *("<LOD (0.6)", "< LOD(0.6)", "<LOQ=0.6", "ND (0.6)", "ND (<0.6)", "ND<0.6", "n.d. 0.6"),
        *("0.6 U", "0.6U", "0.6 UJ", "<0.6 U", "0.6 (<LOD)", "0.6 ND", "less than 0.6", "＜6e-1"),
    ],
)
def test_laboratories_spellings_of_a_non_detect(cell):
    found = study([cell, "0.9 J", "1.5"]).cohort.exposures[0]
    np.testing.assert_array_equal(found.limits[:3], [0.6, NAN, NAN])
    np.testing.assert_array_equal(found.values[1:3], [0.9, 1.5])


@pytest.mark.parametrize(
    ("lead", "limit", "other"),
    [
        *(([cell, "0.3"], None, 0) for cell in (">100", "≥ 100", ">=100", ">ULOQ (100)")),
        ([">ULOQ", "0.3"], cx.Limits(upper=100), 0),
        ([130, 0.3], cx.Limits(upper="other"), 100),
        ([100, 0.3], cx.Limits(0.1, 100), 0),
        ([100, 0.3], cx.Flag("other", "limit/sqrt2"), [2, 0]),
    ],
)
def test_a_value_over_the_range_is_censored_from_above(lead, limit, other):
    found = study(lead, limit, other)
    (exposure,) = found.cohort.exposures
    np.testing.assert_allclose(exposure.bounds(), np.log([[100, 0.3] * 6, [np.inf, 0.3] * 6]))
    assert found.describe().detection.loc["lead", ["non_detects", "over_range"]].tolist() == [0, 6]
    assert "over the range, kept for imputation above the limit: lead (6)" in str(found.describe())


def test_a_flag_of_2_beside_a_blank_was_not_measured():
    assert study([NAN, 0.3, 0.4], cx.Flag("other", "limit"), [2, 0, 0]).n == 8


def test_bands_with_an_open_end_are_levels():
    data = pd.DataFrame({"y": np.arange(24.0), "z": np.arange(24.0) ** 2})
    data["age"], data["parity"] = ["<65", "≥65"] * 12, ["0", "1", ">1"] * 8
    terms = cx.Study(data, "y", "z", ["age", "parity"]).cohort.terms
    assert terms == ("age[≥65]", "parity[1]", "parity[>1]")


def test_a_limit_that_cannot_be_read_is_never_called_missing():
    with pytest.raises(cx.InputError, match=r"no upper limit \(>ULOQ\).*cx.Limits\(upper="):
        study([">ULOQ", "0.3"])
    with pytest.raises(cx.InputError, match="If it is beyond a limit") as caught:
        study(["<LOD, see note", "0.3"])
    assert "na=" not in str(caught.value)
