"""Threads that each describe one picture at a time on one core.

That keeps every core busy without oversubscribing any, and an image's vectors never depend on its neighbours.
"""

import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Self, TypeVar

In = TypeVar("In")
Out = TypeVar("Out")


class Lanes:
    """A context manager. Load the networks first, so that it knows which libraries to hold to one thread."""

    def __init__(self, count: int) -> None:
        self.count = count

    def __enter__(self) -> Self:
        loaded = {name: sys.modules.get(name) for name in ("torch", "cv2")}
        self._limits: list[tuple[Callable[[int], None], int]] = []
        if torch := loaded["torch"]:
            self._limits.append((torch.set_num_threads, torch.get_num_threads()))
        if cv2 := loaded["cv2"]:
            self._limits.append((cv2.setNumThreads, cv2.getNumThreads()))
        self._pool = ThreadPoolExecutor(self.count, "lane", initializer=self._hold_to_one_thread)
        return self

    def _hold_to_one_thread(self) -> None:
        for limit, _ in self._limits:
            limit(1)

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown(cancel_futures=True)
        for limit, before in self._limits:
            limit(before)

    def map(self, work: Callable[[In], Out], items: Iterable[In]) -> Iterator[Out]:
        """The results in order, with only a few worked out ahead. Several threads may map at once."""
        ahead: deque[Future[Out]] = deque()
        for item in items:
            ahead.append(self._pool.submit(work, item))
            if len(ahead) > 4 * self.count:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()
