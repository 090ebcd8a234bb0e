"""One ingest from its plan to its report. It does not know what runs its batches."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import count, groupby
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from resight.pipeline_lib.corpus.changes import plan_changes
from resight.pipeline_lib.corpus.files import FileStat
from resight.pipeline_lib.corpus.sources import find_scope, guard, sources_after
from resight.pipeline_lib.corpus.walk import list_images
from resight.pipeline_lib.describe.loading import describer_of
from resight.pipeline_lib.ingest.request import Estimate, Failure, IngestReport, IngestRequest
from resight.pipeline_lib.ingest.setup import set_up
from resight.pipeline_lib.records import Progress
from resight.pipeline_lib.settings import read_settings
from resight.pipeline_lib.store.catalogue import FILES, IMAGES, among, beneath, fitted, look_up, mask, with_column
from resight.pipeline_lib.store.ledger import Ledger, open_ledger

if TYPE_CHECKING:  # a run with nothing to describe never loads these
    from resight.pipeline_lib.ingest.batch import Batch, BatchResult, Job, Workers

_SAMPLE = 4  # images for each worker that a dry run describes


class Ingestion:
    """Making one plans the run. Nothing is written before `commit`."""

    def __init__(self, ledger: Ledger, request: IngestRequest, progress: Progress) -> None:
        self.request, self._ledger, self._progress = request, ledger, progress
        self._recipe = set_up(ledger, request)
        self._commit_seconds, self._committed_at = read_settings().commit_seconds, time.monotonic()
        self._plan()
        self._first_id = ledger.manifest.next_id
        self._contents = self._changes.todo["content"].to_numpy()
        self.images = int(self._contents[-1]) + 1 if len(self._contents) else 0  # to describe
        self._results: list[BatchResult] = []
        self._failures = [self._changes.failures]
        self._described = 0

    def _plan(self) -> None:
        ledger, request = self._ledger, self.request
        manifest, catalogue = ledger.manifest, ledger.catalogue
        scope = find_scope(request.sources, manifest.sources, request.prune)
        listing = list_images(scope.folders, scope.files, manifest.excludes, ledger.index)
        self._changes = changes = plan_changes(listing, scope.places, catalogue, self._progress)
        indexed = catalogue.files["path"].filter(catalogue.files["image"].is_valid())
        guard(scope, listing, indexed, changes.dropped, request.prune)
        away = [link for link in listing.dangling if beneath(indexed, [os.fsencode(link)]).any()]
        unreadable = {**listing.unreadable, **dict.fromkeys(away, "it links to something that is not there")}
        self._unreadable = [Failure(*item) for item in sorted(unreadable.items())]
        self._passed_over = dict(listing.passed_over.most_common())
        # What an interrupted run described is in the catalogue by now, but it is this run that adds it.
        paths = ledger.adopted["path"]
        adopted = among(paths, listing.files["path"]) & ~among(paths, changes.todo["path"])
        adopted &= ~among(paths, changes.settled["path"])
        self._adopted = int(adopted.sum())
        catalogue = catalogue.changed(changes.settled, changes.vanished, IMAGES.empty_table())
        if len(changes.removals):
            catalogue = replace(catalogue, removals=pa.concat_tables([catalogue.removals, changes.removals]))
        ledger.catalogue = catalogue
        ledger.manifest = replace(manifest, sources=sources_after(scope, manifest.sources))

    def load(self) -> None:
        """Load the recipe's networks. A new index takes their fingerprint, and any other must have it."""
        ledger = self._ledger
        self._describer = describer_of(ledger.index, ledger.manifest, self.request.device)
        ledger.manifest = replace(ledger.manifest, fingerprint=self._describer.fingerprint)

    def workers(self, cores: int) -> "Workers":
        from resight.pipeline_lib.ingest.batch import Workers

        done, total = count(1), self.images
        self._progress("Describing", 0, total)
        lanes = min(self.request.workers or cores, total)
        return Workers(self._describer, self._recipe.pixels, lanes, lambda: self._progress("Describing", next(done), total))

    def batches(self) -> Iterator["Batch"]:
        from resight.pipeline_lib.ingest.batch import Batch

        size, ledger = self.request.batch_size, self._ledger
        for first in range(0, self.images, size):
            yield Batch(ledger.index, ledger.manifest.shard_size, self._jobs(first, first + size))

    def _jobs(self, first: int, stop: int) -> "list[Job]":
        from resight.pipeline_lib.ingest.batch import Job

        top, end = np.searchsorted(self._contents, [first, stop])
        groups = groupby(self._changes.todo[top:end].to_pylist(), lambda row: row.pop("content"))
        return [Job(self._first_id + content, tuple(FileStat(**row) for row in rows)) for content, rows in groups]

    def record(self, result: "BatchResult") -> None:
        self._results.append(result)
        self._failures.append(fitted(result.outcomes.filter(result.outcomes["failure"].is_valid()), FILES))
        self._described += sum(shard.images for shard in result.shards)

    @property
    def commit_is_due(self) -> bool:
        return time.monotonic() - self._committed_at >= self._commit_seconds

    def commit(self) -> None:
        """Make the plan, and the batches recorded so far, searchable."""
        ledger = self._ledger
        if self._results:
            outcomes = pa.concat_tables(result.outcomes for result in self._results)
            # A file that could not be read just now keeps the image it had.
            had = look_up(outcomes["path"], ledger.catalogue.files, "path", "image")
            outcomes = with_column(outcomes, "image", pc.if_else(mask(outcomes["retry"]), had, outcomes["image"]))
            ledger.add([shard for result in self._results for shard in result.shards], outcomes)
            self._results = []
        ledger.commit()
        self._committed_at = time.monotonic()

    def pack(self) -> None:
        """Commit, forget the images whose time is up, and pack the shards if there is anything to gain."""
        ledger = self._ledger
        self.commit()
        before = ledger.catalogue
        ledger.catalogue = before.expired(self.request.prune)
        if ledger.catalogue is not before or ledger.manifest.needs_packing:
            ledger.pack(thorough=self.request.prune)

    def estimate(self, cores: int) -> Estimate:
        """Time and disk for the whole plan, from describing a few of its images and keeping nothing."""
        if not self.images:
            return Estimate(0, 0)
        from resight.pipeline_lib.ingest.batch import Workers

        self.load()
        lanes = min(self.request.workers or cores, self.images)
        picks = np.unique(np.linspace(0, self.images - 1, _SAMPLE * lanes).astype(int))
        jobs = [job for pick in picks.tolist() for job in self._jobs(pick, pick + 1)]
        with Workers(self._describer, self._recipe.pixels, lanes, lambda: None) as workers:
            list(workers.describe(jobs[:lanes]))  # the first of each lane pays for starting up
            started = time.monotonic()
            size = sum(contents.nbytes for contents, _ in workers.describe(jobs) if contents)
            seconds = time.monotonic() - started
        return Estimate(round(seconds * self.images / len(jobs), 1), size * self.images // len(jobs))

    def report(self, estimate: Estimate | None = None) -> IngestReport:
        changes, failed = self._changes, pa.concat_tables(self._failures).sort_by("path")
        return IngestReport(
            added=changes.added + self._adopted + len(changes.todo) - (len(failed) - len(changes.failures)),
            unchanged=changes.unchanged - self._adopted,
            moved=changes.moved,
            removed=len(changes.dropped),
            failed=len(failed),
            failures=[Failure(os.fsdecode(row["path"]), row["failure"]) for row in failed.to_pylist()],
            described=self._described,
            kept_out=changes.kept_out,
            passed_over=self._passed_over,
            unreadable=self._unreadable,
            estimate=estimate,
        )


@contextmanager
def open_ingestion(request: IngestRequest, progress: Progress, *, dry_run: bool = False) -> Iterator[Ingestion]:
    """Lock the index and plan the run. A dry run takes no lock, and cannot commit."""
    index = Path(request.index)
    if dry_run:
        yield Ingestion(Ledger(index, None), request, progress)
    else:
        with open_ledger(index, "resight ingest", create=True) as ledger:
            yield Ingestion(ledger, request, progress)
