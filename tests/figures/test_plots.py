from itertools import pairwise

import matplotlib as mpl
import numpy as np
import pytest
from matplotlib.figure import Figure

import coexpose as cx
from coexpose.figures.canvas import NOT_CONVERGED, offscreen, render

METALS = ["lead", "manganese", "selenium"]


@pytest.fixture(autouse=True)
def _offscreen():
    with offscreen():
        yield


@pytest.fixture(scope="module")
def fit():
    study = cx.Study(cx.demo_cohort(), outcome="hypertension", exposures=METALS, log=METALS)
    return cx.linear(study, interactions=True)


@pytest.fixture(scope="module")
def several_parts():
    study = cx.Study(cx.demo_cohort(), outcome="smoking", exposures=METALS, family="multinomial")
    return cx.linear(study, interactions=True)


PLOTS = {
    "importance": (),
    "coefficients": (),
    "overall": (),
    "single": (),
    "interactions": (),
    "curves": (),
    "predict": (),
    "surface": ("lead", "selenium"),
    "slices": ("lead", "selenium"),
    "contrast": ({"lead": 2.0}, {"lead": 1.0}),
}


@pytest.mark.parametrize("name", PLOTS)
def test_every_plot_draws_several_parts_where_it_is_told(several_parts, name):
    figure = Figure()
    drawn = getattr(several_parts.plot, name)(*PLOTS[name], ax=figure.add_subplot())
    assert drawn.figure is figure
    assert drawn.has_data()


def test_points_and_intervals_are_the_tables(fit):
    ax, table = fit.plot.overall(scale="ratio"), fit.overall(scale="ratio")
    np.testing.assert_array_equal(ax.lines[0].get_xydata(), table["estimate"].reset_index())
    ends = np.array(ax.collections[0].get_segments())[:, :, 1]
    np.testing.assert_array_equal(ends, table[["lower", "upper"]])
    assert ax.get_yscale() == "log"
    assert "Odds ratio" in ax.get_ylabel()


def test_each_row_of_a_forest_has_its_own_name(fit):
    ax, table = fit.plot.single(), fit.single()["estimate"]
    names = [label.get_text() for label in ax.get_yticklabels()]
    for line, others_at in zip(ax.lines, (0.25, 0.5, 0.75), strict=False):
        assert f"{100 * others_at:g}th" in line.get_label()
        for estimate, row in line.get_xydata():
            assert estimate == table[names[round(row)], others_at]


def test_curves_are_in_original_units(fit):
    ax = fit.plot.curves(exposures="selenium")
    table = fit.curves().loc["selenium", "estimate"]
    np.testing.assert_array_equal(ax.lines[0].get_xydata(), table.reset_index())
    assert (ax.get_xlabel(), ax.get_xscale()) == ("selenium", "log")


def test_the_surface_has_its_first_exposure_across_and_no_colour_without_data(fit):
    ax, table = fit.plot.surface("lead", "selenium"), fit.surface("lead", "selenium")
    bands = ax.collections[0]
    inner = table["estimate"].where(table["supported"]).unstack().iloc[4:-4, 4:-4].stack()
    for point, estimate in inner.items():
        band = np.searchsorted(bands.levels, estimate) - 1
        paths = bands.get_paths()[band : band + 2]  # no effect lies on a border
        assert any(
            path.contains_point(point, radius=1e-6 * sign) for path in paths for sign in (-1, 1)
        )
    shown = table["estimate"][table["supported"]]
    assert (bands.zmin, bands.zmax) == (shown.min(), shown.max())
    assert ax.get_xlabel() == "lead"


@pytest.mark.parametrize("log", [METALS, []])
def test_long_numbers_do_not_overprint(log):
    cohort = cx.demo_cohort()
    cohort[METALS] *= 10_000
    study = cx.Study(cohort, outcome="sbp", exposures=[*METALS, "arsenic"], log=log)
    figure = cx.linear(study).plot.curves().figure
    figure.draw_without_rendering()
    for ax in figure.axes:
        boxes = [label.get_window_extent() for label in ax.get_xticklabels()]
        assert len(boxes) > 1
        assert all(left.x1 < right.x0 for left, right in pairwise(boxes))


def test_tied_quartiles_are_not_drawn_as_no_effect():
    cohort = cx.demo_cohort().assign(rare=lambda frame: (frame["id"] % 20 == 0) * frame["lead"])
    ax = cx.linear(cx.Study(cohort, outcome="sbp", exposures=["lead", "rare"])).plot.single()
    assert [text.get_text() for text in ax.texts] == ["not estimable"]


def test_a_fit_that_has_not_converged_is_stamped(fit, monkeypatch):
    monkeypatch.setattr(type(fit), "converged", False)
    assert fit.plot.overall().figure.get_suptitle() == NOT_CONVERGED
    ax = fit.plot.overall(Figure().add_subplot())
    assert NOT_CONVERGED in [text.get_text() for text in ax.texts]


def test_one_figure_gives_one_file_and_leaves_the_users_style_alone(fit):
    before = dict(mpl.rcParams.copy())
    first, second = (render(fit.plot.importance().figure, ["svg", "pdf"]) for _ in range(2))
    assert first == second
    assert dict(mpl.rcParams.copy()) == before
