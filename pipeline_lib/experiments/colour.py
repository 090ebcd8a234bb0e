"""The colour paper's experiments on descriptors, the threshold and query expansion."""

from itertools import product
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from resight.pipeline_lib.describe.crop_recipe import RECIPES, CropRecipe
from resight.pipeline_lib.evaluate.metrics import average_precision_at
from resight.pipeline_lib.evaluate.scoring import Ranking, SetupResult
from resight.pipeline_lib.experiments import published
from resight.pipeline_lib.experiments.sampling import spread
from resight.pipeline_lib.experiments.study import Study, figures, median_seconds, vary
from resight.pipeline_lib.experiments.table import Chart, Row, Table
from resight.pipeline_lib.search.stride_expansion import DEFAULT_STRIDE

THRESHOLDS = (0.6, 0.75, 0.8, 0.9)  # section III-C3
STRIDES = (1, 2, 3, 5, 7, 10)
_TIMED_QUERIES = 20
_MOST_K = 100  # in the curve of mAP against K


def descriptor(study: Study, name: str) -> CropRecipe:
    """The plan's colour recipe with the named descriptor."""
    return vary(study.plan.colour, **RECIPES[name].model_dump(include={"name", "colour", "transform"}))


def compare_descriptors(study: Study) -> Table:
    rows: list[Row] = []
    for name in study.plan.descriptors:
        recipe = descriptor(study, name)
        first = next(study.query_pictures(recipe))
        size = study.query_vectors(recipe, [first]).shape[1]
        rows.append({"descriptor": name, "values": size, **study.measures(study.result(recipe))})
    at_k = [f"mAP@{k}" for k in study.cuts]
    if "ne-c" in study.plan.descriptors:
        expanded = _expanded(study, descriptor(study, "ne-c"), study.cuts[-1])
        rows.append({"descriptor": published.EXPANDED, **figures(expanded, f"mP@{study.cuts[0]}", *at_k)})

    benchmark = study.dataset.benchmark or ""
    for row in rows:
        printed = published.COLOUR.get(benchmark, {}).get(str(row["descriptor"]), {})
        row |= {f"paper {measure}": figure for measure, figure in printed.items()}
    notes = ["mAP@K is Eq. 5, which divides by K; mAP@threshold takes K as the number of hits above the threshold."]
    notes += [published.COLOUR_NOTES[benchmark]] if benchmark in published.COLOUR_NOTES else []
    charts = [Chart("descriptor", (measure, f"paper {measure}"), measure) for measure in (study.headline, *at_k)]
    return Table("Descriptor against descriptor (colour paper, Tables 1 to 6 and 8)", rows, charts, notes)


def compare_readings(study: Study) -> Table:
    rows: list[Row] = []
    for name in study.plan.descriptors:
        recipe = descriptor(study, name)
        entries = ["replicated", "zeroed"] if recipe.colour != "raw" else [recipe.entry]
        transforms = ["pixels", "features"] if recipe.colour not in ("raw", "channels") else [recipe.transform]
        for entry, transform in product(entries, transforms):
            chosen = [reading for reading, of in ((entry, entries), (transform, transforms)) if len(of) > 1]
            result = study.result(vary(recipe, entry=entry, transform=transform))
            rows.append({"reading": ", ".join([name, *chosen]), **study.measures(result)})
    measure = f"mAP@{study.cuts[-1]}"
    note = "Eq. 1 is orthonormal, so on features ne-o has the cosines of ne-c. The paper's two differ."
    return Table("The points that the colour paper leaves open", rows, [Chart("reading", (measure,), measure)], [note])


def vary_threshold(study: Study) -> Table:
    recipe = study.plan.colour
    rows: list[Row] = []
    measures = ("P@threshold", "R@threshold", "mAP@threshold")
    with study.gallery(study.image_vectors(recipe)) as gallery:
        queries = study.query_vectors(recipe)
        for threshold in THRESHOLDS:
            result = study.score(gallery.rank(queries, min_score=threshold), threshold)
            hits = fmean(query.passed or 0 for query in result.queries)
            rows.append({"threshold": threshold, "hits a query": hits, **figures(result, *measures)})
    charts = [Chart("threshold", measures, "per cent"), Chart("threshold", ("hits a query",), "hits a query")]
    note = "The measures are the precision, the recall and Eq. 5 of the hits that reach the threshold."
    return Table(f"The threshold of {recipe.name} (colour paper, Eq. 3)", rows, charts, [note])


def vary_k(study: Study) -> Table:
    most = min(study.most_positives, _MOST_K)
    results = {name: study.result(descriptor(study, name)) for name in ("ne-raw", "ne-c")}
    results[published.EXPANDED] = _expanded(study, descriptor(study, "ne-c"), most)
    rows: list[Row] = []
    for k in sorted({1, 2, 3, 4, *range(5, most, 5), most} & set(range(most + 1))):
        row: Row = {"K": k}
        for name, result in results.items():
            row[name] = 100 * fmean(average_precision_at(query.ranks, k) for query in result.queries)
        for name in results:
            printed = published.COLOUR.get(study.dataset.benchmark or "", {}).get(name, {})
            row |= {f"paper {name}": printed[f"mAP@{k}"]} if f"mAP@{k}" in printed else {}
        rows.append(row)
    chart = Chart("K", (*results, *(f"paper {name}" for name in results)), "mAP@K (Eq. 5)")
    return Table("mAP against K (colour paper, Fig. 10)", rows, [chart])


def vary_stride(study: Study) -> Table:
    recipe, k = study.plan.colour, study.cuts[-1]
    measure, rows = f"mAP@{k}", []
    with study.gallery(study.image_vectors(recipe)) as gallery:
        queries = study.query_vectors(recipe)
        timed = [query[None] for query in spread(list(queries), _TIMED_QUERIES)]  # alone, so that none shares a search
        for stride in sorted({min(stride, k) for stride in STRIDES} | {k}):

            def run(some: NDArray[np.float32], stride: int = stride) -> list[Ranking]:
                return list(gallery.rank_expanded(some, k, stride, recipe.min_score))

            result = study.score(run(queries))
            rows.append({"stride": stride, **figures(result, measure), "ms a query": 1000 * median_seconds(run, timed)})
    charts = [Chart("stride", (column,), column, log=True) for column in (measure, "ms a query")]
    notes = [
        f"A stride of {k} is a plain search, if that many hits pass the threshold.",
        f"Times are the median of {len(timed)} queries, already described.",
    ]
    return Table(f"Stride against accuracy and time for {recipe.name} (colour paper, Fig. 13)", rows, charts, notes)


def _expanded(study: Study, recipe: CropRecipe, k: int) -> SetupResult:
    with study.gallery(study.image_vectors(recipe)) as gallery:
        return study.score(gallery.rank_expanded(study.query_vectors(recipe), k, DEFAULT_STRIDE, recipe.min_score))
