"""A method or an outcome in one file gets all that the built-in ones have."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import coexpose as cx
from coexpose.data.outcomes import FAMILIES, register_outcome
from coexpose.driver.specification import REGISTERED, register
from tests.driver.toy_method import Toy, toy
from tests.driver.toy_outcome import WaitingTime

RUN = {"seed": 1, "jobs": 1, "progress": False}
EVERYTHING = {"survey": cx.Survey("weight", "stratum"), "limits": {"a": -0.8}, "modifier": "sex"}


@pytest.fixture(autouse=True)
def registered():
    register(Toy)
    register_outcome(WaitingTime)
    yield
    del REGISTERED["toy"], FAMILIES["exponential"]


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(1), 400
    frame = pd.DataFrame(rng.normal(size=(n, 3)), columns=["a", "b", "age"])
    predictor = 0.4 * frame["a"] + 0.4 * frame["b"] + 0.2 * frame["age"]
    return frame.assign(
        y=rng.normal(predictor),
        wait=rng.exponential(np.exp(predictor)),
        sex=rng.choice(["f", "m"], n),
        weight=rng.uniform(1, 3, n),
        stratum=np.arange(n) % 5,
    )


def study(data, outcome, **roles):
    family = "exponential" if outcome == "wait" else None
    return cx.Study(data, outcome, ["a", "b"], ["age"], family=family, **roles)


def test_the_outcome_gives_its_own_likelihood_link_and_words(data):
    fit = cx.linear(study(data, "wait"))
    z = (data[["a", "b"]] - data[["a", "b"]].mean()) / data[["a", "b"]].std()
    gamma = sm.families.Gamma(sm.families.links.Log())
    peer = sm.GLM(data["wait"], sm.add_constant(z.join(data["age"])), gamma).fit(tol=1e-12)
    ratios = fit.coefficients(scale="ratio")["estimate"]
    np.testing.assert_allclose(ratios, np.exp(peer.params[1:]), rtol=1e-5)
    assert (fit.title, fit.effect_label) == ("Exponential regression", "Log time ratio for wait")
    assert "wait (a waiting time)" in fit.summary()


@pytest.mark.parametrize("method", ["plsi", "qgcomp", "wqs"])
def test_every_method_that_needs_only_a_likelihood_takes_the_outcome(data, method):
    options = {"plsi": {"bootstrap": 0}, "qgcomp": {"bootstrap": 20}, "wqs": {"holdouts": 5}}
    fit = getattr(cx, method)(study(data, "wait"), **options[method], **RUN)
    assert fit.overall()["lower"][0.75] > 0


def test_a_sampler_with_its_own_likelihoods_refuses_the_outcome(data):
    with pytest.raises(cx.InputError, match="npb cannot fit the exponential outcome"):
        cx.npb(study(data, "wait"))


@pytest.mark.parametrize("outcome", ["y", "wait"])
def test_the_method_is_imputed_weighted_and_split(data, outcome):
    fit = toy(study(data, outcome, **EVERYTHING), imputations=4, **RUN)
    assert list(fit.fits) == ["f", "m"]
    copies = fit["f"].copies
    each = np.array([copy.coefficients().loc["score", ["estimate", "se"]] for copy in copies])
    pooled = fit.coefficients().loc["f", "score"]
    assert pooled["estimate"] == pytest.approx(each[:, 0].mean())
    rubin = np.mean(each[:, 1] ** 2) + 1.25 * each[:, 0].var(ddof=1)
    assert pooled["se"] ** 2 == pytest.approx(rubin)
    assert fit.spread()["sd"]["f", "score"] == pytest.approx(
        np.mean([copy.spread()["sd"] for copy in copies])
    )
    assert fit.modification_test()["p_value"].between(0, 1).all()

    cohort = copies[0].cohort
    design = np.column_stack([cohort.z.mean(axis=1), cohort.x, np.ones(cohort.n)])
    family = sm.families.Gamma(sm.families.links.Log()) if outcome == "wait" else None
    peer = sm.GLM(cohort.y, design, family, var_weights=cohort.weights.values).fit(tol=1e-12)
    assert each[0, 0] == pytest.approx(peer.params[0], rel=1e-5)


@pytest.mark.slow
def test_both_are_compared_reported_and_saved(data, tmp_path):
    methods = {"toy": {"robust": True}, "linear": {}}
    fit = cx.compare(study(data, "wait", **EVERYTHING), methods, folds=2, imputations=2, **RUN)
    assert fit.scores()["explained"]["toy"] > 0.05
    fit.save(tmp_path / "fit.nc")
    opened = cx.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(opened.effects(scale="ratio"), fit.effects(scale="ratio"))
    pd.testing.assert_frame_equal(opened["toy"].spread(), fit["toy"].spread())
    cx.report(opened, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert all(text in page for text in ("mean score, by sex", "s SD", "a waiting time"))
    assert "Not shown" not in page
