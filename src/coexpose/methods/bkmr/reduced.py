"""The likelihood in a basis: the rows are summed once, and each evaluation uses only the sums."""

import operator
from collections.abc import Callable
from functools import reduce
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numba import njit
from scipy import sparse

from coexpose.arrays import Array
from coexpose.methods.bkmr.basis import Tables
from coexpose.methods.bkmr.working import Working, collapse
from coexpose.numerics.lapack import cholesky_in_place
from coexpose.sampling.parallel import shared_map
from coexpose.storage.records import named_record

CHUNK = 2_048  # rows at a time


@named_record("bkmr.Sums")
class Sums(NamedTuple):
    """Weighted cross-products of [features, border], over all rows and between subjects."""

    total: Array  # (size, size)
    between: Array  # (sizes, size, size) of the means of the subjects of each size
    sizes: Array  # (sizes,) a subject's total weight
    counts: Array  # (sizes,) how many subjects have it


def sum_rows(working: Working, features: Callable[[Array], Array], chunk: int = CHUNK) -> Sums:
    """`features` gives (m, rows) values at (p, rows) exposures."""
    n, subject = len(working.weights), working.subject
    order, edges = np.arange(n), np.r_[0:n:chunk, n]
    weight: Array = np.empty(0)
    sizes = weight
    shares = np.empty((0, 0))
    if len(subject):
        order = np.argsort(subject, kind="stable")
        # No subject is split between chunks.
        edges = np.unique(np.r_[np.searchsorted(subject[order], subject[order[::chunk]]), n])
        weight = np.bincount(subject, working.weights)
        sizes, shares = _size_classes(weight)

    def sum_chunk(ends: tuple[int, int]) -> Array:
        """(1 + sizes, size, size) over the chunk's rows, then between its subjects."""
        rows = order[slice(*ends)]
        roots = np.sqrt(working.weights[rows])
        block = np.vstack([features(working.z.take(rows, axis=1)), working.border[:, rows]])
        block *= roots
        sums = np.empty((1 + len(sizes), len(block), len(block)))
        np.matmul(block, block.T, out=sums[0])
        if len(subject):
            present, codes = np.unique(subject[rows], return_inverse=True)
            cells = (roots / np.sqrt(weight[subject[rows]]), (codes, np.arange(len(rows))))
            means = sparse.csr_array(cells) @ block.T
            for out, share in zip(sums[1:], shares[present].T, strict=True):
                used = means[share != 0]
                np.matmul(used.T * share[share != 0], used, out=out)
        return sums

    sums = reduce(operator.iadd, shared_map(sum_chunk, pairwise(edges)))
    return Sums(sums[0], sums[1:], sizes, shares.sum(axis=0))


def count_sizes(weight: Array) -> int:
    """How many sizes of subject stand for them all. A wider range needs more to interpolate."""
    return min(len(np.unique(weight)), int(7 + 2.5 * np.ptp(np.log(weight)))) if len(weight) else 0


def _size_classes(weight: Array) -> tuple[Array, Array]:
    """A few sizes, and (subjects, sizes) weights that interpolate smooth functions of size."""
    sizes, count = np.unique(weight), count_sizes(weight)
    if len(sizes) == count:
        return sizes, (weight[:, None] == sizes) * 1.0
    middle, reach = np.log(sizes[[0, -1]]).mean(), np.log(sizes[-1] / sizes[0]) / 2
    chebyshev = np.polynomial.chebyshev
    nodes = chebyshev.chebpts1(count)
    at_subjects = chebyshev.chebvander((np.log(weight) - middle) / reach, count - 1)
    shares = at_subjects @ np.linalg.inv(chebyshev.chebvander(nodes, count - 1))
    return np.exp(middle + reach * nodes), shares


class Selected(NamedTuple):
    """The k terms that matter in one state, and their prior factor sqrt(lambda) L.

    L' acts on a vector by adding `factors` times each source to its target, in order, and then
    multiplying by `scales`.
    """

    terms: Array  # (k,)
    scales: Array  # (k,)
    sources: Array
    targets: Array
    factors: Array
    omitted: float  # the variance of h that the terms leave out


@njit(cache=True, nogil=True, error_model="numpy")
def _exposure_factors(tables: Tables, theta: Array) -> tuple[Array, Array, Array]:
    """Each exposure's Cholesky factor, its functions' variances, and their falling envelope."""
    p, cells, size, _ = tables.factors.shape
    factors, variances = np.empty((p, size, size)), np.zeros((p, size))
    envelope = np.zeros((p, size))
    for j in range(p):
        factors[j, 0, 0] = variances[j, 0] = envelope[j, 0] = 1.0
        if theta[j] > 0:
            at = min(max((np.log(theta[j]) - tables.start) / tables.step, 0.0), cells - 1.001)
            cell, share, top = int(at), at - int(at), 0.0
            for k in range(tables.counts[j] - 1, -1, -1):
                variance = 0.0
                for i in range(k + 1):
                    below, above = tables.factors[j, cell, k, i], tables.factors[j, cell + 1, k, i]
                    factors[j, k, i] = below + share * (above - below)
                    variance += factors[j, k, i] ** 2
                variances[j, k] = variance
                envelope[j, k] = top = max(top * 1.001, variance)
    return factors, variances, envelope


@njit(cache=True, nogil=True, error_model="numpy")
def select_terms(tables: Tables, theta: Array, least: float) -> Selected:
    """The terms whose prior variance exceeds `least`."""
    m, p = tables.degrees.shape
    factors, variances, envelope = _exposure_factors(tables, theta)
    score, variance, scales = np.empty(m), np.empty(m), np.empty(m)
    terms, position = np.zeros(m, np.int64), np.zeros(m, np.int64)
    score[0], variance[0], scales[0] = theta[p], theta[p], np.sqrt(theta[p])
    for j in range(p):
        score[0] *= envelope[j, 0]
        variance[0] *= variances[j, 0]
        scales[0] *= factors[j, 0, 0]
    count, steps, omitted = 1, 0, theta[p] - variance[0]
    for term in range(1, m):
        j, parent = tables.parent[term, 0], tables.parent[term, 1]
        k = tables.degrees[term, j]
        score[term] = score[parent] * envelope[j, k] / envelope[j, 0]
        if score[term] > least:
            terms[count], position[term] = term, count
            variance[count] = variance[position[parent]] * variances[j, k] / variances[j, 0]
            scales[count] = scales[position[parent]] * factors[j, k, k] / factors[j, 0, 0]
            omitted -= variance[count]
            count += 1
            for i in range(j + 1):
                steps += tables.degrees[term, i]
    sources, targets = np.empty(steps, np.int64), np.empty(steps, np.int64)
    multiples, step = np.empty(steps), 0
    for j in range(p):
        for source in range(count if theta[j] > 0 else 0):
            term = terms[source]
            k = tables.degrees[term, j]
            for i in range(k - 1, -1, -1):
                term = tables.lower[term, j]
                sources[step], targets[step] = source, position[term]
                multiples[step] = factors[j, k, i] / factors[j, i, i]
                step += 1
    return Selected(terms[:count], scales[:count], sources, targets, multiples, max(omitted, 0.0))


@njit(cache=True, nogil=True, fastmath=True)
def _mix_rows(selected: Selected, matrix: Array) -> None:
    for step in range(len(selected.sources)):
        source, target = matrix[selected.sources[step]], matrix[selected.targets[step]]
        multiple = selected.factors[step]
        for k in range(len(source)):
            target[k] += multiple * source[k]


@njit(cache=True, nogil=True)
def to_coefficients(selected: Selected, whitened: Array) -> None:
    """Multiply each row of `whitened` (draws, k) by sqrt(lambda) L, in place."""
    for row in whitened:
        for k in range(len(row)):
            row[k] *= selected.scales[k]
        for step in range(len(selected.sources) - 1, -1, -1):
            row[selected.sources[step]] += selected.factors[step] * row[selected.targets[step]]


@njit(cache=True, nogil=True, error_model="numpy")
def reduced_likelihood(
    working: Working, sums: Sums, selected: Selected, subject_variance: float
) -> tuple[float, Array]:
    """The log-likelihood, and the factor of the normal equations of [terms, border]."""
    count, border = len(selected.terms), len(working.border)
    size = count + border
    index, scales = np.empty(size, np.uint64), np.ones(size)
    for a in range(size):
        index[a] = selected.terms[a] if a < count else len(sums.total) - size + a
        scales[a] = selected.scales[a] if a < count else 1.0
    # Where the residual variance is free, it takes up what the terms leave out.
    noise = 1 + selected.omitted if working.shape > 0 else 1.0
    log_determinant = len(working.weights) * np.log(noise)
    gram, matrix = np.empty((size, size)), np.empty((size, size))
    for a in range(size):
        for b in range(size):
            gram[a, b] = sums.total[index[a], index[b]]
    for k in range(len(sums.sizes)):
        ratio = sums.sizes[k] * subject_variance / noise
        log_determinant += sums.counts[k] * np.log1p(ratio)
        share = ratio / (1 + ratio)
        for a in range(size):
            for b in range(size):
                gram[a, b] -= share * sums.between[k, index[a], index[b]]
    _mix_rows(selected, gram)
    for begin in range(0, size, 8):
        for b in range(size):
            for a in range(begin, min(begin + 8, size)):
                matrix[a, b] = gram[b, a]
    _mix_rows(selected, matrix)
    for a in range(size):
        row, later, scale = matrix[a, a:], scales[a:], scales[a] / noise
        for b in range(len(row)):
            row[b] *= scale * later[b]
        if a < count:
            row[0] += 1.0
    if not cholesky_in_place(matrix):
        return -np.inf, matrix
    return collapse(working, matrix) - log_determinant / 2, matrix
