"""Design-based variances against R's survey package. tests/reference/survey.R made the figures."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import coexpose as cx
from coexpose.data.linearisation import means

LAYOUTS = {
    "weights": {},
    "strata": {"strata": "stratum"},
    "psu": {"psu": "stratum"},
    "nested": {"strata": "stratum", "psu": "psu"},
    "lonely": {"strata": "stratum", "psu": "merged"},
}
DESIGNS = [*LAYOUTS, *(f"{name}_subset" for name in LAYOUTS if name != "psu")]
MODELS = {
    "linear": {"outcome": "y"},
    "logistic": {"outcome": "case"},
    "poisson": {"outcome": "count", "family": "poisson"},
    "cox": {"outcome": cx.Survival("time", "event")},
    "entry": {"outcome": cx.Survival("time", "event", "entry")},
}


def surveyed(data, design, **roles):
    layout, _, subset = design.partition("_")
    survey = cx.Survey("weight", subset="inside" if subset else None, **LAYOUTS[layout])
    return cx.Study(data, exposures=["a", "b"], covariates=["age"], survey=survey, **roles)


@pytest.mark.slow
@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("model", MODELS)
def test_regressions(model, design, simulated, reference):
    study = surveyed(simulated("sim_survey"), design, **MODELS[model])
    table, units = cx.linear(study).coefficients(), [*study.cohort.centre_and_scale[1], 1]
    known = reference("survey")[design][model]
    assert_allclose(table["estimate"] / units, known["coef"], atol=1e-6, rtol=0)
    assert_allclose(table["se"] / units, known["se"], rtol=1e-5)


@pytest.mark.parametrize("design", DESIGNS)
def test_means_and_degrees_of_freedom(design, simulated, reference):
    cohort = surveyed(simulated("sim_survey"), design, outcome="y").cohort
    found, known = means(cohort, cohort.y[:, None]), reference("survey")[design]
    assert_allclose(np.ravel(found.interval(0.95)[:2]), known["mean"], rtol=1e-8)
    assert found.df == known["df"]


def test_rows_with_blanks_count_as_outside_the_subpopulation(simulated):
    data = simulated("sim_survey")
    blanked = surveyed(data.assign(y=data["y"].where(data["inside"] == 1)), "nested", outcome="y")
    subset = surveyed(data, "nested_subset", outcome="y")
    assert_allclose(cx.linear(blanked).coefficients(), cx.linear(subset).coefficients())


def test_the_scale_of_the_weights_and_the_order_of_rows_are_immaterial(simulated):
    data = simulated("sim_survey")
    other = data.assign(weight=data["weight"] * 1e-7).sample(frac=1, random_state=0)
    first, second = (cx.linear(surveyed(d, "lonely", **MODELS["cox"])) for d in (data, other))
    assert_allclose(first.coefficients(), second.coefficients(), atol=1e-9)


def test_subjects_are_the_units_of_a_survey_without_its_own(simulated):
    data, roles = simulated("sim_survey"), {"outcome": "case"}
    by_subject = cx.linear(surveyed(data, "weights", subject="stratum", **roles))
    by_unit = cx.linear(surveyed(data, "psu", **roles))
    assert_allclose(by_subject.coefficients(), by_unit.coefficients())


def test_a_design_of_single_units_is_refused(simulated):
    with pytest.raises(cx.InputError, match=r"12 subjects or primary sampling units"):
        cx.linear(surveyed(simulated("sim_survey").assign(psu=1), "nested", outcome="y"))
