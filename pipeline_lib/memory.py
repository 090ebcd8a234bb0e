"""How much memory there is, and how much some work takes."""

import threading
from functools import cache
from pathlib import Path
from typing import Self

import psutil


@cache
def total_memory() -> int:
    """The machine's memory, or the limit of a container, job or service that this process is in, if that is less."""
    limits = [psutil.virtual_memory().total]
    for line in _text(Path("/proc/self/cgroup")).splitlines():
        _, controller, group = line.split(":", 2)
        if name := {"": "memory.max", "memory": "memory.limit_in_bytes"}.get(controller):
            folder = Path(group.lstrip("/"))
            texts = (_text(Path("/sys/fs/cgroup", controller, each, name)) for each in (folder, *folder.parents))
            limits += [int(text) for text in texts if text.isdigit()]
    return min(limits)


def _text(file: Path) -> str:
    try:
        return file.read_text().strip()
    except OSError:
        return ""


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
