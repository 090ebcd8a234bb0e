"""A folder of photos and its index, for the tests of ingest and upkeep.

`Library.ingest` takes the flow's steps without Prefect, and its runs share one decoding process, so that each costs
milliseconds.
"""

import atexit
import itertools
import os
from functools import cache
from unittest import mock

import numpy as np

import resight
from resight.pipeline_lib.corpus.decoder_process import DecoderProcess
from resight.pipeline_lib.ingest import batch
from resight.pipeline_lib.ingest.request import IngestRequest
from resight.pipeline_lib.ingest.run import open_ingestion
from tests.photos import write_photo

SMALL = {"recipe": "swatch", "batch_size": 3, "shard_size": 25, "workers": 1}  # five images fill a shard
_EXAMPLE = np.random.default_rng(0).integers(0, 256, (8, 8, 3), np.uint8)


@cache
def _shared_decoder():
    decoder = DecoderProcess(60)
    atexit.register(decoder.close)
    return mock.Mock(read=decoder.read)


def counts(report):
    """The counts that are not zero."""
    names = ("added", "unchanged", "moved", "removed", "failed", "described")
    return {name: getattr(report, name) for name in names if getattr(report, name)}


def contents(folder):
    return {str(file.relative_to(folder)): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


class Library:
    def __init__(self, root, index="index"):
        self.root, self.photos, self.index = root, root / "photos", root / index
        self._seeds, self._builds = itertools.count(), itertools.count()

    def write(self, *names):
        """New photos, each unlike any other, at these paths from `photos`."""
        return [write_photo(self.photos / name, next(self._seeds)) for name in names]

    def fill(self, count, folder="."):
        return self.write(*(f"{folder}/{number:02}.png" for number in range(count)))

    def request(self, *sources, **options):
        return IngestRequest(tuple(map(str, sources)), **{"index": str(self.index), **SMALL, **options})

    def ingest(self, *sources, after_plan=lambda: None, **options):
        """Of `photos`, unless other sources are named."""
        return self.run(self.request(*(sources or [self.photos]), **options), after_plan)

    def refresh(self, **options):
        """Of all the sources that the index knows."""
        return self.run(self.request(**options))

    @staticmethod
    def run(request, after_plan=lambda: None):
        shared = mock.patch.object(batch, "DecoderProcess", lambda _: _shared_decoder())
        with shared, open_ingestion(request, lambda *_: None) as ingestion:
            after_plan()
            if ingestion.images:
                ingestion.load()
                ingestion.commit()
                with ingestion.workers(1) as workers:
                    for each in ingestion.batches():
                        ingestion.record(batch.describe_batch(each, workers))
            ingestion.pack()
            return ingestion.report()

    def hits(self, index=None):
        """Every file that a search can find, with its score and box, in order."""
        return resight.open(index or self.index, workers=1).search(_EXAMPLE, k=10_000)

    def found(self, index=None):
        return sorted(os.path.relpath(hit.path, self.photos) for hit in self.hits(index))

    def fresh_hits(self, *sources):
        index = self.root / f"fresh-{next(self._builds)}"
        self.ingest(*sources, index=str(index), batch_size=200, shard_size=100_000)
        return self.hits(index)

    def status(self):
        return resight.status(self.index)

    def sources(self):
        return [os.path.relpath(source.path, self.root) for source in self.status().sources]
