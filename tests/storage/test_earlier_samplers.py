"""BKMR and NPB fits from formats 1 to 3, which had a shared slope and a rough kernel."""

import zipfile

import numpy as np
import pytest

import coexpose as cx
from coexpose.earlier_formats.bkmr import SeededSurface
from tests.methods.bkmr.test_bkmr_likelihood import plain_kernel, working_model
from tests.storage.kinds import SAVED, contents


@pytest.mark.slow
@pytest.mark.parametrize(("r", "variance", "roughness"), [(0.015, 30, 0.05), (0.4, 3, 0.6)])
def test_rough_draws_are_the_normal_posterior(r, variance, roughness):
    working, states = working_model(1, 60, False), 1_500
    z, y, theta = working.z, working.y, np.array([r, 0, 2 * r, variance, 0])
    thetas, targets = np.tile(theta, (states, 1)), np.tile(y, (states, 1))
    rows = (z, working.weights, working.subject)
    surface = SeededSurface(
        *rows, thetas, np.ones(states), targets, 1, 1, np.full(states, roughness)
    )
    prior = variance * plain_kernel(theta[:3], roughness, z)
    gain = prior @ np.linalg.inv(prior + np.diag(1 / working.weights))
    scores = (surface.at(z.T) - gain @ y) / np.sqrt(np.diag(prior - gain @ prior))
    np.testing.assert_allclose(scores.mean(axis=0), 0, atol=1e-6)
    np.testing.assert_allclose(scores.std(axis=0), 1, atol=0.08)
    assert np.mean(abs(scores) < 1.96) == pytest.approx(0.95, abs=0.005)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["bkmr", "bkmr-rough", "bkmr-basis", "npb"])
def test_an_uncalibrated_fit_advises_a_refit_and_describes_its_own_model(kind, tmp_path):
    with zipfile.ZipFile(SAVED / f"{kind}.zip") as archive:
        fit = cx.load(archive.extract("fit.nc", tmp_path))
    assert "Fit the study again" in fit.summary()
    words = fit.methods_paragraph()
    assert "calibrated" not in words
    assert ("SD of 2 times" in words) == (kind in ("bkmr", "bkmr-rough"))
    assert ("roughness" in words) == (kind == "bkmr-rough")
    fit.save(tmp_path / "again.nc")
    assert contents(cx.load(tmp_path / "again.nc")) == contents(fit)
