"""Survey designs for the Bayesian methods. calibration/survey.py measures their coverage."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import coexpose as cx
from coexpose.numerics.estimates import Draws
from coexpose.regression.models import family_of, regress
from coexpose.survey.correction import Correction
from coexpose.survey.fit import tempered

pytestmark = pytest.mark.filterwarnings("ignore::coexpose.errors.ConvergenceWarning")
NESTED = cx.Survey("weight", "stratum", "psu", subset="inside")
OUTCOMES = {"linear": "y", "logistic": "case", "cox": cx.Survival("time", "event")}
SHORT = {"npb": {"draws": 100}, "bkmr": {"chains": 2, "draws": 250, "warmup": 40}}


def study(data, outcome="y", survey=NESTED):
    return cx.Study(data, outcome, ["a", "b"], ["age"], survey=survey)


@pytest.mark.parametrize("model", OUTCOMES)
@pytest.mark.parametrize("effect", [1.0, 2.5])
def test_a_flat_prior_gives_the_linearisation(model, effect, simulated):
    cohort = study(simulated("sim_survey"), OUTCOMES[model]).cohort
    known, family = regress(cohort, cohort.z, cohort.names), family_of(cohort)
    family.weights = family.weights / effect
    solution, size = known.solution, len(known.terms.names)
    # Draws with exactly the moments of the tempered pseudo-posterior.
    noise = np.random.default_rng(0).normal(size=(50, size))
    noise = np.linalg.qr(noise - noise.mean(axis=0))[0] * 7
    scale = family.scale(family.expand(solution.at.eta), size)
    values = solution.coefficients + noise @ np.linalg.cholesky(effect * scale * solution.inverse).T
    correction = Correction.of(cohort, family, np.arange(50), known.terms.matrix @ values.T)
    found, expected = correction(Draws(values)).interval(0.95), known.estimate.interval(0.95)
    assert_allclose(np.array(found)[1, :3], np.array(expected)[1, :3], rtol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "model"),
    [("npb", "linear"), ("npb", "logistic"), ("bkmr", "linear"), ("bkmr", "cox")],
)
def test_a_covariate_has_the_design_based_estimate_and_error(method, model, simulated, tmp_path):
    surveyed = study(simulated("sim_survey"), OUTCOMES[model])
    fit = getattr(cx, method)(surveyed, seed=1, **SHORT[method])
    found, known = (one.coefficients().loc["age"] for one in (fit, cx.linear(surveyed)))
    assert found["estimate"] == pytest.approx(known["estimate"], abs=0.5 * known["se"])
    assert found["se"] == pytest.approx(known["se"], rel=0.35)
    assert "design effect of" in fit.methods_paragraph()
    fit.save(tmp_path / "fit.nc")
    assert_frame_equal(cx.load(tmp_path / "fit.nc").overall(), fit.overall())


def test_copies_of_a_row_in_one_unit_add_no_certainty(simulated):
    data = simulated("sim_survey").assign(id=np.arange(500), weight=1.0)
    design = cx.Survey("weight", psu="id")
    with pytest.warns(cx.CoexposeWarning, match="Duplicate rows"):
        repeated = study(data.loc[data.index.repeat(4)], survey=design)
    once, often = (cx.npb(s, seed=1, draws=500) for s in (study(data, survey=design), repeated))
    assert often.design_effect == pytest.approx(4 * once.design_effect, rel=0.1)
    assert_allclose(often.overall()["se"], once.overall()["se"], rtol=0.15)
    assert_allclose(often.importance()["pip"], once.importance()["pip"], atol=0.1)


def test_a_risk_difference_has_an_interval_on_its_own_scale(simulated):
    surveyed = study(simulated("sim_survey"), "case")
    fit = cx.npb(surveyed, False, seed=1, draws=500)
    odds, risks = (fit.overall(scale=scale).loc[0.75] for scale in ("link", "difference"))
    assert_allclose(risks, odds * risks["estimate"] / odds["estimate"], atol=0.2 * risks["se"])


def test_the_scale_of_the_weights_is_immaterial(simulated):
    data = simulated("sim_survey")
    first, second = (
        tempered(study(d).cohort, 2) for d in (data, data.eval("weight = weight * 1e6"))
    )
    assert_allclose(first.frequency.values, second.frequency.values)
    assert first.frequency.values.sum() == pytest.approx(first.n / 2)


def test_a_method_that_cannot_honour_a_design_refuses_it(simulated):
    with pytest.raises(cx.InputError, match="profiles cannot honour this study's survey"):
        cx.profiles(study(simulated("sim_survey")))


@pytest.mark.parametrize(("bad", "message"), [(-1, "negative weight"), (np.nan, "missing from")])
def test_bad_weights_are_counted(bad, message, simulated):
    data = simulated("sim_survey")
    data["weight"] = data["weight"].mask(data.index < 3, bad)
    with pytest.raises(cx.InputError, match=f"{message}.* 3 rows"):
        study(data, survey=cx.Survey("weight"))


def test_rows_of_weight_zero_are_in_the_flow(simulated):
    data = simulated("sim_survey")
    data["weight"] = data["weight"].mask(data.index < 3, 0)
    flow = study(data, survey=cx.Survey("weight")).describe().flow
    assert flow.loc["with a weight (weight) of zero"].tolist() == [3, 497]
