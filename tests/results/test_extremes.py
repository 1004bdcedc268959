"""No table holds one person's lowest or highest value, however small the study."""

import numpy as np
import pandas as pd
import pytest

import coexpose as cx
from coexpose.data.quantiles import published_quantiles

pytestmark = pytest.mark.filterwarnings("ignore::coexpose.CoexposeWarning")
NAMES = ["y", "lead", "rare", "few", "age"]


def people(n):
    rng = np.random.default_rng(n)
    data = pd.DataFrame(rng.lognormal(3, 0.5, (n, 5)), columns=NAMES)
    data["rare"] = np.where(data.index < 7, data["rare"], 0)
    data["few"] = np.r_[31.7, np.resize([11.3, 12.9, 14.1], n - 1)]
    # Those at the ends of lead stand for so many that even the quartiles would be theirs.
    ends = data["lead"].isin(data["lead"].agg(["min", "max"]))
    return data.assign(weight=np.where(ends, n, rng.uniform(0.5, 3, n)))


def assert_no_extreme(tables, data):
    frames = [table.reset_index().apply(pd.to_numeric, errors="coerce") for table in tables]
    shown = np.concatenate([frame.to_numpy(float).ravel() for frame in frames])
    for name in NAMES:
        for end in data[name].agg(["min", "max"]):
            if (data[name] == end).sum() == 1:
                assert not np.isclose(shown, end, rtol=1e-9).any(), name


@pytest.mark.parametrize("survey", [None, cx.Survey("weight")])
@pytest.mark.parametrize("n", [15, 18, 30, 300])
def test_a_cohorts_tables(n, survey):
    data = people(n)
    exposures = ["lead", "rare", "few"]
    study = cx.Study(data, "y", exposures, "age", log="lead", survey=survey, trust="*")
    fit = cx.linear(study)
    tables = [*study.describe().tables.values(), fit.curves(), fit.surface("lead", "few")]
    groups = cx.qgcomp(cx.Study(data, "y", "lead", survey=survey, trust="*")).groups()
    assert_no_extreme([*tables, groups], data)


def test_an_imputed_value_beyond_the_extreme_does_not_expose_it():
    data = people(18)
    data.loc[9, "lead"] = np.nan
    copies = [data.fillna({"lead": k * data["lead"].max()}) for k in (1.1, 1.2)]
    fit = cx.linear(cx.Study(data, "y", "lead", missing="impute"), imputations=copies)
    assert_no_extreme([fit.curves()], data)


def test_a_single_index_stops_short_of_them():
    study = cx.Study(people(30), "y", ["lead", "age"])
    fit = cx.plsi(study, bootstrap=0)
    index = np.sort(study.cohort.z @ fit.weights()["estimate"].to_numpy())
    assert index[0] + 1e-6 < fit.link().index.min() < fit.link().index.max() < index[-1] - 1e-6


def test_quantiles_are_otherwise_the_usual_ones():
    rng, probabilities = np.random.default_rng(1), np.array([0, 0.05, 0.5, 0.95, 1])
    for values in (rng.normal(size=21), np.r_[np.zeros(10), rng.random(30)]):
        ours = published_quantiles(values, np.ones(len(values)), probabilities)
        np.testing.assert_allclose(ours, np.quantile(values, probabilities))
