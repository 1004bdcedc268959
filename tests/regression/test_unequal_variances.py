"""`variance=` and `fit.checks()` in the regressions, and through whatever wraps them."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import coexpose as cx
from coexpose.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::coexpose.CoexposeWarning")

NAMES = ["a", "b", "c"]
RUN = {"seed": 1, "jobs": 1, "progress": False}
QUICK = {"linear": {}, "qgcomp": {}, "wqs": {"holdouts": 5}, "plsi": {"bootstrap": 0}}


def people(seed=0, n=300, rise=0.5):
    """Nothing has an effect. The SD of `y` rises with `a`, and that of `even` is constant."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(n, 3)), columns=NAMES)
    return data.assign(
        y=rng.normal(size=n) * np.exp(rise * data["a"]),
        even=rng.choice([-1.0, 1.0], n) * rng.uniform(0.9, 1.1, n),
        age=rng.uniform(20, 80, n),
        sex=rng.choice(["f", "m"], n),
        id=np.arange(n) // 3,
        count=rng.integers(1, 4, n),
    )


def study(data=None, outcome="y", **roles):
    return cx.Study(people() if data is None else data, outcome, NAMES, ["age"], **roles)


def least_squares(y, columns, kind):
    return sm.OLS(y, sm.add_constant(columns)).fit(cov_type=kind, use_t=True)


@pytest.mark.parametrize(("variance", "kind"), [(None, "HC3"), ("constant", "nonrobust")])
@pytest.mark.parametrize("counted", [False, True])
def test_linear_has_statsmodels_errors(variance, kind, counted):
    rows = people().loc[people().index.repeat(people()["count"] if counted else 1)]
    z = (rows[NAMES] - rows[NAMES].mean()) / rows[NAMES].std()
    expected = least_squares(rows["y"], z.assign(age=rows["age"]), kind)
    fit = cx.linear(study(frequency="count" if counted else None), variance=variance)
    np.testing.assert_allclose(fit.coefficients()["se"], expected.bse[1:])
    np.testing.assert_allclose(fit.coefficients()["p_value"], expected.pvalues[1:])
    assert ("HC3" in fit.methods_paragraph()) == (variance is None)


def test_qgcomp_has_statsmodels_errors():
    data = people()
    scores = data[NAMES].apply(pd.qcut, q=4, labels=False).assign(age=data["age"])
    expected = least_squares(data["y"], scores, "HC3").t_test([0, 1, 1, 1, 0])
    mixture = cx.qgcomp(study()).coefficients().loc["mixture"]
    assert mixture["se"] == pytest.approx(expected.sd.item())
    assert mixture["p_value"] == pytest.approx(expected.pvalue)


def test_a_category_of_one_row_leaves_the_errors_finite():
    data = people().assign(site=["alone", *["rest"] * 299])
    table = cx.linear(cx.Study(data, "y", NAMES, ["site"])).coefficients()
    without = cx.linear(cx.Study(data[1:], "y", NAMES)).coefficients()
    np.testing.assert_allclose(table["p_value"][NAMES], without["p_value"])
    assert 1 < table["se"].iloc[-1] < 2  # one row's SD


def test_a_mixed_model_gets_errors_clustered_by_subject():
    data = people()
    data["y"] += np.random.default_rng(1).normal(size=100)[data["id"]]
    repeated = study(data, subject="id")
    fit = cx.linear(repeated)
    assert "clustered by id" in fit.checks()["action"].item()
    columns = sm.add_constant(np.column_stack([repeated.cohort.z, data["age"]]))
    model = sm.GEE(data["y"], columns, data["id"], cov_struct=sm.cov_struct.Exchangeable())
    expected = model.fit(cov_type="bias_reduced").bse[1:]
    # GEE estimates the correlation by moments, and has no factor of m / (m - 1).
    np.testing.assert_allclose(fit.coefficients()["se"], expected, rtol=0.02)
    assert not fit.single().equals(cx.linear(repeated, variance="constant").single())


def test_the_hold_outs_of_wqs_get_robust_errors():
    data = people(n=2000)
    data["y"] = data["even"] * np.where(data["a"].abs() > 0.6745, 3, 1)  # in the outer quartiles
    one = cx.Study(data, "y", ["a"])
    robust, plain = (
        cx.wqs(one, holdouts=10, variance=variance, **RUN).coefficients()["se"].item()
        for variance in (None, "constant")
    )
    # The mean of x^2 sigma^2, over the product of their means.
    assert (robust / plain) ** 2 == pytest.approx((2.25 * 9 + 0.25) / 2 / (1.25 * 5), rel=0.05)


@pytest.mark.slow
def test_plsi_does_not_take_a_spread_for_a_curve():
    def rejections(variance):
        studies = [study(people(seed, rise=0.9), trust="y") for seed in range(60)]
        fits = [cx.plsi(one, bootstrap=0, variance=variance) for one in studies]
        return sum(fit.linearity()["p_value"] < 0.05 for fit in fits)

    assert (rejections("constant") > 7).all()
    assert (rejections(None) <= 7).all()  # 3 are expected, and 8 has a chance of 1%


@pytest.mark.parametrize("method", QUICK)
def test_each_method_says_what_it_found_and_did(method, tmp_path):
    def fitted(outcome, **options):
        return getattr(cx, method)(study(outcome=outcome), **QUICK[method], **RUN, **options)

    fit = fitted("y")
    checks = fit.checks()
    assert checks.index.name == "assumption"
    assert list(checks) == ["test", "p_value", "action"]
    assert checks["p_value"].item() < 1e-6
    assert checks["action"].item() == "robust standard errors (HC3); the variance changes with a"
    assert "HC3" in fit.methods_paragraph()
    fit.save(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(cx.load(tmp_path / "fit.nc").checks(), checks)

    assert "variance='constant'" in fitted("y", variance="constant").checks()["action"].item()
    assert fitted("even").checks()["action"].item() == "none needed"
    pd.testing.assert_frame_equal(
        fitted("even").single(), fitted("even", variance="constant").single()
    )
    with pytest.raises(cx.InputError, match="variance='unequal'"):
        fitted("y", variance="unequal")


def test_other_outcomes_have_nothing_to_check():
    checks = cx.linear(study(people().assign(y=people()["y"] > 0))).checks()
    assert checks.empty
    assert list(checks) == ["test", "p_value", "action"]


def test_checks_pass_through_imputation_subgroups_outcomes_and_compare():
    imputed = cx.linear(study(limits={"b": -1.0}), imputations=3, **RUN).checks()
    assert "median of 3 imputed copies" in imputed["test"].item()
    assert "HC3" in imputed["action"].item()

    data = people().assign(case=people()["even"] > 0)
    several = study(data, ["y", "even", "case"], modifier="sex")
    checks = cx.compare(several, ["linear", "qgcomp"], folds=0, **RUN).checks()
    assert checks.index.names == ["outcome", "method", "level", "assumption"]
    robust = checks["action"].str.contains("HC3").groupby("outcome").sum()
    assert robust.to_dict() == {"y": 4, "even": 0}

    plain = cx.compare(study(), ["linear", "qgcomp"], variance="constant", folds=0, **RUN)
    assert plain.checks()["action"].str.contains("variance='constant'").all()


def test_the_command_takes_the_option_and_writes_the_checks(tmp_path):
    people().to_csv(data := tmp_path / "people.csv", index=False)
    first, again = tmp_path / "first", tmp_path / "again"
    command = ["fit", str(data), "--outcome", "y", "--exposures", "a", "--method", "linear"]
    assert main([*command, "--variance", "constant", "--figures", "svg", "--out", str(first)]) == 0
    assert "Checks of assumptions" in (first / "report.html").read_text(encoding="utf-8")
    assert main(["fit", "--config", str(first / "analysis.toml"), "--out", str(again)]) == 0
    for folder in (first, again):
        checks = pd.read_csv(folder / "tables" / "linear_checks.csv")
        assert "variance='constant'" in checks["action"].item()
