import numpy as np

from coexpose.numerics.small_matrices import cholesky, solve_lower, solve_upper


def test_agrees_with_lapack():
    rng = np.random.default_rng(0)
    root, vector = rng.normal(size=(9, 6)), rng.normal(size=6)
    matrix = root.T @ root
    factor, solution = matrix.copy(), vector.copy()
    np.testing.assert_allclose(2 * cholesky(factor), np.linalg.slogdet(matrix)[1])
    squares = solve_lower(factor, solution)
    solve_upper(factor, solution)
    np.testing.assert_allclose(solution, np.linalg.solve(matrix, vector))
    np.testing.assert_allclose(squares, vector @ solution)


def test_an_indefinite_matrix_shows_in_the_determinant():
    assert not np.isfinite(cholesky(np.array([[1.0, 2.0], [2.0, 1.0]])))
