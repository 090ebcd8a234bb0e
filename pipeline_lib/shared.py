"""One context for all the threads that want it at a time."""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from typing import Generic, TypeVar

T = TypeVar("T")


class Shared(Generic[T]):
    """A context manager whose first user enters a new context, and whose last user leaves it."""

    def __init__(self, make: Callable[[], AbstractContextManager[T]]) -> None:
        self._make, self._users, self._lock, self._stack = make, 0, threading.Lock(), ExitStack()

    def __enter__(self) -> T:
        with self._lock:
            if not self._users:
                self._value = self._stack.enter_context(self._make())
            self._users += 1
            return self._value

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._stack.close()
