import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import coexpose as cx

EXPOSURES = ["a", "b", "c"]
OUTCOMES = {
    "gaussian": {"outcome": "y"},
    "binomial": {"outcome": "case"},
    "poisson": {"outcome": "count", "family": "poisson", "offset": "offset"},
    "negbin": {"outcome": "spread", "family": "negbin", "offset": "offset"},
    "multinomial": {"outcome": "kind", "family": "multinomial"},
    "cox": {"outcome": cx.Survival("time", "event", "entry")},
}
pytestmark = pytest.mark.filterwarnings("ignore::coexpose.CoexposeWarning")


def people(n=300, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(n, 3)), columns=EXPOSURES)
    data["b"] += 0.5 * data["a"]
    data["age"], data["offset"] = rng.uniform(20, 80, n), rng.normal(1, 0.3, n)
    eta = 0.6 * data["a"] - 0.5 * data["b"] + 0.01 * (data["age"] - 50)
    time = np.ceil(20 * rng.exponential(np.exp(-eta)))
    return data.assign(
        y=rng.normal(eta),
        case=rng.binomial(1, special.expit(eta)),
        count=rng.poisson(np.exp(eta + data["offset"])),
        spread=rng.poisson(np.exp(eta + data["offset"]) * rng.gamma(2, 0.5, n)),
        kind=np.digitize(rng.logistic(eta), [-0.7, 0.7]),
        time=time,
        event=rng.binomial(1, 0.7, n),
        entry=time * rng.uniform(0, 0.5, n),
        copies=rng.integers(1, 4, n),
    )


def study(data, name="gaussian", exposures=EXPOSURES, covariates=("age",), **roles):
    return cx.Study(data, exposures=exposures, covariates=covariates, **OUTCOMES[name] | roles)


def columns(data):
    return np.c_[stats.zscore(data[EXPOSURES], ddof=1), data["age"], np.ones(len(data))]


@pytest.mark.parametrize("name", OUTCOMES)
def test_every_family_agrees_with_statsmodels(name):
    data = people()
    fit, x, offset = cx.linear(study(data, name)), columns(data), data["offset"]
    theta = fit.statistics()["value"].get("theta", 1.0)
    negbin = sm.families.NegativeBinomial(alpha=1 / theta)
    theirs = {
        "gaussian": lambda: sm.OLS(data["y"], x).fit(),
        "binomial": lambda: sm.Logit(data["case"], x).fit(disp=0),
        "poisson": lambda: sm.Poisson(data["count"], x, offset=offset).fit(disp=0),
        "negbin": lambda: sm.GLM(data["spread"], x, negbin, offset=offset).fit(tol=1e-13),
        "multinomial": lambda: sm.MNLogit(data["kind"], x).fit(disp=0),
        "cox": lambda: sm.PHReg(
            data["time"], x[:, :4], data["event"], data["entry"], ties="efron"
        ).fit(),
    }[name]()
    table = fit.coefficients()
    for ours, known in (("estimate", "params"), ("se", "bse"), ("p_value", "pvalues")):
        assert_allclose(table[ours], np.asarray(getattr(theirs, known))[:4].T.ravel(), atol=1e-6)


def test_interactions_are_products_of_standard_scores():
    data = people()
    data["y"] += data["a"] * data["c"]
    fit, x = cx.linear(study(data), interactions=True), columns(data)
    x = np.c_[x[:, :3], x[:, [0, 0, 1]] * x[:, [1, 2, 2]], x[:, 3:]]
    theirs, table = sm.OLS(data["y"], x).fit(), fit.coefficients()
    assert list(table.index) == [*EXPOSURES, "a:b", "a:c", "b:c", "age"]
    assert_allclose(table[["lower", "upper"]], theirs.conf_int()[:-1])
    assert_allclose(fit.predict(covariates=True)["estimate"], theirs.fittedvalues)
    assert_allclose(fit.predict(covariates=True)["se"], theirs.get_prediction().se_mean)
    assert fit.importance()["selected"]["c"] and fit.interactions()["lower"]["c"] > 0
    assert not cx.linear(study(data)).importance()["selected"]["c"]


@pytest.mark.parametrize("name", [*OUTCOMES, "quantile", "robust"])
def test_a_frequency_is_a_row_repeated(name):
    options = {"quantile": {"quantile": 0.37}, "robust": {"robust": True}}.get(name, {})
    data, name = people(), "gaussian" if options else name
    counted = cx.linear(study(data, name, frequency="copies"), **options)
    repeated = cx.linear(study(data.loc[data.index.repeat(data["copies"])], name), **options)
    assert_allclose(counted.coefficients(), repeated.coefficients(), atol=1e-6)


@pytest.mark.parametrize("name", ["gaussian", "binomial", "poisson", "multinomial"])
def test_a_subject_seen_twice_over_adds_no_information(name):
    data = people().rename_axis("id").reset_index()
    once = cx.linear(study(data, name, subject="id")).coefficients()
    twice = cx.linear(study(pd.concat([data, data]), name, subject="id")).coefficients()
    assert_allclose(twice["estimate"] / twice["se"], once["estimate"] / once["se"], rtol=1e-6)


@settings(max_examples=15)
@given(st.integers(0, 1000), st.sampled_from(list(OUTCOMES)), st.sampled_from([1e-6, 1e6]))
def test_units_origins_and_order_are_immaterial(seed, name, unit):
    data = people(200, seed)
    changed = data.assign(a=unit * data["a"], age=unit * (data["age"] + 1e7))[::-1]
    first = cx.linear(study(data, name)).single()
    second = cx.linear(study(changed, name, EXPOSURES[::-1])).single()
    assert_allclose(second.loc[first.index], first, atol=1e-6)


@settings(max_examples=15)
@given(st.integers(0, 1000), st.floats(0.1, 0.9), st.booleans())
def test_a_quantile_fit_solves_the_linear_programme(seed, tau, tied):
    data = people(80, seed)
    data = data.round(0).assign(y=(5 * data["y"]).round()) if tied else data
    fit = cx.linear(study(data, frequency="copies"), quantile=tau)
    cost = np.r_[np.zeros(5), tau * data["copies"], (1 - tau) * data["copies"]]
    bounds = [(None, None)] * 5 + [(0, None)] * 160
    rows = np.c_[columns(data), np.eye(80), -np.eye(80)]
    best = optimize.linprog(cost, A_eq=rows, b_eq=data["y"], bounds=bounds)
    assert_allclose(fit.statistics()["value"]["total loss"], best.fun, rtol=1e-8)


def test_a_median_fit_ignores_how_wild_an_outlier_is():
    data = people()
    mild, wild = (data.assign(y=data["y"].where(data.index > 0, value)) for value in (50, 1e9))
    tables = (cx.linear(study(d, trust="y"), quantile=0.5).coefficients() for d in (mild, wild))
    assert_allclose(*tables, atol=1e-6)


def test_several_quantiles_and_categories_lead_the_index():
    data = people()
    several = cx.linear(study(data), quantile=[0.25, 0.75])
    assert several.overall().index.names == ["quantile", "exposure_quantile"]
    assert_allclose(several.overall().loc[0.75], cx.linear(study(data), quantile=0.75).overall())
    assert cx.linear(study(data, "multinomial")).single().index.names[0] == "category"


def repeated(seed=0, subjects=100):
    rng = np.random.default_rng(seed)
    data = people(4 * subjects, seed)
    data["id"], data["visit"] = np.divmod(np.arange(len(data)), 4)
    effects = rng.normal(size=(subjects, 2))[data["id"]]
    data["y"] += effects[:, 0] + (1 + 0.5 * effects[:, 1]) * data["visit"]
    return data.sample(frac=1, random_state=seed)


def test_a_random_slope_gets_its_mean_and_agrees_with_statsmodels():
    data = repeated()
    roles = {"subject": "id", "visit": "visit", "offset": "offset", "family": "gaussian"}
    fit = cx.linear(study(data, **roles), random_slope=True)
    x = np.c_[columns(data), data["visit"]]
    y = (data["y"] - data["offset"]).to_numpy()
    theirs = sm.MixedLM(y, x, data["id"].to_numpy(), x[:, 4:]).fit(gtol=1e-8)
    assert_allclose(fit.coefficients()["estimate"], np.delete(theirs.fe_params, 4), atol=1e-4)
    ours = fit.statistics()["value"]
    spreads = ours[["random intercept SD", "random slope SD"]]
    assert_allclose(spreads, np.sqrt(np.diag(theirs.cov_re)), atol=1e-4)
    assert_allclose(ours["restricted log-likelihood"], theirs.llf, atol=1e-4)
    assert "visit was added to the covariates" in fit.summary()


def test_a_subjects_weight_acts_as_copies_of_the_subject():
    data = repeated().assign(weight=lambda d: 1.0 + (d["id"] < 30))
    copied = pd.concat([data, data[data["id"] < 30].assign(id=lambda d: d["id"] + 1000)])
    roles, options = {"subject": "id", "visit": "visit"}, {"ar1": True, "reml": False}
    weighted = cx.linear(study(data, survey=cx.Survey("weight"), **roles), **options)
    plain = cx.linear(study(copied, **roles), **options)
    ours, known = (fit.contrast({"a": 1}, {"a": 0})["estimate"] for fit in (weighted, plain))
    assert_allclose(ours, known, atol=1e-5)


def test_one_at_a_time_is_a_model_for_each_exposure():
    data = people()
    fit = cx.linear(study(data, "binomial"), one_at_a_time=True)
    table = fit.coefficients()
    for name in EXPOSURES:
        alone = cx.linear(study(data, "binomial", [name]))
        assert_allclose(table.loc[name][:5], alone.coefficients().loc[name])
        assert_allclose(fit.single().loc[name], alone.single().loc[name])
    assert_allclose(table["q_value"], stats.false_discovery_control(table["p_value"]))
    with pytest.raises(cx.InputError, match="needs the exposures in one model"):
        fit.overall()


@pytest.mark.slow
@pytest.mark.parametrize("apart", [False, True])
def test_many_null_exposures_are_seldom_selected(apart):
    found = 0
    for seed in range(20):
        data = pd.DataFrame(np.random.default_rng(seed).normal(size=(100, 66))).add_prefix("x")
        fit = cx.linear(cx.Study(data, "x0", "x*"), one_at_a_time=apart, jobs=1)
        found += fit.importance()["selected"].any()
    assert found <= 3  # 5% of 20 exceeds this one time in sixty


def test_poisson_errors_are_mended_for_risks_and_doubted_for_spread():
    data = people()
    risks = study(data, outcome="case", family="poisson")
    assert_allclose(cx.linear(risks).coefficients(), cx.linear(risks, robust=True).coefficients())
    assert "family='negbin'" in cx.linear(study(data, "poisson", outcome="spread")).summary()
    assert not cx.linear(study(data, "poisson")).notes


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("cox", {"interactions": True}),
        ("multinomial", {"one_at_a_time": True}),
        ("gaussian", {"quantile": [0.25, 0.5]}),
    ],
)
def test_every_exhibit_survives_saving(name, options, tmp_path):
    fit = cx.linear(study(people(), name), **options)
    fit.save(tmp_path / "fit.nc")
    loaded = cx.load(tmp_path / "fit.nc")
    assert loaded.summary() == fit.summary()
    assert loaded.methods_paragraph() == fit.methods_paragraph()
    for exhibit in (exhibit for exhibit in fit.exhibits() if exhibit.table):
        tables = (getattr(f, exhibit.name)(**exhibit.arguments) for f in (fit, loaded))
        pd.testing.assert_frame_equal(*tables)


@pytest.mark.parametrize("name", OUTCOMES)
def test_aliased_columns_are_named(name):
    data = people().assign(d=lambda d: 2 * d["a"] - d["c"] + 7)
    with pytest.raises(cx.InputError, match="'d' is aliased with 'a' and 'c'"):
        cx.linear(study(data, name, [*EXPOSURES, "d"]))


def test_aliasing_is_named_in_quantile_mixed_and_product_models():
    data = repeated().assign(years=lambda d: d["b"] + d["age"])
    for roles, options in (({}, {"quantile": 0.5}), ({"subject": "id"}, {})):
        with pytest.raises(cx.InputError, match="'years' is aliased with 'b' and 'age'"):
            cx.linear(study(data, covariates=["age", "years"], **roles), **options)
    exclusive = data.assign(a=1.0 * (data["a"] > 1), b=1.0 * (data["a"] < 0))
    with pytest.raises(cx.InputError, match="'a:b' is aliased with 'a' and 'b'"):
        cx.linear(study(exclusive), interactions=True)


@pytest.mark.parametrize("name", list(OUTCOMES)[1:])
def test_a_category_without_events_is_named(name):
    data = people().assign(site=np.repeat(["east", "north", "west"], [140, 140, 20]))
    data.loc[280:, ["case", "count", "spread", "kind", "event"]] = 0
    with pytest.raises(cx.InputError, match=r"Separation.* by 'site\[west\]', so"):
        cx.linear(study(data, name, covariates=["age", "site"]))


def test_many_rows_give_the_same_fit_even_if_the_pilot_misses_a_category():
    data = people(12_000).assign(rare=lambda d: 1 * (d.index % 1700 == 3))
    for covariates in (["age"], ["age", "rare"]):
        x = np.c_[columns(data)[:, :3], data[covariates], np.ones(len(data))]
        ours = cx.linear(study(data, "binomial", covariates=covariates)).coefficients()
        theirs = sm.Logit(data["case"].to_numpy(), x).fit(disp=0)
        assert_allclose(ours[["estimate", "se"]], np.c_[theirs.params, theirs.bse][:-1], atol=1e-7)


def test_complete_separation_is_named():
    data = people().assign(case=lambda d: 1 * (d["b"] > 0.2))
    with pytest.raises(cx.InputError, match=r"Separation.* by 'b', so"):
        cx.linear(study(data, "binomial"))


def test_a_variance_that_tends_to_zero_is_a_failure_to_converge():
    data = repeated().assign(y=lambda d: np.sin(d["id"]) + d["a"])
    with pytest.raises(cx.InputError, match="did not converge"):
        cx.linear(study(data, subject="id"))


@pytest.mark.parametrize(
    ("roles", "options", "message"),
    [
        ({}, {"quantile": 1.5}, "between 0 and 1"),
        ({}, {"quantile": "0.5"}, "between 0 and 1"),
        ({}, {"quantile": [0.5, 0.5]}, "different numbers"),
        ({}, {"quantile": 0.001}, "fewer than 5 of the 400 rows"),
        ({"outcome": "floored"}, {"quantile": 0.2}, "falls on tied values"),
        ({"outcome": "case"}, {"quantile": 0.5}, "'case' is binomial"),
        ({"outcome": "total"}, {}, "'total' is an exact combination"),
        ({"subject": "pair", "visit": "half"}, {"ar1": True}, "three or more times"),
        ({}, {"interactions": "no"}, "interactions='no'"),
        ({}, {"interactions": True, "one_at_a_time": True}, "Leave one of the two out"),
        ({}, {"ar1": True}, "needs repeated measures"),
        ({"subject": "id"}, {"random_slope": True}, "no `visit`"),
        ({"subject": "id", "outcome": "case"}, {"ar1": True}, "a Gaussian outcome"),
        ({"subject": "id", "visit": "visit"}, {"ar1": True, "quantile": 0.5}, "model of the mean"),
        ({"subject": "id", "covariates": [cx.Category("id")]}, {}, "100 subjects, and 100 terms"),
    ],
)
def test_bad_requests_are_refused(roles, options, message):
    data = repeated().assign(floored=lambda d: d["y"].clip(2), total=lambda d: d["a"] + d["age"])
    data["pair"], data["half"] = np.divmod(data.index, 2)
    with pytest.raises(cx.InputError, match=message):
        cx.linear(study(data, **roles), **options)


def test_more_terms_than_rows_are_refused():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 12))).add_prefix("x")
    with pytest.raises(cx.InputError, match=r"66 terms \('x1', .* only 50 rows"):
        cx.linear(cx.Study(data, "x0", "x*"), interactions=True)


def test_an_exposure_that_orders_every_death_is_named():
    data = people().assign(time=lambda d: np.exp(-d["a"]), entry=0.0)
    with pytest.raises(cx.InputError, match=r"(Separation|did not converge).*'a'"):
        cx.linear(study(data, "cox"))
