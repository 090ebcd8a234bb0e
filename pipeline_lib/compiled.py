"""How every kernel is compiled: for one thread, without the GIL, and cached on disk."""

from numba import njit

kernel = njit(nogil=True, cache=True, error_model="numpy")
# May reorder sums, so only for results that nothing exact depends on.
rough_kernel = njit(nogil=True, cache=True, error_model="numpy", fastmath=True)
