"""Summaries of sampled partitions, each (draws, n) labels below `width`. Nothing is n x n."""

import numpy as np
from numba import njit

from coexpose.arrays import Array

_PAIRS, _NIBBLES, _BYTES, _ONES = (np.uint64(0x0101010101010101 * k) for k in (0x55, 0x33, 0x0F, 1))


@njit(cache=True, nogil=True)
def _pairs_together(members: Array, starts: Array) -> Array:
    """(draws, draws) ordered pairs of people who share a cluster in both of two draws.

    `members` has a row of bits for each cluster of each draw, whose rows begin at `starts`.
    """
    draws = len(starts) - 1
    together = np.zeros((draws, draws), np.int64)
    for s in range(draws):
        for t in range(s + 1):
            total = 0
            for b in range(starts[t], starts[t + 1]):
                for a in range(starts[s], starts[s + 1]):
                    both = np.uint64(0)
                    for word in range(members.shape[1]):  # compiles to a population count
                        x = members[a, word] & members[b, word]
                        x -= (x >> np.uint64(1)) & _PAIRS
                        x = (x & _NIBBLES) + ((x >> np.uint64(2)) & _NIBBLES)
                        both += (((x + (x >> np.uint64(4))) & _BYTES) * _ONES) >> np.uint64(56)
                    total += int(both * both)
            together[s, t] = together[t, s] = total
    return together


def least_squares_draw(partitions: Array) -> int:
    """The draw nearest in squared error to the mean co-clustering matrix (Dahl 2006)."""
    bits = []
    for labels in partitions:
        packed = np.packbits(labels == np.flatnonzero(np.bincount(labels))[:, None], axis=1)
        bits.append(packed)
    members = np.concatenate(bits)
    members = np.pad(members, ((0, 0), (0, -members.shape[1] % 8))).view(np.uint64)
    together = _pairs_together(members, np.cumsum([0, *map(len, bits)]))
    return int((len(partitions) * together.diagonal() - 2 * together.sum(axis=1)).argmin())


def overlaps(partitions: Array, width: int, groups: Array) -> Array:
    """(draws, groups, width) how many of each group are in each sampled cluster."""
    count, cells = groups.max() + 1, groups * width
    tables = [np.bincount(cells + labels, minlength=count * width) for labels in partitions]
    return np.reshape(tables, (len(partitions), count, width))


def certainty(partitions: Array, overlap: Array, groups: Array) -> Array:
    """(n,) how often each person's sampled cluster drew most of its members from their group."""
    agreed = np.zeros(len(groups))
    for labels, owners in zip(partitions, overlap.argmax(axis=1), strict=True):
        agreed += owners[labels] == groups
    return agreed / len(partitions)
