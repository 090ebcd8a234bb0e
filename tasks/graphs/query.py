"""The whole query, from example images to hits. The Python API, the command line and the query flow all call it."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from operator import attrgetter

from dask.system import CPU_COUNT

from resight.pipeline_lib.corpus.decode import load_picture
from resight.pipeline_lib.describe.lanes import Lanes
from resight.pipeline_lib.describe.loading import describer_of, recipe_of
from resight.pipeline_lib.describe.recipe import Recipe
from resight.pipeline_lib.errors import UserError
from resight.pipeline_lib.records import Hit, Picture, Query
from resight.pipeline_lib.search.hits import Match, hits_of, matches_of, region_query
from resight.pipeline_lib.search.probes import Probes
from resight.pipeline_lib.search.request import Answer, Example, SearchSettings
from resight.pipeline_lib.search.stride_expansion import DEFAULT_STRIDE, expand_by_stride
from resight.pipeline_lib.store.manifest import Manifest
from resight.pipeline_lib.store.reader import Reader, Snapshot
from resight.tasks.graphs.scan import queries_at_once, scan_index


def run_queries(reader: Reader, examples: Sequence[Example], settings: SearchSettings) -> Iterator[Answer]:
    """One answer for each example, in order. Many share each pass over the index; a bad one costs only its own."""
    manifest = reader.snapshot().manifest
    recipe = recipe_of(reader.index, manifest)
    if settings.expand and recipe.heads:
        raise UserError(f"The recipe {recipe.name} has no expansion; leave out --expand.")
    step = min(256, queries_at_once(manifest, settings.limit))
    for first in range(0, len(examples), step):
        described = _describe(reader, manifest, recipe, examples[first : first + step], settings)
        queries = [query for query in described if isinstance(query, Query)]
        found = iter(reader.read(partial(_search, manifest, recipe, queries, settings)) if queries else ())
        yield from (Answer(next(found)) if isinstance(query, Query) else Answer([], query) for query in described)


def _describe(
    reader: Reader, manifest: Manifest, recipe: Recipe, examples: Sequence[Example], settings: SearchSettings
) -> list[Query | str]:
    """Each example's query, or what is wrong with it. A lone bad one is refused before any network is loaded."""

    def decode(example: Example) -> Picture | str:
        try:
            return load_picture(example.image, pixels=recipe.pixels, box=example.box)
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
    described_for: Manifest, recipe: Recipe, queries: list[Query], settings: SearchSettings, snapshot: Snapshot
) -> list[list[Hit]]:
    if not snapshot.manifest.holds_vectors_like(described_for):
        raise UserError(f"The index {snapshot.index} was replaced by another during the search; search again.")
    least = recipe.min_score if settings.min_score is None else settings.min_score

    def scan(queries: list[Query], k: int | None) -> list[list[Match]]:
        rankings = scan_index(snapshot, Probes.of_queries(queries), k, least, workers=settings.workers)
        return [matches_of(snapshot, ranking) for ranking in rankings]

    def expanded(query: Query) -> list[Match]:
        def search(origin: Match | None, count: int) -> list[Match]:
            return scan([query if origin is None else region_query(snapshot, origin)], count)[0]

        return expand_by_stride(search, attrgetter("id"), settings.limit, settings.stride or DEFAULT_STRIDE)

    matches = list(map(expanded, queries)) if settings.expand else scan(queries, settings.limit)
    return hits_of(snapshot, matches, settings.limit)
