"""How much memory there is, and how much some work takes."""

import threading
from functools import cache
from pathlib import Path
from typing import Self

import psutil


@cache
def total_memory() -> int:
    """The machine's memory, or the container's if that is less."""
    total, limit = psutil.virtual_memory().total, Path("/sys/fs/cgroup/memory.max")
    text = limit.read_text().strip() if limit.is_file() else ""
    return min(total, int(text)) if text.isdigit() else total


class PeakMemory:
    """A context manager that samples this process's resident memory. `bytes` is the most, and `before` the first."""

    def __enter__(self) -> Self:
        self._process, self._done = psutil.Process(), threading.Event()
        self.bytes = self.before = self._process.memory_info().rss
        self._thread = threading.Thread(target=self._sample, daemon=True)
        self._thread.start()
        return self

    def _sample(self) -> None:
        ended = False
        while not ended:
            ended = self._done.wait(0.02)
            self.bytes = max(self.bytes, self._process.memory_info().rss)

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._thread.join()
