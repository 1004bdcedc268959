"""Design-based estimates on NHANES 2011-12, against R's survey package and a published figure."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import coexpose as cx
from coexpose.data.linearisation import means
from validation.cohorts import nhanes_2011

ADULTS = cx.Survey("WTMEC2YR", strata="SDMVSTRA", psu="SDMVPSU", subset="adult")


@pytest.fixture(scope="module")
def nhanes(real):
    return nhanes_2011(real)


def test_the_published_geometric_mean_of_blood_lead(nhanes):
    cohort = cx.Study(nhanes, "LBXBSE", "LBXBPB", survey=ADULTS).cohort
    found = means(cohort, np.log(cohort.exposures[0].values)[:, None]).interval(0.95)
    ends = np.exp([found.estimate, found.lower, found.upper])
    assert ends.round(2).ravel().tolist() == [1.09, 1.03, 1.16]


@pytest.mark.parametrize(
    ("model", "outcome"),
    [("linear", "LBXBSE"), ("logistic", "died"), ("cox", cx.Survival("months", "died"))],
)
def test_regressions_in_a_subpopulation(model, outcome, nhanes):
    known = json.loads(Path(__file__).with_name("nhanes_survey.json").read_text())[model]
    metals, followed = ["LBXBPB", "LBXBCD"], nhanes["adult"] & (nhanes["months"] > 0)
    covariates = ["RIDAGEYR", cx.Numeric("RIAGENDR")]
    data = nhanes.assign(adult=followed)
    study = cx.Study(data, outcome, metals, covariates, log=metals, survey=ADULTS)
    table, units = cx.linear(study).coefficients(), [*study.cohort.centre_and_scale[1], 1, 1]
    assert_allclose(table["estimate"] / units, known["coef"], atol=1e-6, rtol=0)
    assert_allclose(table["se"] / units, known["se"], rtol=1e-5)
