"""The copula on NHANES's urinary metals, and the paper's comparison with multi-target learners."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from sklearn.base import clone
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import cross_val_predict
from sklearn.multioutput import MultiOutputRegressor, RegressorChain

import coexpose as cx
from benchmarks.copula import urinary_metals

LEARNERS = {
    "ridge": RidgeCV(),
    "boosting": GradientBoostingRegressor(n_estimators=60, random_state=1),
}
TRAINING, TESTING, DATA_SETS = 400, 500, 3


def test_thirteen_urinary_metals_converge_and_agree_with_a_tobit_fit(real):
    data, arguments = urinary_metals(real / "nhanes_2011")
    fit = cx.copula(data, **arguments, seed=1)
    assert (len(fit.data.names), fit.n, fit.converged) == (13, 2502, True)
    assert fit.correlation()["estimate"].idxmax() == ("URXUBA", "URXUSR")  # alkaline earths

    # Antimony has the most non-detects, 39%.
    rows, x = data.loc[fit.data.rows], fit.data.x
    below, y = rows["URDUSBLC"].to_numpy() == 1, np.log(rows["URXUSB"].to_numpy())

    def loss(at):
        law = stats.norm(x @ at[:-1], np.exp(at[-1]))
        return -np.where(below, law.logcdf(y + np.log(2) / 2), law.logpdf(y)).mean()

    tobit = optimize.minimize(loss, np.r_[np.linalg.lstsq(x, y)[0], 0]).x
    table = fit.coefficients().loc["URXUSB"]
    assert (abs(table["estimate"] - tobit[:-1]) < table["se"]).all()


def stacked_single_target(learner, x, y, new):
    """Spyromitros-Xioufis et al. (2016): a second stage sees the first's held-out predictions."""
    first = MultiOutputRegressor(learner)
    second = clone(first).fit(np.c_[x, cross_val_predict(first, x, y, cv=3)], y)
    return second.predict(np.c_[new, first.fit(x, y).predict(new)])


def regressor_chains(learner, x, y, new):
    orders = [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]]
    return np.mean(
        [RegressorChain(learner, order=o).fit(x, y).predict(new) for o in orders], axis=0
    )


def random_combinations(learner, x, y, new):
    """Tsoumakas et al. (2014): learn random sums of pairs of targets, and solve for the targets."""
    weights = np.random.default_rng(1).random((3, 12)) * (np.arange(12) % 3 != np.c_[:3])
    weights /= np.ptp(y, axis=0)[:, None]
    sums = MultiOutputRegressor(learner).fit(x, y @ weights).predict(new)
    return np.linalg.lstsq(weights.T, sums.T)[0].T


def errors(seed, bend):
    """Each method's RMSE on new rows over that of the training mean, averaged over the outputs."""
    rng, n = np.random.default_rng(seed), TRAINING + TESTING
    x = np.c_[rng.normal(size=(n, 4)), rng.random((n, 2)) < 0.5]
    y = x @ rng.normal(0, 0.5, (6, 3)) + bend * x[:, :3] ** 2
    y += rng.multivariate_normal(np.zeros(3), [[1, 0.7, 0.3], [0.7, 1, 0.5], [0.3, 0.5, 1]], n)
    table = pd.DataFrame(x).add_prefix("x").join(pd.DataFrame(y).add_prefix("y"))
    old, new, names = table[:TRAINING], table[TRAINING:], ["y0", "y1", "y2"]
    fit = cx.copula(old, names, "x*", seed=seed)
    given = [fit.predict(new, given=[other for other in names if other != k]) for k in names]
    found = {
        "copula": fit.predict(new)["estimate"].to_numpy().reshape(3, -1).T,
        "copula, given the other outputs": np.column_stack([one["estimate"] for one in given]),
    }
    for name, learner in LEARNERS.items():
        for method in (stacked_single_target, regressor_chains, random_combinations):
            guess = method(learner, x[:TRAINING], y[:TRAINING], x[TRAINING:])
            found[f"{method.__name__}, {name}"] = guess
    found["mean"] = y[:TRAINING].mean(axis=0)
    rmse = pd.DataFrame({k: np.sqrt(((v - y[TRAINING:]) ** 2).mean(0)) for k, v in found.items()})
    return rmse.div(rmse["mean"], axis=0).mean().drop("mean")


@pytest.mark.parametrize("bend", [0, 0.6])
def test_against_multi_target_learners(bend):
    """The copula wins where its linear predictor is right, and trees win where it is not."""
    table = pd.DataFrame([errors(seed, bend) for seed in range(DATA_SETS)]).mean()
    print(table.round(3).to_string())
    np.testing.assert_allclose(table.filter(like="ridge"), table["copula"], atol=0.005)
    assert ((table.filter(like="boosting") > table["copula"]) == (bend == 0)).all()
    assert table["copula, given the other outputs"] < table["copula"] - 0.02
