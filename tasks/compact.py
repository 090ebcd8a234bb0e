"""The compaction flow's task."""

from pathlib import Path

from prefect import task
from prefect.cache_policies import NO_CACHE

from resight.pipeline_lib.store import compaction
from resight.pipeline_lib.store.compaction import CompactReport


@task(name="compact", cache_policy=NO_CACHE, persist_result=False)
def compact(index: Path, prune: bool) -> CompactReport:
    return compaction.compact(index, prune)
