"""Refilling the holes, one cell at a time.

A value is proposed from the latent normal model, given the rest of its unit and below its limit if
it has one, and is accepted by the likelihood of the outcome.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba import njit

from coexpose.arrays import Array
from coexpose.imputation.columns import CURVE_REACH, CURVES, Amount, Column, Levels, curve_table
from coexpose.imputation.terms import row_likelihood
from coexpose.sampling.latent_normal import conditional, draw_beyond

TRIES = 3  # proposals for each hole in a sweep
_REACH, _GRID = 8.0, 1025  # of the table from a latent value to its linear atom


class Holes(NamedTuple):
    """Those of one block, whose units are rows or subjects."""

    cells: Array  # (holes, 2) the unit, and the variable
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
    cells = np.vstack([np.c_[c.open, np.full(len(c.open), k)] for k, c in enumerate(columns)])
    limits = np.concatenate([column.high[column.open, 0] for column in columns])
    order = np.argsort(cells[:, 0], kind="stable")  # a unit's atoms are then fetched once
    starts, members = np.r_[0, np.cumsum(np.bincount(of_row))], np.argsort(of_row, kind="stable")
    layouts = np.array(layout, np.int64)
    return Holes(cells[order], limits[order], layouts, tables, curve_table(), starts, members)


@njit(cache=True, nogil=True, error_model="numpy", inline="always")
def _place(value: float, reach: float, points: int) -> tuple[int, float]:
    """The grid's interval for a value, and how far along that it lies. The ends extend."""
    position = (value + reach) * (points - 1) / (2 * reach)
    left = int(min(max(position, 0.0), points - 2.0))
    return left, position - left


@njit(cache=True, nogil=True, error_model="numpy")
def refill(
    rng: np.random.Generator,
    holes: Holes,
    w: Array,
    residuals: Array,
    precision: Array,
    atoms: Array,
    weights: Array,
    outcomes: Array,
    noise_precision: float,
    eta: Array,
) -> None:
    """Update the block's `w` and `residuals`, the `atoms`, and `eta` (predictors, n).

    `outcomes` is (predictors, 3, n): y, trials and offset. `weights` (predictors, atoms, linear)
    gives the slope of eta in an atom, which no atom of the same variable changes.
    """
    cells, limits, layout, tables, curves, starts, members = holes
    parts, widest, most = len(eta), 1 + CURVES, 1
    for variable in range(len(layout)):
        widest = max(widest, layout[variable, 1])
    for unit in range(len(starts) - 1):
        most = max(most, starts[unit + 1] - starts[unit])
    slopes, moved = np.empty((most, parts, widest)), np.empty((most, parts))
    places, new = np.empty(widest, np.int64), np.empty(widest)
    for cell in range(len(cells)):
        unit, variable = cells[cell, 0], cells[cell, 1]
        first, count, curve = layout[variable, 0], layout[variable, 1], layout[variable, 4]
        size, rows = count + (CURVES if curve else 0), starts[unit + 1] - starts[unit]
        for a in range(size):
            places[a] = layout[variable, 3] + a if a < count else curve + a - count
        height = 0.0
        for r in range(rows):
            i = members[starts[unit] + r]
            for p in range(parts):
                for a in range(size):
                    total = 0.0
                    for b in range(weights.shape[2]):
                        total += weights[p, places[a], b] * atoms[b, i]
                    slopes[r, p, a] = total
                u = eta[p, i] + outcomes[p, 2, i]
                height += row_likelihood(outcomes[p, 0, i], outcomes[p, 1, i], u, noise_precision)[
                    0
                ]

        for attempt in range(TRIES * count):
            j = first + attempt % count
            shift, sd = conditional(residuals, precision, unit, j)
            old = w[unit, j]
            w[unit, j] = draw_beyond(rng, old + shift, sd, -1.0, limits[cell])
            if layout[variable, 2]:
                found = False
                for a in range(count):
                    here = not found and w[unit, first + a] > 0
                    new[a], found = here - tables[variable, a], found or here
            else:
                k, along = _place(w[unit, j], _REACH, _GRID)
                new[0] = (1 - along) * tables[variable, k] + along * tables[variable, k + 1]
                k, along = _place(new[0], CURVE_REACH, curves.shape[1])
                for a in range(1, size):
                    new[a] = (1 - along) * curves[a - 1, k] + along * curves[a - 1, k + 1]
            new_height = 0.0
            for r in range(rows):
                i = members[starts[unit] + r]
                for p in range(parts):
                    total = eta[p, i]
                    for a in range(size):
                        total += slopes[r, p, a] * (new[a] - atoms[places[a], i])
                    moved[r, p], u = total, total + outcomes[p, 2, i]
                    y, trials = outcomes[p, 0, i], outcomes[p, 1, i]
                    new_height += row_likelihood(y, trials, u, noise_precision)[0]
            if not new_height - height > -rng.standard_exponential():
                w[unit, j] = old
                continue
            height = new_height
            residuals[unit, j] += w[unit, j] - old
            for r in range(rows):
                i = members[starts[unit] + r]
                for a in range(size):
                    atoms[places[a], i] = new[a]
                for p in range(parts):
                    eta[p, i] = moved[r, p]
