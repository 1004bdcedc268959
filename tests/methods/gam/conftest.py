import pytest

import coexpose as cx


@pytest.fixture(scope="session")
def city():
    return cx.demo_series(730)


@pytest.fixture(scope="session")
def series_of():
    def series(data, *covariates, exposures="pm25", **options):
        return cx.Series(data, "date", "deaths", exposures, covariates, **options)

    return series
