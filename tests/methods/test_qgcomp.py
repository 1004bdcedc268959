from itertools import product

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import special

import coexpose as cx
from coexpose.figures.canvas import offscreen
from coexpose.methods.qgcomp.marginal import Hazard
from coexpose.numerics.families import Cox
from coexpose.numerics.penalised import fit as maximise

EXPOSURES = ["a", "b", "c"]
SURVIVAL = cx.Survival("time", "died")


def people(n=400):
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(rng.normal(size=(n, 4)) + rng.normal(size=(n, 1)), columns=[*"abc", "age"])
    eta = scores_of(frame) @ [0.4, 0.2, -0.2] + 0.6 * frame["age"] - 1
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


def study_of(frame, outcome="y", **options):
    defaults = {"exposures": EXPOSURES, "covariates": ["age"]}
    return cx.Study(frame, outcome=outcome, **defaults | options)


def mixture(fit):
    return fit.coefficients().loc["mixture"]


def design_of(frame):
    return np.column_stack([scores_of(frame), frame["age"], np.ones(len(frame))])


@pytest.mark.parametrize("model", ["gaussian", "binomial", "poisson", "cox"])
def test_the_conditional_effect_is_the_sum_of_the_slopes(model):
    frame = people()
    x = design_of(frame)
    oracle, study = {
        "gaussian": (sm.OLS(frame["y"], x), study_of(frame)),
        "binomial": (sm.GLM(frame["sick"], x, sm.families.Binomial()), study_of(frame, "sick")),
        "poisson": (
            sm.GLM(frame["visits"], x, sm.families.Poisson(), offset=frame["log_years"]),
            study_of(frame, "visits", family="poisson", offset="log_years"),
        ),
        "cox": (sm.PHReg(frame["time"], x[:, :4], frame["died"]), study_of(frame, SURVIVAL)),
    }[model]
    oracle, fit = oracle.fit(), cx.qgcomp(study)
    slopes, covariance = np.asarray(oracle.params)[:3], np.asarray(oracle.cov_params())[:3, :3]
    assert mixture(fit)["estimate"] == pytest.approx(slopes.sum(), abs=1e-6)
    assert mixture(fit)["se"] == pytest.approx(np.sqrt(covariance.sum()), abs=1e-5)
    assert list(fit.importance()["weight"]) == pytest.approx([*slopes[:2] / slopes[:2].sum(), -1])
    assert list(fit.joint()["estimate"]) == pytest.approx(slopes.sum() * np.arange(4))

    marginal = cx.qgcomp(study, bootstrap=100, seed=1).coefficients()
    assert list(marginal["se"][1:]) == pytest.approx(list(fit.coefficients()["se"][1:]), rel=0.3)
    if model in ("gaussian", "poisson"):  # their effects are collapsible
        assert marginal["estimate"]["mixture"] == pytest.approx(slopes.sum(), abs=1e-6)


def test_small_studies_get_t_intervals():
    frame = people(24)
    expected = sm.OLS(frame["y"], design_of(frame)).fit().t_test([1, 1, 1, 0, 0]).conf_int()[0]
    assert list(mixture(cx.qgcomp(study_of(frame)))[["lower", "upper"]]) == pytest.approx(expected)


@pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.DomainWarning")
@pytest.mark.parametrize("measure", ["risk ratio", "odds ratio"])
def test_marginal_effects_regress_the_stacked_predictions(measure):
    frame = people()
    x = design_of(frame)
    beta = sm.Logit(frame["sick"], x).fit(disp=0).params.to_numpy()
    risks = special.expit(beta[:3].sum() * np.arange(4)[:, None] + x[:, 3:] @ beta[3:])
    link = sm.families.links.Log() if measure == "risk ratio" else sm.families.links.Logit()
    stacked = sm.add_constant(np.repeat(np.arange(4), len(x)))
    oracle = sm.GLM(risks.ravel(), stacked, sm.families.Binomial(link)).fit(tol=1e-12)
    fit = cx.qgcomp(study_of(frame, "sick"), bootstrap=20, measure=measure, seed=1)
    assert mixture(fit)["estimate"] == pytest.approx(oracle.params[1], abs=1e-6)
    assert list(fit.joint()["mean"]) == pytest.approx(risks.mean(axis=1))
    assert ("marginal risk ratios" in fit.summary()) == (measure == "risk ratio")


@pytest.mark.parametrize("delayed", [False, True])
def test_the_marginal_hazard_ratio_is_that_of_a_trial(delayed):
    rng, n = np.random.default_rng(2), 60_000
    rest, joint = 1.2 * rng.normal(size=n), 0.5 * np.arange(4)

    entry, end = rng.uniform(0, 2 * delayed, n), rng.uniform(0.1, 1, n)

    def follow(score):
        time = rng.exponential(np.exp(-rest - joint[score]))
        return entry + np.minimum(time, end), time < end, entry

    assigned, chosen = rng.integers(4, size=n), np.digitize(rest + rng.normal(size=n), [-1, 0, 1])
    expected = maximise(assigned[:, None] * 1.0, Cox(*follow(assigned))).coefficients[0]
    observed = follow(chosen)
    summary = Hazard(np.vander(np.arange(4.0), 2, increasing=True), observed[0], entry)
    found = summary.summarise(Cox(*observed), rest + joint[chosen], rest, joint)
    assert expected < 0.4
    assert found[-1] == pytest.approx(expected, abs=0.02)


def test_without_covariates_the_marginal_hazard_ratio_is_the_conditional_one():
    study = study_of(people(), SURVIVAL, covariates=[])
    marginal = mixture(cx.qgcomp(study, bootstrap=20, seed=1))
    assert marginal["estimate"] == pytest.approx(mixture(cx.qgcomp(study))["estimate"], abs=1e-6)


def test_products_give_a_quadratic_joint_effect():
    study, products = study_of(people()), [("a", "a"), ("b", "c")]
    fit = cx.qgcomp(study, products=products)
    table = fit.coefficients()["estimate"]
    assert table["mixture"] == pytest.approx(table[EXPOSURES].sum())
    assert table["mixture^2"] == pytest.approx(table["a:a"] + table["b:c"])
    line = cx.qgcomp(study, products=products, degree=1).coefficients()["estimate"]
    assert line["mixture"] == pytest.approx(np.polyfit(range(4), fit.joint()["estimate"], 1)[0])
    slopes = table[EXPOSURES] + np.array([3 * table["a:a"], 1.5 * table["b:c"], 1.5 * table["b:c"]])
    assert list(fit.importance()["weight"]) == pytest.approx(
        list(slopes / abs(slopes).groupby(slopes > 0).transform("sum"))
    )
    # Importance is by the root mean square of every step of one group.
    grid = fit.response(np.array(list(product([-2.0, -0.3, 0.3, 2.0], repeat=3)))).mean
    sizes = np.sqrt([np.mean(np.diff(grid.reshape(4, 4, 4), axis=j) ** 2) for j in range(3)])
    assert list(fit.importance()["importance"]) == pytest.approx(list(sizes / sizes.sum()))


@pytest.mark.filterwarnings("ignore::coexpose.CoexposeWarning")
@pytest.mark.parametrize(
    "roles",
    [{"outcome": "y"}, {"outcome": ["y", "noise"]}, {"outcome": "y", "limits": {"zinc": -0.8}}],
)
def test_an_exposure_that_acts_only_through_its_square_is_selected(roles):
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(rng.uniform(-1, 1, (600, 3)), columns=["lead", "zinc", "noise"])
    frame["y"] = 3 * frame["lead"] ** 2 + 0.2 * frame["zinc"] + rng.normal(0, 0.5, 600)
    study = cx.Study(frame, exposures=["lead", "zinc"], **roles)
    table = cx.qgcomp(study, products=[("lead", "lead")], imputations=3, seed=1).importance()
    lead = table.iloc[0]
    assert lead["selected"]
    assert lead["importance"] > 0.8
    assert "products" in lead["note"]


@pytest.mark.filterwarnings("ignore:Duplicate rows")
@pytest.mark.parametrize("bootstrap", [0, 1000])
def test_frequencies_count_and_subjects_do_not(bootstrap):
    frame = people().assign(count=2, id=range(400))
    twice = pd.concat([frame, frame], ignore_index=True)
    once, counted, repeated, clustered = (
        mixture(cx.qgcomp(study, bootstrap=bootstrap, seed=1))
        for study in (
            study_of(frame),
            study_of(frame, frequency="count"),
            study_of(twice),
            study_of(twice, subject="id"),
        )
    )
    assert counted["estimate"] == pytest.approx(repeated["estimate"])
    assert counted["se"] == pytest.approx(repeated["se"], rel=0.1 if bootstrap else 1e-9)
    assert clustered["se"] == pytest.approx(once["se"], rel=0.1)


def test_a_surveys_bootstrap_agrees_with_its_linearisation():
    rng, frame = np.random.default_rng(3), people(900)
    frame = frame.sort_values("a").assign(w=rng.uniform(1, 4, 900), unit=np.arange(900) // 30)
    frame["y"] += rng.normal(size=30)[frame["unit"]]
    survey = cx.Survey("w", strata="stratum", psu="unit")
    study = study_of(frame.assign(stratum=frame["unit"] // 2), survey=survey)
    linear, resampled = (mixture(cx.qgcomp(study, bootstrap=b, seed=1)) for b in (0, 1000))
    assert resampled["estimate"] == pytest.approx(linear["estimate"])
    assert resampled["se"] == pytest.approx(linear["se"], rel=0.15)


def test_a_saved_fit_repeats_its_tables_and_plots(tmp_path):
    fit = cx.qgcomp(study_of(people(), "sick"), bootstrap=60, seed=1)
    fit.save(tmp_path / "qgcomp.nc")
    loaded = cx.load(tmp_path / "qgcomp.nc")
    assert loaded.summary() == fit.summary()
    assert "60 bootstrap resamples of rows" in loaded.methods_paragraph()
    with offscreen():
        assert loaded.plot.joint(scale="ratio").get_ylabel().startswith("Risk ratio")
        assert len(loaded.plot.importance().patches) == 3


@pytest.mark.filterwarnings("ignore::coexpose.errors.CoexposeWarning")
def test_aliased_scores_and_separation_are_named():
    frame = people()
    with pytest.raises(cx.InputError, match="'c' is aliased with 'a'"):
        cx.qgcomp(study_of(frame.assign(c=np.exp(frame["a"]))))
    with pytest.raises(cx.InputError, match=r"Separation.*'a'"):
        cx.qgcomp(study_of(frame.assign(sick=1 * (frame["a"] > frame["a"].median())), "sick"))


@pytest.mark.parametrize(
    ("outcome", "options", "message"),
    [
        ("y", {"bootstrap": 3}, "bootstrap=3"),
        ("y", {"bootstrap": True}, "bootstrap=True"),
        ("y", {"measure": "odds ratio"}, "for a binary outcome"),
        ("sick", {"measure": "risk ratio"}, "Add bootstrap"),
        ("y", {"products": ("a", "b")}, "pairs of exposures"),
        ("y", {"products": [("a", "age")]}, "'age' is not known"),
        ("y", {"degree": 2}, "only with `products`"),
    ],
)
def test_bad_arguments_are_named(outcome, options, message):
    with pytest.raises(cx.InputError, match=message):
        cx.qgcomp(study_of(people(), outcome), **options)


@pytest.mark.parametrize("outcome", ["y", "sick", SURVIVAL])
def test_a_rare_category_costs_no_resample(outcome):
    frame = people()
    rare = [frame["sick"].idxmax(), frame["sick"].idxmin(), frame["time"].nsmallest(50).index[-1]]
    frame["site"] = np.where(frame.index.isin(rare[: 1 if outcome == "y" else 3]), "rare", "main")
    plain, fit = (
        cx.qgcomp(study_of(frame, outcome, covariates=covariates), bootstrap=100, seed=1)
        for covariates in (["age"], ["age", "site"])
    )
    assert "too few rows or events to estimate 'site[rare]'" in "".join(fit.notes)
    assert "left out" not in "".join(fit.notes)
    assert mixture(fit)["se"] == pytest.approx(mixture(plain)["se"], rel=0.05)


def test_few_events_are_noted_and_an_outcome_without_noise_is_refused():
    frame = people().assign(sick=np.arange(400) < 8, y=lambda f: 2 * f["age"])
    assert "only 8 rows with the rarest outcome" in cx.qgcomp(study_of(frame, "sick")).summary()
    with pytest.raises(cx.InputError, match="'y' is an exact combination"):
        cx.qgcomp(study_of(frame))
