"""The query flow's task."""

from collections.abc import Sequence
from pathlib import Path

from prefect import task
from prefect.cache_policies import NO_CACHE

from resight.pipeline_lib.search.request import Answer, Example, SearchSettings
from resight.pipeline_lib.store.reader import Reader
from resight.tasks.graphs.query import run_queries


@task(name="search", cache_policy=NO_CACHE, persist_result=False)
def search(index: Path, examples: Sequence[Example], settings: SearchSettings) -> list[Answer]:
    return list(run_queries(Reader(index.expanduser()), examples, settings))
