"""Refilling the holes, one unit at a time.

New values for all of a unit's holes are proposed from the latent normal model, below their limits
where they have them, and are accepted by the likelihood of the outcome. Cells are moved together
because exposures may correlate at 0.98, and then none can move far without the others.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba import njit

from coexpose.arrays import Array
from coexpose.imputation.columns import CURVE_REACH, CURVES, Amount, Column, Levels, curve_table
from coexpose.imputation.terms import row_likelihood
from coexpose.numerics.small_matrices import cholesky, solve_lower
from coexpose.sampling.latent_normal import draw_beyond

TRIES = 2  # proposals for each unit in a sweep
_REACH, _GRID = 8.0, 1025  # of the table from a latent value to its linear atom


class Holes(NamedTuple):
    """Those of one block, whose units are rows or subjects. Within a unit, blanks come first."""

    edges: Array  # (units + 1,) where each unit's holes begin
    variables: Array  # (holes,)
    limits: Array  # (holes,) on the latent scale; infinite for a blank
    # (variables, 5) its first latent column, how many it has, whether they are levels, its first
    # linear atom, and its first curve or else zero
    layout: Array
    tables: Array  # (variables, grid) the linear atom by latent value, or the levels' shares
    curves: Array
    starts: Array  # (units + 1,) where each unit's rows begin in `members`
    members: Array  # (n,)


def holes_of(columns: Sequence[Column], atoms: Sequence[Array], of_row: Array) -> Holes:
    """`atoms` are each column's rows in the array of atoms, and `of_row` each row's unit."""
    layout, tables, first = [], np.zeros((len(columns), _GRID)), 0
    for column, own, table in zip(columns, atoms, tables, strict=True):
        count, curve = column.start.shape[1], own[column.linear :]
        layout.append(
            (first, count, isinstance(column, Levels), own[0], curve[0] if len(curve) else 0)
        )
        first += count
        if isinstance(column, Levels):
            table[:count] = column.shares[:count]
        elif isinstance(column, Amount):
            table[:] = column.standardised(np.linspace(-_REACH, _REACH, _GRID)[:, None])
    units = np.concatenate([column.open for column in columns])
    variables = np.repeat(np.arange(len(columns)), [len(column.open) for column in columns])
    limits = np.concatenate([column.high[column.open, 0] for column in columns])
    order = np.lexsort([np.isfinite(limits), units])
    starts = np.r_[0, np.cumsum(np.bincount(of_row))]
    return Holes(
        np.searchsorted(units[order], np.arange(len(starts))),
        variables[order],
        limits[order],
        np.array(layout, np.int64),
        tables,
        curve_table(),
        starts,
        np.argsort(of_row, kind="stable"),
    )


@njit(cache=True, nogil=True, error_model="numpy", inline="always")
def _place(value: float, reach: float, points: int) -> tuple[int, float]:
    """The grid's interval for a value, and how far along that it lies. The ends extend."""
    position = (value + reach) * (points - 1) / (2 * reach)
    left = int(min(max(position, 0.0), points - 2.0))
    return left, position - left


@njit(cache=True, nogil=True, error_model="numpy")
def _whitened(precision: Array, residuals: Array, columns: Array) -> tuple[Array, Array]:
    """Directions, in rows, along which the cells are independent standard normals; and where along
    each they now are. Direction k moves cell k, and the earlier ones by their regression on it.
    """
    h = len(columns)
    factor, directions, scores = np.empty((h, h)), np.zeros((h, h)), np.zeros(h)
    for k in range(h):
        for j in range(k + 1):
            factor[k, j] = precision[columns[k], columns[j]]
        for j in range(len(residuals)):
            scores[k] += precision[columns[k], j] * residuals[j]
    cholesky(factor)
    solve_lower(factor, scores)
    for k in range(h):
        directions[k, k] = 1 / factor[k, k]
        for m in range(k):
            share = factor[k, m] * directions[k, k]
            for j in range(m + 1):
                directions[k, j] -= share * directions[m, j]
    return directions, scores


@njit(cache=True, nogil=True, error_model="numpy", inline="always")
def _walk(rng: np.random.Generator, directions: Array, limits: Array, state: Array) -> None:
    """Redraw each score. `state` holds the cells and their scores, in two rows.

    Going forwards or backwards at random makes this reversible, as a proposal must be.
    """
    h, backwards = len(directions), rng.random() < 0.5
    for step in range(h):
        k = h - 1 - step if backwards else step
        low, high = -np.inf, np.inf
        for j in range(k + 1):
            room, rate = limits[j] - state[0, j], directions[k, j]
            if rate > 0:
                high = min(high, state[1, k] + room / rate)
            elif rate < 0:
                low = max(low, state[1, k] + room / rate)
        # The draw respects the tighter bound, and is rejected if it passes the other.
        side, bound = (-1.0, high) if high < -low else (1.0, low)
        score = draw_beyond(rng, 0.0, 1.0, side, bound)
        if low <= score <= high:
            for j in range(k + 1):
                state[0, j] += (score - state[1, k]) * directions[k, j]
            state[1, k] = score


@njit(cache=True, nogil=True, error_model="numpy", inline="always")
def _atoms(holes: Holes, unit: int, latent: Array, new: Array) -> None:
    """Fill `new` with the linear atom of each of the unit's `latent` values, then their curves."""
    layout, tables, curves = holes.layout, holes.tables, holes.curves
    at, bend = 0, len(latent)
    for cell in range(holes.edges[unit], holes.edges[unit + 1]):
        variable = holes.variables[cell]
        if layout[variable, 2]:
            found = False
            for a in range(layout[variable, 1]):
                here = not found and latent[at + a] > 0
                new[at + a], found = here - tables[variable, a], found or here
        else:
            k, along = _place(latent[at], _REACH, _GRID)
            new[at] = (1 - along) * tables[variable, k] + along * tables[variable, k + 1]
        if layout[variable, 4]:
            k, along = _place(new[at], CURVE_REACH, curves.shape[1])
            for a in range(CURVES):
                new[bend + a] = (1 - along) * curves[a, k] + along * curves[a, k + 1]
            bend += CURVES
        at += layout[variable, 1]


@njit(cache=True, nogil=True, error_model="numpy", inline="always")
def _gather(holes: Holes, unit: int, columns: Array, limits: Array, at: Array) -> tuple[int, int]:
    """List the unit's latent columns, their limits, and where its atoms are. Return how many."""
    layout, h = holes.layout, 0
    for cell in range(holes.edges[unit], holes.edges[unit + 1]):
        variable = holes.variables[cell]
        for a in range(layout[variable, 1]):
            columns[h], at[h] = layout[variable, 0] + a, layout[variable, 3] + a
            limits[h] = holes.limits[cell]
            h += 1
    size = h
    for cell in range(holes.edges[unit], holes.edges[unit + 1]):
        curve = layout[holes.variables[cell], 4]
        if curve > 0:
            for a in range(CURVES):
                at[size + a] = curve + a
            size += CURVES
    return h, size


@njit(cache=True, nogil=True, error_model="numpy")
def refill(
    rng: np.random.Generator,
    holes: Holes,
    w: Array,
    residuals: Array,
    precision: Array,
    atoms: Array,
    weights: Array,
    slopes: Array,
    outcomes: Array,
    noise_precision: float,
    eta: Array,
) -> None:
    """Update the block's `w` and `residuals`, the `atoms`, and `eta` (predictors, n).

    `outcomes` is (predictors, 3, n): y, trials and offset. `slopes` (predictors, n, atoms) are
    those of eta in each atom, and `weights` (predictors, atoms, linear) those of their products.
    """
    parts, q, members = len(eta), w.shape[1], holes.members
    columns, places = np.empty(q, np.int64), np.empty(len(atoms), np.int64)
    limits, state, trial = np.empty(q), np.empty((2, q)), np.empty((2, q))
    old, change, moved = np.empty(len(atoms)), np.empty(len(atoms)), np.empty_like(eta)
    before = eta.copy()
    for unit in range(len(w)):
        h, size = _gather(holes, unit, columns, limits, places)
        if not h:
            continue
        directions, scores = _whitened(precision, residuals[unit], columns[:h])
        for j in range(h):
            state[0, j], state[1, j] = w[unit, columns[j]], scores[j]
        rows, height = members[holes.starts[unit] : holes.starts[unit + 1]], 0.0
        for a in range(size):
            old[a] = atoms[places[a], rows[0]]
        for p in range(parts):
            for i in rows:
                y, trials, u = outcomes[p, 0, i], outcomes[p, 1, i], outcomes[p, 2, i] + eta[p, i]
                height += row_likelihood(y, trials, u, noise_precision)[0]

        for _ in range(TRIES):
            for j in range(h):
                trial[0, j], trial[1, j] = state[0, j], state[1, j]
            _walk(rng, directions, limits, trial)
            _atoms(holes, unit, trial[0, :h], change)
            for a in range(size):
                change[a] -= old[a]
            new_height = 0.0
            for p in range(parts):
                products = 0.0
                for a in range(h):
                    for b in range(a):
                        products += weights[p, places[a], places[b]] * change[a] * change[b]
                for i in rows:
                    total = before[p, i] + products
                    for a in range(size):
                        total += slopes[p, i, places[a]] * change[a]
                    moved[p, i], u = total, total + outcomes[p, 2, i]
                    y, trials = outcomes[p, 0, i], outcomes[p, 1, i]
                    new_height += row_likelihood(y, trials, u, noise_precision)[0]
            if new_height - height > -rng.standard_exponential():
                state, trial, height = trial, state, new_height
                for i in rows:
                    for a in range(size):
                        atoms[places[a], i] = old[a] + change[a]
                    for p in range(parts):
                        eta[p, i] = moved[p, i]
        for j in range(h):
            residuals[unit, columns[j]] += state[0, j] - w[unit, columns[j]]
            w[unit, columns[j]] = state[0, j]
