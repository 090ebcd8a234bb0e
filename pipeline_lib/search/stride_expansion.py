"""Stride-based query expansion: Algorithm 1 of the colour paper."""

from collections.abc import Callable, Hashable, Sequence
from typing import TypeVar

DEFAULT_STRIDE = 3

Match = TypeVar("Match")


def expand_by_stride(
    search: Callable[[Match | None, int], Sequence[Match]],
    identity: Callable[[Match], Hashable],
    k: int | None,
    stride: int = DEFAULT_STRIDE,
) -> list[Match]:
    """Admit the best `stride` new hits, search again from the last of them, and so on until there are `k`.

    `search(origin, n)` gives the best `n` hits that pass the threshold, best first: for the user's query if `origin`
    is None, otherwise for the region of `origin` that matched. The hits come back in the order of their admission.
    The paper's loop never ends once a step finds nothing new; this one then stops, short of `k` or with `k` None.
    """
    admitted: dict[Hashable, Match] = {}
    origin: Match | None = None
    while k is None or len(admitted) < k:
        room = stride if k is None else min(stride, k - len(admitted))
        new = [hit for hit in search(origin, len(admitted) + room) if identity(hit) not in admitted][:room]
        if not new:
            break
        admitted.update((identity(hit), hit) for hit in new)
        origin = new[-1]
    return list(admitted.values())
