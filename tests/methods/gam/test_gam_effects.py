"""Effects, checks and pooling, against plain calculations."""

import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import optimize

import coexpose as cx
from coexpose.methods.gam.api import model_of
from coexpose.methods.gam.design import lay_out
from coexpose.methods.gam.estimation import maximise
from coexpose.methods.gam.pooling import pool
from coexpose.numerics.estimates import Normal
from coexpose.numerics.smoothing import select
from coexpose.reporting.sections import fit_section

SHAPES = [
    cx.Lags(0, 15),
    cx.Lags(0, 15, "average"),
    cx.Lags(0, 15, "strata", breaks=[1, 4]),
    cx.Lags(0, 15, "polynomial", degree=3),
    cx.Lags(1, 15, "spline", df=4),
]


@pytest.fixture(scope="module")
def heat(series_of):
    """Risk is least at 20 degrees, and acts over three days."""
    data = cx.demo_series(2000)
    harm = 0.0006 * (data["temperature"] - 20) ** 2
    rate = 200 * np.exp(harm.rolling(3, min_periods=1).sum())
    data["deaths"] = np.random.default_rng(1).poisson(rate)
    series = series_of(data, exposures="temperature")
    return data, series, cx.gam(series, (0, 2), 2, curves=cx.Curve(3, degree=2))


@pytest.mark.parametrize("lags", SHAPES, ids=lambda lags: lags.shape)
def test_a_range_of_lags_is_their_sum(lags, city, series_of):
    fit = cx.gam(series_of(city), lags, 6)
    each = fit.lags(10).loc["pm25"]
    assert_allclose(fit.cumulative(10, (2, 5))["estimate"], each["estimate"].loc[2:5].sum())
    assert_allclose(fit.cumulative(10)["estimate"], each["estimate"].sum())
    assert_allclose(fit.cumulative(10, 3).iloc[0], each.loc[3])
    assert_allclose(each["percent"], 100 * np.expm1(each["estimate"]))
    with pytest.raises(cx.InputError, match="not 2-16"):
        fit.cumulative(lags=(2, 16))


def test_full_shapes_are_unconstrained(city, series_of):
    free = cx.gam(series_of(city), (0, 3), 6).lags()
    for shape, size in [("polynomial", {"degree": 3}), ("spline", {"df": 4})]:
        assert_allclose(cx.gam(series_of(city), cx.Lags(0, 3, shape, **size), 6).lags(), free, 1e-6)


def test_moving_averages_are_columns_made_by_hand(city, series_of):
    by_hand = city.assign(
        pm25=city["pm25"].rolling(2).mean(), before=city["temperature"].shift().rolling(3).mean()
    )
    lagged = cx.Lagged(cx.Smooth("temperature"), (1, 3))
    ours = cx.gam(series_of(city, cx.Smooth("temperature"), lagged), cx.Lags(0, 1, "average"))
    plain = cx.gam(series_of(by_hand, cx.Smooth("temperature"), cx.Smooth("before")), 0)
    assert_allclose(ours.cumulative(), plain.cumulative(), rtol=1e-5)


def test_pollutants_with_their_own_lags_and_an_offset(city, series_of):
    data = city.assign(size=np.linspace(12, 13, len(city)))
    series = series_of(data, "humidity", exposures=["pm25", "wind"], offset="size")
    fit = cx.gam(series, {"pm25": 1, "wind": 0}, 0, weekday=False, standard_errors="model")
    x = sm.add_constant(np.c_[data["pm25"].shift(), data[["wind", "humidity"]]][1:])
    plain = sm.GLM(data["deaths"][1:], x, sm.families.Poisson(), offset=data["size"][1:])
    assert_allclose(fit.coefficients()["estimate"], plain.fit().params[1:], rtol=1e-6)
    assert_allclose(fit.coefficients()["se"], plain.fit(scale="X2").bse[1:], rtol=1e-6)


def test_units_do_not_matter(city, series_of):
    fit = cx.gam(series_of(city), (0, 2))
    scaled = cx.gam(series_of(city.assign(pm25=1e6 * city["pm25"] + 1e9)), (0, 2))
    assert_allclose(scaled.lags("iqr")["percent"], fit.lags("iqr")["percent"], rtol=1e-5)
    assert_allclose(fit.cumulative("iqr")["per"], np.ptp(city["pm25"].quantile([0.25, 0.75])))


def test_a_surface_recovers_its_truth(heat):
    *_, fit = heat
    surface = fit.surface(at=[2, 30], reference=20)
    truth = 0.0006 * (surface.index.get_level_values("value") - 20) ** 2
    assert (abs(surface["estimate"] - truth) < 3.5 * surface["se"]).all()
    assert_allclose(
        fit.curves(at=[2, 30], reference=20)["estimate"], surface["estimate"].groupby("value").sum()
    )
    assert fit.minimum()["lower"].item() < 20.3 and fit.minimum()["upper"].item() > 19.7


def test_attributable_counts_by_hand(heat):
    data, _, fit = heat
    x, y = data["temperature"].to_numpy(), data["deaths"].to_numpy()
    risks = fit.surface(at=x, reference=20)["estimate"].to_numpy().reshape(-1, 3)
    backward = risks[2:, 0] + risks[1:-1, 1] + risks[:-2, 2]
    table = fit.attributable(reference=20).loc["temperature"]
    assert_allclose(table["fraction"]["all"], np.average(-np.expm1(-backward), weights=y[2:]))
    assert_allclose(table["estimate"], table["fraction"] * y.sum())
    cases, cold = (y[:-2] + y[1:-1] + y[2:]) / 3, (risks.sum(axis=1) * (x < 20))[:-2]
    forward = fit.attributable(reference=20, direction="forward")["fraction"]
    assert_allclose(forward["temperature", "below"], np.average(-np.expm1(-cold), weights=cases))


@pytest.mark.slow
def test_draws_give_the_tables_of_the_likelihood(heat):
    _, series, fit = heat
    bayes = cx.gam(series, (0, 2), 2, inference="bayes", curves=cx.Curve(3, degree=2), seed=1)
    for table in (lambda f: f.surface(at=[2, 30]), lambda f: f.attributable(reference=20)):
        ours, plain = table(bayes), table(fit)
        for column in ("estimate", "lower", "upper"):
            assert (abs(ours[column] - plain[column]) < 0.5 * plain["se"]).all()


@pytest.mark.slow
def test_a_smooth_of_noise_is_rejected_one_time_in_twenty(series_of):
    rng, data, p_values = np.random.default_rng(1), cx.demo_series(300), []
    for _ in range(300):
        data["deaths"], data["noise"] = rng.negative_binomial(60, 2 / 3, 300), rng.normal(size=300)
        fit = cx.gam(series_of(data, cx.Smooth("noise")), 0, 0, weekday=False)
        p_values.append(fit.parts[0].p_values["noise"])
    assert 0.025 < np.mean(np.array(p_values) < 0.05) < 0.085


def test_a_small_basis_is_warned_of(city, series_of):
    waves = np.random.default_rng(1).poisson(30 * np.exp(0.3 * np.sin(city["humidity"] / 3)))
    data = city.assign(deaths=waves)
    with pytest.warns(cx.CoexposeWarning, match="basis of 'humidity' may be too small"):
        cx.gam(series_of(data, cx.Smooth("humidity", 6)), 0)
    with pytest.warns(cx.CoexposeWarning, match="trend_k=10"):
        cx.gam(series_of(city), 0, trend_k=5)
    with warnings.catch_warnings(action="error"):
        fit = cx.gam(series_of(data, cx.Smooth("humidity", 40)), 0)
    assert fit.smoothness()["p_value"]["humidity"] < 1e-10


def test_overdispersion_under_poisson_is_warned_of(city, series_of):
    with pytest.warns(cx.CoexposeWarning, match="too narrow"):
        cx.gam(series_of(city), 1, family="poisson")


def test_errors_widen_only_where_the_dispersion_rises(series_of):
    data = cx.demo_series(3000)
    assert not cx.gam(series_of(data), 1, 8).notes
    noisy = np.random.default_rng(1).negative_binomial(
        6, 6 / (6 + data["deaths"].rolling(60, 1).mean())
    )
    series = series_of(data.assign(deaths=noisy))
    auto, plain = (cx.gam(series, 1, 8, standard_errors=way) for way in ("auto", "model"))
    assert "rises with the mean" in auto.notes[0]
    assert 1.02 < auto.lags()["se"].item() / plain.lags()["se"].item() < 1.2


def test_partial_autocorrelation(city, series_of):
    fit = cx.gam(series_of(city), 0, 1)
    expected = sm.tsa.pacf(fit.series()["residual"], 10, method="ywm")[1:]
    assert_allclose(fit.autocorrelation(10)["partial"], expected, atol=1e-10)


def test_sensitivity_refits(city, series_of):
    table = cx.gam(series_of(city[:100]), 1).sensitivity(10, [4, 8])
    assert_allclose(
        table.loc["pm25", 8], cx.gam(series_of(city[:100]), 1, 8).cumulative(10).iloc[0]
    )


def pooled(y, se):
    return pool([Normal(a, np.diag(b)) for a, b in zip(y, se, strict=True)])


def test_pooling_maximises_the_restricted_likelihood():
    y, se = np.array([0.1, 0.5, -0.2, 0.9, 0.3]), np.array([0.1, 0.2, 0.15, 0.3, 0.1])

    def deviance(tau):
        contrasts = np.diff(np.eye(5), axis=0)
        covariance = contrasts @ np.diag(se**2 + tau**2) @ contrasts.T
        gaps = contrasts @ y
        return np.linalg.slogdet(covariance)[1] + gaps @ np.linalg.solve(covariance, gaps)

    tau = optimize.minimize_scalar(deviance, bounds=(0, 2), options={"xatol": 1e-9}).x
    result = pooled(y[:, None], se[:, None])
    assert_allclose(result.tau, tau, rtol=1e-5)
    assert_allclose(result.estimate.mean, np.average(y, weights=1 / (se**2 + tau**2)), rtol=1e-5)


@pytest.mark.parametrize("tau", [0, 1, 3])
def test_pooled_intervals_cover(tau):
    rng = np.random.default_rng(1)
    se = rng.uniform(0.5, 1.5, (6, 2000))
    interval = pooled(rng.normal(0, np.hypot(se, tau)), se).estimate.interval(0.95)
    assert 0.935 < np.mean((interval.lower < 0) & (interval.upper > 0)) <= (0.97 if tau > 1 else 1)


@pytest.fixture(scope="module")
def cities(series_of):
    data = pd.concat(cx.demo_series(400, seed).assign(place=f"${seed}$") for seed in (1, 2, 3))
    smooth = cx.Smooth("humidity")
    series = series_of(data, smooth, exposures=["pm25", "temperature"], site="place")
    return cx.gam(series, (0, 2), curves={"temperature": cx.Curve(3)})


def test_sites_are_pooled(cities):
    own, whole = cities.sites(10).loc["pm25"], cities.cumulative(10).loc["pm25"]
    weights = 1 / (own["se"] ** 2 + cities.heterogeneity(10)["tau"]["pm25"] ** 2)
    assert_allclose(whole["estimate"], np.average(own["estimate"], weights=weights))
    each = sum(cities.site(name).attributable()["estimate"] for name in own.index)
    assert_allclose(cities.attributable()["estimate"], each)
    assert cities.curves("pm25", at=50, reference=50)[["estimate", "se"]].abs().sum().sum() == 0


@pytest.mark.slow
def test_every_exhibit_survives_saving(cities, tmp_path):
    cities.save(tmp_path / "gam.nc")
    loaded = cx.load(tmp_path / "gam.nc")
    assert loaded.summary() == cities.summary()
    for exhibit, item in zip(loaded.exhibits(), fit_section(loaded).items, strict=True):
        assert "Not shown" not in item.caption
        assert bool(item.images) == exhibit.figure
        if exhibit.table:
            expected = getattr(cities, exhibit.name)(**exhibit.arguments)
            pd.testing.assert_frame_equal(item.table, expected)


@pytest.mark.parametrize("family", ["quasipoisson", "negbin"])
@pytest.mark.parametrize("share", [1, 0.02])
def test_the_first_guess_leads_where_a_cold_start_does(family, share, city, series_of):
    deaths = np.random.default_rng(1).binomial(city["deaths"], share)
    series = series_of(city.assign(deaths=deaths, size=0.5 + city.index / 900), offset="size")
    days, model = series.sites[0], model_of(series, 0, None, None, family=family)
    layout = lay_out(days, model)
    warm = maximise(days, model, layout, days.outcome.values)
    cold = select(layout.design, warm.family, layout.penalties)
    assert_allclose(warm.at.eta, cold.at.eta, atol=1e-5)


def test_a_negative_binomial_at_the_poisson_limit_converges():
    counts = """
        12 17 24 16 15 17 16 23  5 18 15 17 13 17 11 12 19 21 12 25 16 13 21 17 15 13 15 17 12 17
        22 13 15 23 27 34 16 23 13 17 24 18 24 25 32 21 18 23 28 20 20 25 22 25 27 19 17 22 25 23
        30 25 22 24 21 26 22 32 28 26 18 28 25 23 21 27 16 30 30 30 26 26 20 18 29 28 26 28 17 29
        26 23 18 28 29 27 22 16 20 24 23 26 24 20 32 18 25 14 25 18 20 17 14 27 21 19 15 27 11 27
    """
    table = cx.demo_series(120).assign(deaths=np.array(counts.split(), int))
    series = cx.Series(table, "date", "deaths", "pm25", cx.Smooth("humidity", 6))
    options = {"lags": 0, "trend_k": 8, "weekday": False}
    fits = [cx.gam(series, family=family, **options) for family in ("negbin", "poisson")]
    np.testing.assert_allclose(fits[0].cumulative(), fits[1].cumulative(), rtol=0.01)
