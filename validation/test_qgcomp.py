"""Quantile g-computation against R's qgcomp, on its own well-water data."""

import numpy as np
import pytest

import coexpose as cx

OUTCOMES = {
    "gaussian": "y",
    "binomial": "disease_state",
    "cox": cx.Survival("disease_time", "disease_state"),
}
RESAMPLES = 1000


@pytest.fixture(scope="module")
def metals(real, reference):
    exposures = reference("qgcomp")["exposures"]
    return lambda model, file="metals.csv": cx.Study(
        real / file, outcome=OUTCOMES[model], exposures=exposures, covariates=["mage35"]
    )


@pytest.mark.parametrize(
    ("name", "file", "model"),
    [
        *(("qgcomp", "metals.csv", m) for m in OUTCOMES),
        ("qgcomp_tied", "metals_tied.csv", "gaussian"),
    ],
)
def test_conditional_fits(metals, reference, name, file, model):
    figures, fit = reference(name), cx.qgcomp(metals(model, file), variance="constant")
    expected, table = figures[model], fit.coefficients()
    close = lambda value: pytest.approx(value, abs=1e-6)  # noqa: E731

    assert list(table.loc["mixture", ["estimate", "se"]]) == close(
        [expected["psi"], expected["se"]]
    )
    if "ci" in expected:
        assert list(table.loc["mixture", ["lower", "upper"]]) == close(expected["ci"])
        slopes = table["estimate"][figures["exposures"]]
        assert slopes[slopes > 0].sum() == close(expected["psi_positive"])
        assert slopes[slopes < 0].sum() == close(expected["psi_negative"])
    slopes = dict(expected["coef"])
    intercept = slopes.pop("(Intercept)", None)
    assert list(table["estimate"].iloc[1:]) == close(list(slopes.values()))
    assert intercept is None or fit.estimate.mean[-1] == close(intercept)
    negative = {exposure: -weight for exposure, weight in expected["weights_negative"].items()}
    assert fit.importance()["weight"].to_dict() == close(expected["weights_positive"] | negative)
    for exposure, groups in fit.groups().groupby("exposure"):
        assert list(groups["n"]) == figures["level_counts"][exposure]
        assert list(groups["up_to"].dropna()) == close(
            list(np.ravel(figures["inner_breaks"][exposure]))
        )


def test_merged_groups_are_named(metals):
    summary = cx.qgcomp(metals("gaussian", "metals_tied.csv")).summary()
    assert "arsenic has 3, cadmium has 3 and lead has 2" in summary


@pytest.mark.parametrize(
    ("block", "model", "products"),
    [
        ("gaussian_boot", "gaussian", []),
        ("binomial_boot_risk_ratio", "binomial", []),
        ("gaussian_boot_quadratic", "gaussian", [("lead", "lead"), ("arsenic", "cadmium")]),
    ],
)
def test_marginal_fits(metals, reference, block, model, products):
    expected = reference("qgcomp")[block]
    fit = cx.qgcomp(metals(model), bootstrap=RESAMPLES, products=products, seed=1)
    line = fit.joint_effects.interval(0.95)
    assert line.estimate[4:] == pytest.approx(expected["msm_coef"], abs=1e-6)
    assert fit.coefficients()["estimate"]["mixture"] == line.estimate[5]
    error = np.sqrt(1 / (2 * expected["B"]) + 1 / (2 * RESAMPLES))  # of the ratio of two SDs
    assert line.se[4:] == pytest.approx(expected["bootstrap_se"], rel=3 * error)
