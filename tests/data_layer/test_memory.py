"""Work that cannot fit in memory is refused before it starts."""

import pytest

import coexpose as cx
from coexpose.methods import COHORT_METHODS

METALS = ["lead", "cadmium", "mercury", "selenium"]
MESSAGE = r"needs about .* of memory, and this machine has"


@pytest.fixture
def shrink(monkeypatch):
    return lambda: monkeypatch.setattr("coexpose.memory.memory_limit", lambda: 2_000)


@pytest.mark.parametrize("method", COHORT_METHODS)
def test_cohort_methods(method, shrink):
    study = cx.Study(cx.demo_cohort(100), "sbp", METALS, "age")
    shrink()
    with pytest.raises(cx.InputError, match=MESSAGE):
        getattr(cx, method)(study, seed=1, jobs=1)


def test_a_series_a_copula_and_a_file(shrink, tmp_path):
    series = cx.Series(cx.demo_series(200), "date", "deaths", "pm25")
    cx.demo_cohort(100).to_csv(tmp_path / "a.csv")
    shrink()
    with pytest.raises(cx.InputError, match=MESSAGE):
        cx.gam(series)
    with pytest.raises(cx.InputError, match=MESSAGE):
        cx.copula(cx.demo_cohort(100), METALS)
    with pytest.raises(cx.InputError, match=MESSAGE):
        cx.read(tmp_path / "a.csv")


def test_more_draws_than_any_machine_holds():
    study = cx.Study(cx.demo_cohort(100), "sbp", METALS)
    with pytest.raises(cx.InputError, match="4 chains of 1,000,000,000,000 draws needs about"):
        cx.npb(study, draws=10**12, jobs=1)
