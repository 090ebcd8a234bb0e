"""Describe one batch of files, and write its shard."""

import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from queue import SimpleQueue
from typing import Any, Self

import numpy as np
import pyarrow as pa

from resight.pipeline_lib.corpus.decoder_process import DecoderProcess
from resight.pipeline_lib.corpus.files import FileFailure, FileStat
from resight.pipeline_lib.describe.lanes import Lanes
from resight.pipeline_lib.describe.recipe import Describer
from resight.pipeline_lib.errors import UserError
from resight.pipeline_lib.records import Description, Picture
from resight.pipeline_lib.settings import read_settings
from resight.pipeline_lib.store.catalogue import OUTCOMES, among
from resight.pipeline_lib.store.contents import Contents, fill_shards
from resight.pipeline_lib.store.ledger import write_receipt
from resight.pipeline_lib.store.manifest import ShardFile
from resight.pipeline_lib.store.shard_writer import write_shard

_TEST_CARD = Picture(np.random.default_rng(0).integers(0, 256, (256, 256, 3), np.uint8), (0, 0, 256, 256), 256, 256)


@dataclass(frozen=True, slots=True)
class Job:
    """One content to describe."""

    image: int  # the id it gets
    files: tuple[FileStat, ...]  # copies of each other


@dataclass(frozen=True, slots=True)
class Batch:
    index: Path
    shard_size: int
    jobs: Sequence[Job]


@dataclass(frozen=True, slots=True)
class BatchResult:
    shards: list[ShardFile]
    outcomes: pa.Table  # of `OUTCOMES`


class Workers:
    """A describer, its lanes and a decoding process for each, as a context manager that batches share."""

    def __init__(self, describer: Describer, pixels: int, count: int, on_done: Callable[[], None]) -> None:
        self._describer, self._pixels, self._count, self._on_done = describer, pixels, count, on_done
        self._turn, self._lock, self._stopped = threading.Lock(), threading.Lock(), False

    def __enter__(self) -> Self:
        self._idle: SimpleQueue[DecoderProcess] = SimpleQueue()
        seconds = read_settings().decode_seconds
        with ExitStack() as stack:
            self._decoders = [DecoderProcess(seconds) for _ in range(self._count)]
            for decoder in self._decoders:
                stack.callback(decoder.close)
                self._idle.put(decoder)
            self._lanes = stack.enter_context(Lanes(self._count))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped = True
        for decoder in self._decoders:
            decoder.kill()
        self._stack.close()

    def describe(self, jobs: Sequence[Job]) -> Generator[tuple[Contents | None, list[dict[str, Any]]], None, None]:
        """Each job's contents, unless it failed, and its rows of `OUTCOMES`."""
        with closing(self._in_turn(jobs)) as queued:
            yield from self._lanes.map(self._do, queued)

    def _in_turn(self, jobs: Sequence[Job]) -> Generator[Job, None, None]:
        """One batch has all the lanes until its last job has started, so that it is written as soon as can be."""
        with self._turn:
            yield from jobs

    def _do(self, job: Job) -> tuple[Contents | None, list[dict[str, Any]]]:
        rows: list[dict[str, Any]] = [file._asdict() for file in job.files]
        contents = None
        try:
            sha256, picture = self._decode(job.files[0])
            contents = Contents.of_image(job.image, sha256, self._describe(picture))
        except FileFailure as failure:
            rows = [{**row, "failure": failure.reason, "retry": failure.retry} for row in rows]
        else:
            rows = [{**row, "image": job.image} for row in rows]
            latitude, longitude = picture.position or (None, None)
            rows[0].update(id=job.image, sha256=sha256, width=picture.width, height=picture.height)
            rows[0].update(taken=picture.taken, latitude=latitude, longitude=longitude)
        with self._lock:
            if self._stopped:
                raise InterruptedError("The ingest was stopped.")
            self._on_done()
        return contents, rows

    def _decode(self, file: FileStat) -> tuple[bytes, Picture]:
        decoder = self._idle.get()
        try:
            if self._stopped:
                raise InterruptedError("The ingest was stopped.")
            return decoder.read(file, self._pixels)
        finally:
            self._idle.put(decoder)

    def _describe(self, picture: Picture) -> Description:
        try:
            return self._checked(picture)
        except Exception as error:  # whatever one odd image does to a library must not stop the run
            try:
                self._checked(_TEST_CARD)
            except Exception as cause:
                raise UserError(
                    f"The recipe fails even on a test image ({cause!r:.200}); put that right, and the next run goes "
                    "on from here."
                ) from cause
            raise FileFailure(f"describing it failed: {error!r:.200}", retry=True) from error

    def _checked(self, picture: Picture) -> Description:
        description = self._describer.describe(picture)
        if not np.isfinite(description.vectors).all():
            raise ArithmeticError("its vectors are not finite")
        return description


def describe_batch(batch: Batch, workers: Workers) -> BatchResult:
    """Each shard carries a receipt for its files, so that the next run can adopt it if this one never commits."""
    rows: list[dict[str, Any]] = []

    def described(results: Iterator[tuple[Contents | None, list[dict[str, Any]]]]) -> Iterator[Contents]:
        for contents, outcomes in results:
            rows.extend(outcomes)
            if contents is not None:
                yield contents

    shards = []
    with closing(workers.describe(batch.jobs)) as results:  # a failed write must not keep the next batch waiting
        for contents in fill_shards(described(results), batch.shard_size):
            outcomes = pa.Table.from_pylist(rows, OUTCOMES)
            receipt = write_receipt(outcomes.filter(among(outcomes["image"], pa.array(contents.ids))))
            shards.append(write_shard(batch.index, contents, receipt))
    return BatchResult(shards, pa.Table.from_pylist(rows, OUTCOMES))
