"""The whole query, from example images to hits. The Python API, the command line and the query flow all call it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from operator import attrgetter

import numpy as np
from dask.system import CPU_COUNT
from numpy.typing import NDArray

from resight.pipeline_lib.corpus.decode import load_picture
from resight.pipeline_lib.describe.lanes import Lanes
from resight.pipeline_lib.describe.loading import describer_of, recipe_of
from resight.pipeline_lib.describe.recipe import Recipe
from resight.pipeline_lib.errors import UserError
from resight.pipeline_lib.records import Hits, Picture, Progress, Query
from resight.pipeline_lib.search.hits import Match, best_of, hits_of, matches_of, region_query
from resight.pipeline_lib.search.probes import Probes
from resight.pipeline_lib.search.request import Answer, Example, SearchSettings
from resight.pipeline_lib.search.stride_expansion import DEFAULT_STRIDE, expand_by_stride
from resight.pipeline_lib.store.manifest import Manifest
from resight.pipeline_lib.store.reader import Reader, Snapshot
from resight.tasks.graphs.rerank import SecondStage
from resight.tasks.graphs.scan import queries_at_once, scan_index


def run_queries(
    reader: Reader,
    queries: Sequence[Example | Sequence[Example]],
    settings: SearchSettings,
    progress: Progress = lambda *_: None,
) -> Iterator[Answer]:
    """One answer for each query, in order. A query is one example, or several of the same thing.

    Many share each pass over the index, and a bad example costs only itself.
    """
    manifest = reader.snapshot().manifest
    recipe = recipe_of(reader.index, manifest)
    settings.check_for(recipe)
    held = settings.limit and max(settings.limit, 0 if settings.rerank == "all" else settings.rerank or 0)
    step = min(32 if recipe.shortlist else 256, queries_at_once(manifest, held))
    for first in range(0, len(queries), step):
        groups = [[query] if isinstance(query, Example) else query for query in queries[first : first + step]]
        described = iter(_describe(reader, manifest, recipe, list(chain(*groups)), settings))
        outcomes = [list(islice(described, len(group))) for group in groups]
        sound = [[item for item in items if isinstance(item, Query)] for items in outcomes]
        search = partial(_search, manifest, recipe, list(filter(None, sound)), settings, progress)
        found = iter(reader.read(search) if any(sound) else ())
        for items, examples in zip(outcomes, sound, strict=True):
            faults = {number: item for number, item in enumerate(items) if isinstance(item, str)}
            yield Answer(next(found) if examples else Hits(), faults)


def _describe(
    reader: Reader, manifest: Manifest, recipe: Recipe, examples: Sequence[Example], settings: SearchSettings
) -> list[Query | str]:
    """Each example's query, or what is wrong with it. A lone bad one is refused before any network is loaded."""

    def decode(example: Example) -> Picture | str:
        try:
            return load_picture(example.image, pixels=recipe.query_pixels, box=example.box)
        except UserError as error:
            return str(error)

    def describe(item: Example | Picture | str) -> Query | str:
        picture = decode(item) if isinstance(item, Example) else item
        return picture if isinstance(picture, str) else describer.describe_query(picture)

    first = decode(examples[0])
    if isinstance(first, str) and len(examples) == 1:
        return [first]
    describer = describer_of(reader.index, manifest, settings.device)
    with Lanes(min(settings.workers or CPU_COUNT, len(examples))) as lanes:
        return list(lanes.map(describe, [first, *islice(examples, 1, None)]))


def _search(
    described_for: Manifest,
    recipe: Recipe,
    queries: list[list[Query]],
    settings: SearchSettings,
    progress: Progress,
    snapshot: Snapshot,
) -> list[Hits]:
    if not snapshot.manifest.holds_vectors_like(described_for):
        raise UserError(f"The index {snapshot.index} was replaced by another during the search; search again.")
    least = recipe.min_score if settings.min_score is None else settings.min_score
    scan = partial(_first_stage, snapshot, settings)

    def expanded(examples: list[Query]) -> list[Match]:
        def search(origin: Match | None, count: int) -> list[Match]:
            return scan([examples if origin is None else [region_query(snapshot, origin)]], count, least=least)[0]

        return expand_by_stride(search, attrgetter("id"), settings.limit, settings.stride or DEFAULT_STRIDE)

    counts = [0] * len(queries)
    if recipe.shortlist and settings.rerank != 0:
        floor = -math.inf if least is None else least
        stage = SecondStage(snapshot, recipe, settings, floor, scan, progress)
        matches, counts = map(list, zip(*stage.search(queries), strict=True))
    else:
        matches = list(map(expanded, queries)) if settings.expand else scan(queries, settings.limit, least=least)
    return list(map(Hits, hits_of(snapshot, matches, settings.limit), counts))


def _first_stage(
    snapshot: Snapshot,
    settings: SearchSettings,
    queries: Sequence[Sequence[Query]],
    k: int | None,
    eligible: NDArray[np.bool_] | None = None,
    least: float | None = None,
    less: float = 0,
) -> list[list[Match]]:
    """Each query's best images. An image scores as it does for the example that suits it best."""
    probes = Probes.of_queries(list(chain(*queries)))
    rankings = scan_index(snapshot, probes, k, least, eligible, settings.workers, settings.fast, settings.device)
    found = (matches_of(snapshot, replace(each, scores=each.scores.astype(float) - less)) for each in rankings)
    return [next(found) if len(examples) == 1 else best_of(islice(found, len(examples)))[:k] for examples in queries]
