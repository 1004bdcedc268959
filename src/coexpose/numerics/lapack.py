"""In-place LAPACK and BLAS for Numba code, where NumPy's wrappers would copy.

A C-ordered array is its transpose to Fortran, so `a` here holds its data in the upper triangle, and
its factor is the upper triangular U with U'U = a.
"""

import numpy as np
from llvmlite import binding
from numba import njit, types
from numba.extending import get_cython_function_address

from coexpose.arrays import Array


def _routine(library: str, name: str, arguments: int) -> types.ExternalFunction:
    # Called by name rather than through a pointer, which would disable Numba's cache.
    address = get_cython_function_address(f"scipy.linalg.cython_{library}", name)
    binding.add_symbol(f"coexpose_{name}", address)
    return types.ExternalFunction(f"coexpose_{name}", types.void(*[types.uintp] * arguments))


_dpotrf = _routine("lapack", "dpotrf", 5)
_dtrsm = _routine("blas", "dtrsm", 11)
_LETTERS = tuple(b"LN")


@njit(cache=True, nogil=True)
def cholesky_in_place(a: Array) -> bool:
    """Overwrite the upper triangle of `a` (n, n) with U. False if `a` is not positive definite."""
    # Fortran takes every argument by reference.
    words = np.empty(3, np.int32)
    words[0], words[1] = _LETTERS[0], len(a)
    at = words.ctypes.data
    _dpotrf(at, at + 4, a.ctypes.data, at + 4, at + 8)
    return words[2] == 0


@njit(cache=True, nogil=True)
def whiten_rows(factor: Array, rows: Array) -> bool:
    """Overwrite each row b of `rows` (k, n) with the solution of U'x = b."""
    words, one = np.empty(4, np.int32), np.ones(1)
    words[0], words[1], words[2], words[3] = _LETTERS[0], _LETTERS[1], len(factor), len(rows)
    at = words.ctypes.data
    n, k, a, b = at + 8, at + 12, factor.ctypes.data, rows.ctypes.data
    _dtrsm(at, at, at + 4, at + 4, n, k, one.ctypes.data, a, n, b, n)
    # Numba frees an array after its last use, so both must be used after the call.
    return words[3] * one[0] > 0
