"""The calendar, and what `Series` and `gam` refuse."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import coexpose as cx
from coexpose.data.daily import Daily
from coexpose.data.variable import Variable


@given(st.sets(st.integers(-40, 40), min_size=1), st.integers(-9, 9))
def test_a_lag_is_the_value_on_that_calendar_day(days, lag):
    day = np.array(sorted(days))
    daily = Daily("", day, Variable("y", day * 1.0), ())
    expected = [d - lag if d - lag in days else np.nan for d in day]
    assert_array_equal(daily.windows(day * 1.0, np.array([lag]))[:, 0], expected)


def test_the_order_of_rows_does_not_matter(city, series_of):
    terms = cx.Smooth("temperature"), cx.WeatherTypes(["humidity", "wind"], 3)
    shuffled = city.sample(frac=1, random_state=1)
    fits = [cx.gam(series_of(data, *terms), (0, 3)).lags() for data in (city, shuffled)]
    pd.testing.assert_frame_equal(*fits)


@pytest.mark.parametrize("pattern", ["lacks days", "summers"])
def test_lags_never_cross_a_gap(pattern, series_of):
    data = cx.demo_series(1461)
    lacking = np.random.default_rng(1).random(len(data)) > 0.1
    data = data[data["date"].dt.month.isin([6, 7, 8]) if pattern == "summers" else lacking]
    calendar = data.set_index("date").asfreq("D")
    lags = pd.concat([calendar["pm25"].shift(lag) for lag in range(4)], axis=1).assign(one=1)
    plain = sm.GLM(calendar["deaths"], lags, sm.families.Poisson(), missing="drop").fit(scale="X2")
    fit = cx.gam(series_of(data), (0, 3), 0, weekday=False, standard_errors="model")
    assert fit.n == plain.nobs
    assert_allclose(fit.lags()["estimate"], plain.params[:4], rtol=1e-6)
    assert_allclose(fit.lags()["se"], plain.bse[:4], rtol=1e-6)
    for trend_df in (None, 4, 7, 12):
        absent, blank = (
            cx.gam(series_of(d), (0, 3), trend_df).lags() for d in (data, calendar.reset_index())
        )
        assert_allclose(absent, blank)


def test_summers_with_few_events_can_be_fitted(series_of):
    data = cx.demo_series(5000).query("date.dt.month in [6, 7, 8]")
    data = data.assign(deaths=np.random.default_rng(2).poisson(1.0, len(data)))
    effects = cx.gam(series_of(data), 1).sensitivity(10, [4, 7, 8])
    assert (effects["estimate"].abs() < 3 * effects["se"]).all()


def test_lags_stay_within_a_site(city, series_of):
    both = city.assign(place=np.where(city.index < 365, "north", "south"))
    fit = cx.gam(series_of(both, site="place"), (0, 3), 4)
    assert fit.n == 730 - 2 * 3
    assert_allclose(fit.site("south").lags(), cx.gam(series_of(city[365:]), (0, 3), 4).lags())


def test_a_repeated_date_is_named(city, series_of):
    with pytest.raises(cx.InputError, match=r"2012-02-10 is repeated, in rows 41 and 731"):
        series_of(pd.concat([city, city[40:41]]))


def test_five_days_are_too_short(city, series_of):
    with pytest.raises(cx.InputError, match="too short: 2 of its 5 days"):
        cx.gam(series_of(city[:5]), (0, 3))


def test_day_and_month_are_never_guessed(city, series_of):
    written = city.assign(date=city["date"].dt.strftime("%d/%m/%Y"))
    assert_array_equal(series_of(written).sites[0].dates, city["date"])
    with pytest.raises(cx.InputError, match="ambiguous"):
        series_of(written[city["date"].dt.day <= 12])


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        (
            {"deaths": lambda d: d["deaths"].mask(d.index == 3, -99)},
            {},
            "'deaths' is negative.*-99",
        ),
        ({"pm25": 0.1}, {}, "'pm25' is constant"),
        ({"pm25": lambda d: d["pm25"].mask(d.index == 3, np.inf)}, {}, "'pm25' is infinite"),
        ({"people": 2e6}, {"offset": "people"}, "too large for a logarithm"),
        ({}, {"exposures": "deaths"}, "two roles"),
        ({}, {"exposures": cx.Spline("pm25", 3)}, "`curves`"),
        ({}, {"holidays": ["1999-01-01"]}, "0 of the 730 days are holidays"),
    ],
)
def test_bad_series(changes, options, message, city, series_of):
    with pytest.raises(cx.InputError, match=message):
        series_of(city.assign(**changes), **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lags": (3, 1)}, "last lag"),
        ({"lags": -1}, "first lag"),
        ({"lags": {"pm10": 1}}, "'pm10' is not known"),
        ({"trend_df": -2}, "trend_df"),
        ({"trend_df": 4, "trend_k": 20}, "Give one"),
        ({"trend_k": 5000}, "at most 1,000"),
        ({"family": "gaussian"}, "quasipoisson"),
        ({"draws": 100}, "no option 'draws'"),
        ({"curves": 4}, "cx.Curve"),
        ({"inference": "bayes", "prior": cx.GamPrior((0, 1), lag=9)}, "lag 9"),
    ],
)
def test_bad_models(options, message, city, series_of):
    with pytest.raises(cx.InputError, match=message):
        cx.gam(series_of(city), **options)


@pytest.mark.parametrize(
    "make",
    [
        lambda: cx.Lags(0, 3, "spline", df=5),
        lambda: cx.Lags(0, 3, "strata", breaks=[4]),
        lambda: cx.Lags(0, 3, "polynomial"),
        lambda: cx.Lags(0, 3, degree=2),
        lambda: cx.Curve(),
        lambda: cx.Curve(percentiles=(90, 10)),
        lambda: cx.GamPrior((0, -1)),
    ],
)
def test_bad_terms(make):
    with pytest.raises(cx.InputError):
        make()


def test_identical_exposures_are_named(city, series_of):
    with pytest.raises(cx.InputError, match="'copy' is aliased with 'pm25'"):
        cx.gam(series_of(city.assign(copy=city["pm25"]), exposures=["pm25", "copy"]), 0)


def test_rates_are_for_quasi_poisson_only(city, series_of):
    with pytest.warns(cx.CoexposeWarning, match="not a whole number"):
        rates = series_of(city.assign(deaths=city["deaths"] / 7))
    assert_allclose(cx.gam(rates, 1, 8).lags(), cx.gam(series_of(city), 1, 8).lags(), rtol=1e-6)
    with pytest.raises(cx.InputError, match="whole numbers"):
        cx.gam(rates, family="poisson")


def test_a_weekday_column_stands_in_for_ours(city, series_of):
    own = series_of(city.assign(dow=city["date"].dt.day_name()), "dow")
    assert_allclose(cx.gam(own, 1, 8).lags(), cx.gam(series_of(city), 1, 8).lags(), rtol=1e-6)


def test_holidays_as_dates_or_as_a_column(city, series_of):
    dates = ["2012-05-01", "2012-10-01", "2013-05-01", "2013-10-01"]
    marked = city["date"].isin(pd.to_datetime(dates))
    data = city.assign(holiday=np.where(marked, 1, np.nan), deaths=city["deaths"] * (1 + marked))
    tables = [cx.gam(series_of(data, holidays=h), 1).coefficients() for h in (dates, "holiday")]
    pd.testing.assert_frame_equal(*tables)
    assert tables[0]["lower"]["holiday[yes]"] < np.log(2) < tables[0]["upper"]["holiday[yes]"]


def test_weather_types_find_distinct_weather(city, series_of):
    rng = np.random.default_rng(1)
    kind = rng.integers(3, size=len(city))
    centres = np.array([[0, 900, 5], [10, 100, 5], [20, 900, 0]])[kind]
    weather = pd.DataFrame(centres + rng.normal(size=centres.shape) * [1, 50, 0.3]).add_prefix("w")
    series = series_of(city.join(weather), cx.WeatherTypes("w?", 3))
    assert_array_equal(series.sites[0].covariates[0].variable.values, kind)


def test_each_site_has_weather_types_of_its_own(city, series_of):
    weather = cx.WeatherTypes(["temperature", "humidity"], 4)
    tropics = city.assign(temperature=28 + city["temperature"] / 8, place="tropics")
    both = series_of(pd.concat([city.assign(place="north"), tropics]), weather, site="place")
    alone = cx.gam(series_of(tropics, weather), 1, 6)
    assert_allclose(cx.gam(both, 1, 6).site("tropics").lags(), alone.lags())


def test_codes_for_missing_are_noticed(city, series_of):
    def coded(name, code):
        return city.assign(**{name: city[name].mask(city.index % 100 == 0, code)})

    with pytest.raises(cx.InputError, match="'pm25' is -99 in 8 rows"):
        series_of(coded("pm25", -99))
    with pytest.raises(cx.InputError, match=r"'temperature' is -999\.9 in 8 rows"):
        series_of(coded("temperature", -999.9), cx.Smooth("temperature"))
    with pytest.raises(cx.InputError, match=r"'deaths' is 9999 in 8 rows \(rows 1, 101"):
        series_of(coded("deaths", 9999))
    assert series_of(coded("deaths", 9999), trust="deaths").n == len(city)
    assert not series_of(city.assign(humidity=city["humidity"].clip(0, 99)), "humidity").notes


def test_the_summary_shows_a_rise_that_can_happen(city, series_of):
    data = city.assign(smog=1 * (city["pm25"] > 100), co=city["pm25"] / 1000)
    fits = [cx.gam(series_of(data, exposures=name), 1) for name in ("pm25", "smog", "co")]
    assert [fit.per for fit in fits] == [10, 1, 0.1]
