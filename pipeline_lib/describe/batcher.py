"""Gather what many threads ask of a GPU into batches of one shape."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future

from numpy.typing import NDArray

Runner = Callable[[list[NDArray]], Sequence[NDArray]]


class Batcher:
    """Whichever caller finds a runner idle takes along all that wait with the same shape, so nobody waits for company.

    A batch that raises `too_large` is put back, and batches are half as large from then on.
    """

    def __init__(self, runners: Sequence[Runner], most: int, too_large: type[BaseException]) -> None:
        self._idle, self._most, self._too_large = list(runners), most, too_large
        self._waiting: list[tuple[NDArray, Future[NDArray]]] = []
        self._changed = threading.Condition()

    def __call__(self, item: NDArray) -> NDArray:
        result: Future[NDArray] = Future()
        with self._changed:
            self._waiting.append((item, result))
        while True:
            with self._changed:
                self._changed.wait_for(lambda: result.done() or (self._idle and self._waiting))
                if result.done():
                    return result.result()
                runner, shape = self._idle.pop(0), self._waiting[0][0].shape
                batch = [entry for entry in self._waiting if entry[0].shape == shape][: self._most]
                taken = {future for _, future in batch}
                self._waiting = [entry for entry in self._waiting if entry[1] not in taken]
            try:
                self._run(runner, batch)
            finally:
                with self._changed:
                    self._idle.append(runner)
                    self._changed.notify_all()

    def _run(self, runner: Runner, batch: list[tuple[NDArray, Future[NDArray]]]) -> None:
        try:
            outputs = runner([item for item, _ in batch])
        except BaseException as error:  # each caller gets it, as if it had run alone
            if isinstance(error, self._too_large) and len(batch) > 1:
                with self._changed:
                    self._most, self._waiting = len(batch) // 2, batch + self._waiting
            else:
                for _, future in batch:
                    future.set_exception(error)
        else:
            for (_, future), output in zip(batch, outputs, strict=True):
                future.set_result(output)
