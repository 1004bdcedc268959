import numpy as np
import pytest
from numpy.testing import assert_allclose

from coexpose.numerics import splines

BASES = {
    "ns_df4": lambda x: splines.natural_spline(splines.natural_knots(x, 4)),
    "ns_df4_intercept": lambda x: splines.natural_spline(splines.quantile_knots(x, 2), True),
    "bs_df6": lambda x: splines.b_spline(splines.quantile_knots(x, 3)),
    "bs_df4_degree2": lambda x: splines.b_spline(splines.quantile_knots(x, 2), degree=2),
    "cr": lambda x: splines.cubic_regression_spline(x, 6),
    "ps": lambda x: splines.p_spline(x, 6),
}


@pytest.mark.parametrize("name", BASES)
def test_bases_and_penalties_are_those_of_r(name, reference):
    known = reference("bases")
    basis = BASES[name](known["x"])
    assert_allclose(basis(known["x_new"]), known[name]["at_x_new"], atol=1e-9)
    if "S" in known[name]:
        assert_allclose(basis.penalty, known[name]["S"], atol=1e-9)


@pytest.mark.parametrize("name", BASES)
@pytest.mark.parametrize("order", [1, 2])
def test_derivatives_match_differences_inside_and_outside(name, order):
    rng = np.random.default_rng(0)
    basis = BASES[name](rng.normal(size=50))
    x = rng.uniform(-5, 5, 200)
    slope = (basis(x + 1e-6, order - 1) - basis(x - 1e-6, order - 1)) / 2e-6
    assert_allclose(basis(x, order), slope, atol=1e-6)
    coefficients = rng.normal(size=basis.size)
    assert_allclose(basis.curve(x, coefficients, order), basis(x, order) @ coefficients, atol=1e-9)


def test_a_centred_basis_sums_to_zero_and_leaves_a_line_unpenalised():
    x = np.random.default_rng(1).gamma(2, size=300)
    basis = splines.cubic_regression_spline(x, 8).centred(x)
    assert_allclose(basis(x).sum(axis=0), 0, atol=1e-10)
    line = np.linalg.lstsq(basis(x), x - x.mean())[0]
    assert_allclose(basis.curve(x, line), x - x.mean(), atol=1e-10)
    assert_allclose(basis.penalty @ line, 0, atol=1e-8)


def test_a_pile_of_ties_still_gives_a_natural_basis_of_full_rank():
    x = np.r_[np.zeros(80), np.arange(1.0, 21)]
    basis = splines.natural_basis(x, splines.natural_knots(x, 4))
    assert np.linalg.matrix_rank(np.c_[np.ones(100), basis]) == 5


def test_missing_values_give_missing_rows():
    x = np.array([0, 1, np.nan, 3, 7.0])
    basis = splines.natural_basis(x, splines.natural_knots(x, 2))
    assert np.isnan(basis).all(axis=1).tolist() == np.isnan(x).tolist()
