"""The Numba options of the package's compiled functions."""

from collections.abc import Callable
from typing import cast

import numba


def jit[Function: Callable](function: Function) -> Function:
    """Compile `function` on first use. It releases the GIL, so the learner runs meanwhile."""
    try:
        return cast(Function, numba.njit(function, nogil=True, cache=True))
    except RuntimeError:  # Neither the installation nor the user's cache directory is writable.
        return cast(Function, numba.njit(function, nogil=True))
