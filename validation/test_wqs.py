"""Weighted quantile sum regression against gWQS, and on a data set with a known truth."""

import numpy as np
import pandas as pd
import pytest

import coexpose as cx


@pytest.fixture(scope="module")
def metals(real, reference):
    exposures = reference("gwqs")["exposures"]
    return cx.Study(real / "metals.csv", outcome="y", exposures=exposures, covariates=["mage35"])


def test_one_fit_to_all_rows(metals, reference):
    """To the accuracy of gWQS's optimiser."""
    expected, fit = (
        reference("gwqs")["b1"],
        cx.wqs(metals, holdouts=0, bootstrap=0, variance="constant"),
    )
    assert fit.importance()["weight"].to_dict() == pytest.approx(expected["weights"], abs=1e-4)
    for column, block in [("estimate", "coef"), ("se", "se")]:
        theirs = [expected[block]["wqs"], expected[block]["mage35"]]
        assert list(fit.coefficients()[column]) == pytest.approx(theirs, abs=1e-4)


def test_bootstrap_weights(metals, reference):
    expected = reference("gwqs")["b100"]
    fit = cx.wqs(metals, holdouts=0, bootstrap=2000, seed=1)
    weights = fit.weights()
    error = weights["se"] * np.sqrt(1 / 100 + 1 / 2000)
    assert ((weights["estimate"] - pd.Series(expected["weights"])).abs() <= 3 * error + 1e-6).all()
    effects = [
        cx.wqs(metals, holdouts=0, bootstrap=100, seed=seed).coefficients().loc["mixture"]
        for seed in range(30)
    ]
    for column, block in [("estimate", "coef"), ("se", "se")]:
        ours = np.array([effect[column] for effect in effects])
        assert expected[block]["wqs"] == pytest.approx(ours.mean(), abs=3 * ours.std())


def test_the_seed_does_not_decide_the_answer(metals):
    effects = pd.DataFrame(cx.wqs(metals, seed=s).coefficients().loc["mixture"] for s in range(5))
    assert effects["estimate"].std() < 0.2 * effects["se"].mean()


@pytest.mark.parametrize(
    ("direction", "acting"), [("positive", {"X1", "X7"}), ("negative", {"X5"})]
)
def test_niehs_workshop_data(real, direction, acting):
    study = cx.Study(
        real / "niehs2015_dataset1.xls", outcome="Y", exposures=["X?"], covariates=["Z"]
    )
    selected = cx.wqs(study, direction=direction, seed=1).importance().query("selected").index
    assert acting <= set(selected)
    assert "X6" not in selected
