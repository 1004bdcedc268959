"""The kernel's roughness, against plain normal theory and on responses of known shape."""

import zipfile

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import coexpose as cx
from coexpose.methods.bkmr.roughness import LEVELS, PRIOR, roughened
from coexpose.methods.bkmr.surfaces import KernelSurface
from tests.methods.bkmr.test_bkmr_likelihood import plain_kernel, plain_likelihood, working_model
from tests.storage.kinds import SAVED


@pytest.mark.parametrize(("r", "variance", "roughness"), [(0.015, 30, 0.05), (0.4, 3, 0.6)])
def test_rough_draws_are_the_normal_posterior(r, variance, roughness):
    working, states = working_model(1, 60, False), 1_500
    z, y, theta = working.z, working.border[-1], np.array([r, 0, 2 * r, variance, 0])
    thetas, targets = np.tile(theta, (states, 1)), np.tile(y, (states, 1))
    rows = (z, working.weights, working.subject)
    surface = KernelSurface(
        *rows, thetas, np.ones(states), targets, 1, 1, np.full(states, roughness)
    )
    prior = variance * plain_kernel(theta[:3], roughness, z)
    gain = prior @ np.linalg.inv(prior + np.diag(1 / working.weights))
    scores = (surface.at(z.T) - gain @ y) / np.sqrt(np.diag(prior - gain @ prior))
    np.testing.assert_allclose(scores.mean(axis=0), 0, atol=1e-6)
    np.testing.assert_allclose(scores.std(axis=0), 1, atol=0.08)
    assert np.mean(abs(scores) < 1.96) == pytest.approx(0.95, abs=0.005)


def test_roughness_sigma_and_beta_come_from_their_posterior():
    working, states = working_model(2, 60, True), 10_000
    theta = np.array([0.3, 0.1, 0, 2, 0.5])
    thetas, unset = np.tile(theta, (states, 1)), np.full((states, 3), np.nan)
    levels, sigmas, beta = roughened(working, thetas, unset[:, 0], unset, 1, 1)
    expected = special.softmax(
        np.log(PRIOR) + [plain_likelihood(working, theta, w) for w in LEVELS]
    )
    assert stats.chisquare((levels[:, None] == LEVELS).sum(axis=0), states * expected).pvalue > 0.01
    assert np.isnan(sigmas[levels == 0]).all()  # smooth states keep the chain's draws

    level = LEVELS[1 + expected[1:].argmax()]
    covariance = theta[3] * plain_kernel(theta[:3], level, working.z) + np.diag(1 / working.weights)
    covariance += theta[4] * (working.subject[:, None] == working.subject)
    normal = working.border @ np.linalg.solve(covariance, working.border.T) + np.diag([0, 0, 1, 0])
    mean = np.linalg.solve(normal[:3, :3], normal[:3, 3])
    sigma2 = (working.rate + (normal[3, 3] - mean @ normal[:3, 3]) / 2) / (working.shape - 1)
    sd = np.sqrt(sigma2 * np.diag(np.linalg.inv(normal[:3, :3])))
    error = 4 / np.sqrt((levels == level).sum())
    assert np.mean(sigmas[levels == level] ** 2) == pytest.approx(sigma2, rel=0.2 * error)
    np.testing.assert_allclose((beta[levels == level].mean(axis=0) - mean) / sd, 0, atol=error)
    np.testing.assert_allclose(beta[levels == level].std(axis=0) / sd, 1, atol=error)


def study_of(h, **options):
    rng = np.random.default_rng(4)
    table = pd.DataFrame(rng.normal(size=(300, 3)), columns=["a", "b", "w"])
    truth = h(table["a"], table["b"])
    table = table.assign(y=rng.normal(truth + table["w"]), weight=rng.uniform(1, 3, 300))
    return cx.Study(table, "y", ["a", "b"], ["w"], **options), truth


def test_a_step_is_found_rough_and_covered_and_a_plane_smooth():
    study, truth = study_of(lambda a, b: 5 * (a > 0) + 10 / 3 * (b > 0))
    fits = [cx.bkmr(study, prior=cx.BkmrPrior(rough=rough), seed=1) for rough in (True, False)]
    rough, smooth = (
        truth.between(h["lower"], h["upper"]).mean() for h in (fit.predict() for fit in fits)
    )
    assert smooth < 0.85 and rough > 0.9
    assert np.mean(fits[0].roughness > 0) > 0.99 and fits[1].roughness is None
    assert ["roughness" in fit.methods_paragraph() for fit in fits] == [True, False]
    pd.testing.assert_frame_equal(fits[0].importance(), fits[1].importance())
    assert cx.bkmr(study_of(lambda a, b: a - b)[0], seed=1).roughness.mean() < 0.08


def test_an_imputed_fit_does_not_report_one_copys_roughness():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(80, 2)), columns=["a", "b"])
    table["y"] = rng.normal(4 * (table["a"] > 0))
    study = cx.Study(table, "y", ["a", "b"], limits={"a": -1.0})
    fit = cx.bkmr(study, imputations=3, seed=1, ess=50)
    assert len({copy.roughness.mean() for copy in fit.copies}) > 1
    sentences = {
        sentence
        for one in (fit, *fit.copies)
        for sentence in one.methods_paragraph().split(". ")
        if "roughness" in sentence
    }
    assert len(sentences) == 1


def test_survey_weights_keep_the_gaussian_kernel():
    study, _ = study_of(lambda a, b: a - b, survey=cx.Survey(weights="weight"))
    assert cx.bkmr(study, seed=1, ess=50).roughness is None


def test_a_fit_in_format_1_had_no_roughness(tmp_path):
    with zipfile.ZipFile(SAVED / "bkmr.zip") as archive:
        fit = cx.load(archive.extract("fit.nc", tmp_path))
    assert fit.roughness is None and not fit.prior.rough
