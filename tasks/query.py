"""The query flow's task."""

from collections.abc import Sequence
from pathlib import Path

from resight.pipeline_lib.search.request import Answer, Example, SearchSettings
from resight.pipeline_lib.store.reader import Reader
from resight.tasks.any_path import any_path_task
from resight.tasks.graphs.query import run_queries


@any_path_task("search")
def search(index: Path, examples: Sequence[Example], settings: SearchSettings) -> list[Answer]:
    return list(run_queries(Reader(index.expanduser()), examples, settings))
