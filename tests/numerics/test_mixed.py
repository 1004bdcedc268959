import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

from coexpose.numerics import splines
from coexpose.numerics.families import Gaussian
from coexpose.numerics.mixed import Visits, Whitening, fit_mixed
from coexpose.numerics.penalised import Penalty, fit
from coexpose.numerics.sandwich import corrected_influence, sandwich


def repeated(subjects=60, seed=0):
    rng = np.random.default_rng(seed)
    subject, visit = np.divmod(rng.permutation(subjects * 6)[: subjects * 4], 6)
    x = np.c_[np.ones(len(visit)), visit, rng.normal(size=len(visit))]
    effects = rng.normal(size=(subjects, 2))[subject]
    return subject, visit, x, rng.normal(x[:, 2] + effects[:, 0] + 0.5 * effects[:, 1] * visit)


@pytest.mark.parametrize(("power", "parameter"), [(1, -0.6), (1, 0.6), (1.3, 0.4)])
def test_whitening_inverts_the_dense_covariance(power, parameter):
    subject, visit, _, _ = repeated(10)
    visit = 30 * visit**power
    visits = Visits(subject, visit, slope=True, ar1=True)
    whitening = Whitening(visits, np.array([1.2, -0.3, 0.5, parameter]))
    z = np.c_[np.ones(40), visit]
    errors = whitening.correlation ** (np.abs(visit[:, None] - visit) / visits.gap)
    dense = (z @ whitening.effects_in_visit_units @ z.T + errors) * (subject[:, None] == subject)
    assert_allclose(whitening(whitening(dense).T), np.eye(40), atol=1e-7)
    assert_allclose(whitening.log_determinant(), np.linalg.slogdet(dense)[1])


@pytest.mark.parametrize("method", ["reml", "ml"])
def test_a_random_slope_agrees_with_statsmodels(method):
    subject, visit, x, y = repeated()
    ours = fit_mixed(x, y, Visits(subject, visit, slope=True), method=method)
    theirs = sm.MixedLM(y, x, subject, x[:, :2]).fit(reml=method == "reml", gtol=1e-8)
    assert_allclose(-ours.criterion, theirs.llf, atol=1e-6)
    assert_allclose(ours.solution.coefficients, theirs.fe_params, atol=1e-5)
    assert_allclose(ours.scale * ours.whitening.effects_in_visit_units, theirs.cov_re, atol=1e-4)


def test_subject_weights_give_the_fit_of_repeated_subjects_with_a_smooth():
    subject, visit, x, y = repeated()
    basis = splines.p_spline(x[:, 2], 8).centred(x[:, 2])
    y, x = y + np.sin(2 * x[:, 2]), np.c_[x[:, :2], basis(x[:, 2])]
    penalties, twice = [Penalty(2, basis.penalty)], subject < 20
    counted = fit_mixed(x, y, Visits(subject, visit, ar1=True), penalties, weights=1.0 + twice)
    rows = np.r_[np.arange(len(y)), np.flatnonzero(twice)]
    visits = Visits(np.r_[subject, 100 + subject[twice]], visit[rows], ar1=True)
    copied = fit_mixed(x[rows], y[rows], visits, penalties)
    assert_allclose(counted.criterion, copied.criterion)
    assert_allclose(counted.solution.coefficients, copied.solution.coefficients, atol=1e-4)


def test_the_sandwich_is_statsmodels_for_clusters_and_counts():
    subject, _, x, y = repeated()
    m = len(set(subject))
    theirs = sm.OLS(y, x).fit(cov_type="cluster", cov_kwds={"groups": subject, "use_correction": 0})
    ours = sandwich(fit(x, Gaussian(y)).influence(), clusters=subject)
    assert_allclose(ours, theirs.cov_params() * m / (m - 1))
    counts = np.arange(len(y)) % 3
    theirs = sm.OLS(np.repeat(y, counts), np.repeat(x, counts, axis=0)).fit(cov_type="HC0")
    ours = sandwich(fit(x, Gaussian(y, frequency=counts)).influence(), counts)
    assert_allclose(ours, theirs.cov_params() * counts.sum() / (counts.sum() - 1))


def test_the_correction_for_few_clusters_is_kauermann_and_carrolls():
    subject, _, x, y = repeated(20)
    solution = fit(x, Gaussian(y))
    ours = corrected_influence(solution, subject)
    for rows in subject == np.unique(subject)[:, None]:
        values, vectors = np.linalg.eigh(x[rows] @ solution.inverse @ x[rows].T)
        residuals = vectors / np.sqrt(1 - values) @ vectors.T @ solution.at.score[rows]
        assert_allclose(ours[rows].sum(axis=0), residuals @ x[rows] @ solution.inverse, atol=2e-4)
