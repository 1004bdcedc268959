import numpy as np
import pandas as pd
import pytest

import coexpose as cx


def sample():
    """Three strata, whose units are numbered 1, 2 (and 3) within each."""
    rng = np.random.default_rng(1)
    return pd.DataFrame(
        {
            "y": rng.normal(size=70),
            "z": rng.normal(size=70),
            "w": rng.uniform(1, 9, 70),
            "stratum": np.repeat([91, 91, 92, 92, 93, 93, 93], 10),
            "unit": np.repeat([1, 2, 1, 2, 1, 2, 3], 10),
            "adult": np.repeat([1, 0, 1, 1, 1, 1, 1], 10),
        }
    )


def cohort(data, **design):
    return cx.Study(data, "y", "z", survey=cx.Survey("w", **design)).cohort


def test_units_with_no_analysed_row_still_count_in_the_design():
    data = sample()
    data.loc[60:, "w"] = 0
    found = cohort(data, strata="stratum", psu="unit", subset="adult")
    assert list(found.stratum_sizes) == [2, 2, 3]
    assert list(found.psu.values[::10]) == [0, 2, 3, 4, 5]
    assert list(found.strata.values[::10]) == [0, 1, 1, 2, 2]
    assert [(step.reason, step.dropped) for step in found.flow[1:]] == [
        ("outside the subpopulation adult", 10),
        ("with a weight (w) of zero", 10),
    ]
    assert found.features == ["survey", "strata and PSUs"]
    assert list(found.take(np.arange(15)).stratum_sizes) == [2, 2, 3]


def test_without_units_each_row_is_one():
    found = cohort(sample(), subset=cx.Binary("adult", 0))
    assert (found.n, list(found.stratum_sizes), found.features) == (10, [70], ["survey"])


def test_rows_outside_a_subsample_may_lack_a_weight():
    data = sample()
    data.loc[:4, ["w", "z"]] = np.nan
    assert cohort(data).n == 65


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("w", -1, "'w' is a negative weight in 3 rows"),
        ("w", np.nan, "'w' is missing from the survey design in 3 rows"),
        ("unit", np.nan, "'unit' is missing from the survey design in 3 rows"),
    ],
)
def test_a_bad_design_is_refused_with_counts(column, value, message):
    data = sample().astype(float)
    data.loc[:2, column] = value
    with pytest.raises(cx.InputError, match=message):
        cohort(data, strata="stratum", psu="unit")
