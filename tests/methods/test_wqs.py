import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import optimize

import coexpose as cx
from coexpose.figures.canvas import offscreen
from coexpose.regression.models import family_of

EXPOSURES = list("abcde")
QUICK = {"holdouts": 20, "bootstrap": 5, "seed": 1}
OUTCOMES = {
    "gaussian": {"outcome": "y"},
    "binomial": {"outcome": "sick"},
    "poisson": {"outcome": "visits", "family": "poisson", "offset": "log_years"},
    "negbin": {"outcome": "visits", "family": "negbin", "offset": "log_years"},
    "cox": {"outcome": cx.Survival("time", "died")},
}


def people(n=600):
    """a and b raise the outcome, and c lowers it a little."""
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(rng.normal(size=(n, 6)) + 0.5 * rng.normal(size=(n, 1)))
    frame.columns = [*EXPOSURES, "age"]
    eta = scores_of(frame) @ [0.5, 0.4, -0.1, 0, 0] + 0.5 * frame["age"] - 1.5
    years, time = rng.uniform(1, 3, n), rng.exponential(np.exp(-eta))
    return frame.assign(
        y=eta + rng.normal(size=n),
        sick=1 * (eta > rng.logistic(size=n)),
        visits=rng.poisson(years * np.exp(eta)),
        log_years=np.log(years),
        time=np.minimum(time, years),
        died=1 * (time < years),
    )


def scores_of(frame):
    return frame[EXPOSURES].apply(pd.qcut, q=4, labels=False).to_numpy(float)


def study_of(frame, **options):
    return cx.Study(
        frame, **{"outcome": "y", "exposures": EXPOSURES, "covariates": ["age"]} | options
    )


def mixture(fit):
    return fit.coefficients().loc["mixture"]


@pytest.mark.parametrize("model", ["gaussian", "binomial", "poisson", "cox"])
def test_one_fit_is_the_likelihoods_maximum_over_slopes_of_one_sign(model):
    frame = people()
    study = study_of(frame, **OUTCOMES[model])
    family, x = family_of(study.cohort), np.column_stack([scores_of(frame), frame["age"]])
    x = sm.add_constant(x, prepend=False) if family.has_intercept else x

    def deviance(beta):
        at = family.expand(x @ beta)
        return at.deviance, -2 * at.score @ x

    bounds = [(0, None)] * 5 + [(None, None)] * (x.shape[1] - 5)
    best = optimize.minimize(deviance, np.zeros(x.shape[1]), jac=True, bounds=bounds, tol=1e-14).x
    fit = cx.wqs(study, holdouts=0, bootstrap=0)
    assert fit.estimate.mean == pytest.approx(best, abs=5e-4)
    assert fit.importance()["weight"]["c"] == 0
    assert "not valid" in fit.summary()


@pytest.mark.parametrize("model", OUTCOMES)
def test_holdouts_find_the_index(model):
    fit = cx.wqs(study_of(people(), **OUTCOMES[model]), **QUICK)
    assert list(fit.importance().query("selected").index) == ["a", "b"]
    assert fit.importance()["weight"].sum() == pytest.approx(1)
    assert mixture(fit)["lower"] < 0.9 < mixture(fit)["upper"]
    age = fit.coefficients().loc["age"]
    assert age["lower"] - age["se"] < 0.5 < age["upper"] + age["se"]
    assert not [note for note in fit.notes if "resamples" in note]


def test_direction_and_units_only_mirror_and_scale_the_answer():
    frame = people()
    fit = cx.wqs(study_of(frame), **QUICK)
    frame = frame.assign(
        y=3400 - 500 * frame["y"], a=1e6 * frame["a"], age=2000 + frame["age"] / 1e3
    )
    mirrored = cx.wqs(study_of(frame), direction="negative", **QUICK)
    assert mirrored.mean_weights == pytest.approx(fit.mean_weights, abs=1e-5)
    assert mixture(mirrored)["upper"] == pytest.approx(-500 * mixture(fit)["lower"], rel=1e-5)
    assert mirrored.predict(covariates=True)["estimate"].mean() == pytest.approx(frame["y"].mean())


def test_the_wrong_direction_is_pointed_out():
    fit = cx.wqs(study_of(people(), exposures=["a", "b"]), direction="negative", **QUICK)
    assert not fit.importance()["selected"].any()
    assert "Fit direction='positive'" in fit.summary()


def test_nothing_is_selected_among_65_null_exposures():
    rng = np.random.default_rng(3)
    frame = pd.DataFrame(rng.normal(size=(100, 66))).add_prefix("z").rename(columns={"z0": "y"})
    study = cx.Study(frame, outcome="y", exposures=["z*"])
    assert not cx.wqs(study, **QUICK).importance()["selected"].any()


def test_an_idle_exposures_effect_is_as_uncertain_as_its_weight():
    single = cx.wqs(study_of(people()), **QUICK).single().xs(0.5, level="others_at")
    assert (single["lower"] > 0).to_dict() == dict(zip(EXPOSURES, [1, 1, 0, 0, 0], strict=True))


@pytest.mark.parametrize("model", ["gaussian", "binomial"])
def test_a_rare_category_does_not_stop_the_splits(model):
    frame = people(150).sort_values("sick").assign(site=["rare", *["common"] * 148, "rare"])
    fit = cx.wqs(study_of(frame, covariates=["site"], **OUTCOMES[model]), **QUICK)
    assert len(fit.weight_draws) == QUICK["holdouts"]


@pytest.mark.filterwarnings("ignore:Duplicate rows")
def test_frequencies_count_and_subjects_stay_on_one_side():
    frame = people(300).assign(count=4, id=range(300), w=2.0)
    repeated = pd.concat([frame] * 4, ignore_index=True)
    once, counted, clustered, surveyed = (
        mixture(cx.wqs(study, **QUICK))["se"]
        for study in (
            study_of(frame),
            study_of(frame, frequency="count"),
            study_of(repeated, subject="id"),
            study_of(repeated, survey=cx.Survey("w", psu="id")),
        )
    )
    assert [2 * counted, clustered, surveyed] == pytest.approx([once] * 3, rel=0.15)


def test_a_saved_fit_repeats_its_tables_and_plots(tmp_path):
    fit = cx.wqs(study_of(people()), **QUICK)
    fit.save(tmp_path / "wqs.nc")
    loaded = cx.load(tmp_path / "wqs.nc")
    assert loaded.summary() == cx.wqs(study_of(people()), jobs=1, **QUICK).summary()
    assert "20 random splits" in loaded.methods_paragraph()
    pd.testing.assert_frame_equal(loaded.weights(), fit.weights())
    with offscreen():
        assert loaded.plot.weights().get_yticklabels()[0].get_text() in "ab"


def test_separation_by_a_covariate_is_named():
    frame = people().assign(age=lambda f: f["sick"] + f["d"] / 100)
    with pytest.raises(cx.InputError, match=r"Separation.*'age'"):
        cx.wqs(study_of(frame, outcome="sick"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"direction": "up"}, "direction='up'"),
        ({"holdouts": -1}, "holdouts=-1"),
        ({"validation": 60}, "validation=60"),
        ({"validation": 0.99}, "leaves 6 of the 600 rows"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(cx.InputError, match=message):
        cx.wqs(study_of(people()), **options)


def test_exposures_with_the_same_scores_are_named_and_share_a_weight():
    fit = cx.wqs(study_of(people().assign(e=lambda f: np.exp(f["a"]))), **QUICK)
    assert "'a' and 'e' are aliased" in "".join(fit.notes)
    assert fit.mean_weights[0] == pytest.approx(fit.mean_weights[4], abs=1e-3)


def protective(n=1500):
    """a and b are harmful, and c protects, against the index's direction."""
    frame = people(n)
    rng, eta = np.random.default_rng(2), scores_of(frame) @ [0.3, 0.2, -0.2, 0, 0]
    return frame.assign(time=rng.exponential(np.exp(-eta)), y=eta + rng.normal(size=n))


def test_an_exposure_that_acts_the_other_way_has_its_own_effect():
    frame = protective()
    fit = cx.wqs(cx.Study(frame, cx.Survival("time", "died"), EXPOSURES), **QUICK)
    assert fit.importance()["weight"]["c"] < 0.02
    cox = sm.PHReg(frame["time"], scores_of(frame), frame["died"]).fit()
    single = fit.single().xs(0.5, level="others_at")
    np.testing.assert_allclose(single["estimate"], 2 * cox.params, rtol=1e-5)
    np.testing.assert_allclose(single["se"], 2 * cox.bse, rtol=1e-5)
    assert single["note"].str.contains("no limit on signs").all()
    assert fit.curves().loc["c", "upper"].iloc[-1] < 0
    assert fit.contrast({"c": 2}, {"c": -2})["upper"].item() < 0
    mixture = fit.coefficients().loc["mixture"]
    assert fit.overall()["se"][0.75] == pytest.approx(mixture["se"])


def test_its_own_effect_is_pooled_and_compared_between_subgroups():
    frame = protective().assign(half=lambda rows: rows.index % 2)
    study = cx.Study(frame, "y", EXPOSURES, limits={"d": -1.5}, modifier="half")
    fit = cx.wqs(study, imputations=3, **QUICK)
    for table in (fit.effects(), fit.single().xs(0.5, level="others_at")):
        own = table.xs("c", level="exposure")
        assert ((own["lower"] < -0.4) & (own["upper"] > -0.4) & (own["upper"] < 0)).all()


@pytest.mark.filterwarnings("ignore::coexpose.CoexposeWarning")
def test_exposures_with_the_same_scores_have_no_effects_of_their_own():
    frame = people().assign(twin=lambda rows: np.exp(rows["a"]))
    fit = cx.wqs(cx.Study(frame, "y", ["a", "twin", "b"]), **QUICK)
    assert fit.single()["estimate"].isna().all()
    assert fit.overall()["lower"][0.75] > 0
