"""How every kernel is compiled: for one thread, without the GIL, and cached on disk."""

from collections.abc import Callable
from functools import partial
from typing import Any

from numba import extending, njit

intrinsic: Callable[..., Any] = extending.intrinsic  # whose own type forgets that kernels pass no typing context


def kernel(function: Callable[..., Any], fastmath: bool = False) -> Any:
    compiled = partial(njit, function, nogil=True, error_model="numpy", fastmath=fastmath)
    try:
        return compiled(cache=True)
    except RuntimeError:  # there is no folder that numba may write to, as in a read-only container
        return compiled()


rough_kernel = partial(kernel, fastmath=True)  # may reorder sums, so only for results that nothing exact depends on
