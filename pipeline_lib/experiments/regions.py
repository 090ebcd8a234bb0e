"""Experiments on regions: who proposes them, how many are kept, and what describing them from one pass costs."""

from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from resight.pipeline_lib.describe.colour import planes_of
from resight.pipeline_lib.describe.crop_recipe import CropRecipe
from resight.pipeline_lib.describe.selection import select_regions
from resight.pipeline_lib.errors import UserError
from resight.pipeline_lib.experiments import published
from resight.pipeline_lib.experiments.study import TIMED_IMAGES, Study, figures, median_seconds, vary
from resight.pipeline_lib.experiments.table import Chart, Row, Table

COUNTS = (1, 5, 10, 20, 50, 100)
_SECONDS = "s an image"
_TIMING_NOTE = f"Times are the median of {TIMED_IMAGES} images, already decoded, with no cache."


def compare_proposers(study: Study) -> Table:
    rows: list[Row] = []
    notes = [_TIMING_NOTE]
    for name in study.plan.proposers:
        recipe = vary(study.plan.colour, proposer=name)
        try:
            study.describers.proposer(recipe)
        except UserError as error:
            notes.append(f"{name} is left out: {error}")
            continue
        row: Row = {"proposer": name, **figures(study.result(recipe), study.headline, "mP@10")}
        regions = fmean(len(vectors) for vectors in study.image_vectors(recipe))
        rows.append(row | {"regions": regions, _SECONDS: study.seconds_to_describe(recipe)})
    charts = [Chart("proposer", (column,), column) for column in (study.headline, "mP@10", _SECONDS)]
    return Table(f"Proposer against proposer for {study.plan.colour.name} (colour paper, Fig. 8)", rows, charts, notes)


def vary_proposals(study: Study) -> Table:
    base, rows = study.plan.colour, []
    printed = published.PROPOSALS.get(study.dataset.benchmark or "", {})
    for count in reversed(COUNTS):  # the largest first, since the others then find their regions in the cache
        recipe = vary(base, proposals=count, every=1)
        row: Row = {"proposals": count, **figures(study.result(recipe), study.headline, "mP@10")}
        row[_SECONDS] = study.seconds_to_describe(recipe)
        rows.append(row | ({"paper mP@10": printed[count]} if count in printed else {}))
    charts = [
        Chart("proposals", ("mP@10", "paper mP@10"), "mP@10", log=True),
        *(Chart("proposals", (column,), column, log=True) for column in (study.headline, _SECONDS)),
    ]
    title = f"P@10 and time against proposals for {base.name} with {base.proposer} (colour paper, Fig. 9)"
    return Table(title, rows[::-1], charts, [_TIMING_NOTE])


def compare_fast_path(study: Study) -> Table:
    rows: list[Row] = []
    for base in (study.plan.colour, study.plan.pooling):
        exact, fast = (vary(base, regions=regions) for regions in ("crop", "roi-align"))
        exact_row, fast_row = (_try_path(study, recipe) for recipe in (exact, fast))
        fast_row["times faster"] = float(exact_row[_SECONDS]) / float(fast_row[_SECONDS])
        fast_row |= _agreement(_rank_each_image(study, exact), _rank_each_image(study, fast))
        pairs = zip(study.image_vectors(exact), study.image_vectors(fast), strict=True)
        fast_row["cosine"] = fmean(float((one * other).sum(axis=1).mean()) for one, other in pairs)
        rows += [exact_row, fast_row]
    notes = [
        f"{_TIMING_NOTE} They leave out the proposer, which both paths share.",
        "Spearman, same best and same five compare the two rankings of the other images, with each image as a query. "
        "Cosine is between the two paths' vectors for the same region, or for the same image once pooled.",
    ]
    charts = [Chart("path", (column,), column) for column in (study.headline, _SECONDS)]
    return Table("One pass and roi_align against a pass for each crop", rows, charts, notes)


def _try_path(study: Study, recipe: CropRecipe) -> Row:
    proposer, extractor = study.describers.proposer(recipe), study.describers.extractor(recipe)
    accuracy = figures(study.result(recipe), study.headline, "mAP@threshold")
    jobs = [
        (picture.pixels, select_regions(proposer.propose(picture.pixels), recipe))
        for picture in study.timed_pictures(recipe)
    ]
    seconds = median_seconds(lambda job: extractor.extract(*job, planes_of(recipe), recipe), jobs)
    regions = fmean(len(boxes) for _, boxes in jobs)
    return {"path": f"{recipe.name}, {recipe.regions}", "regions": regions, **accuracy, _SECONDS: seconds}


def _rank_each_image(study: Study, recipe: CropRecipe) -> list[NDArray[np.intp]]:
    """For each image as a query, the order of the others."""
    queries = study.query_vectors(recipe, study.pictures(recipe, study.dataset.images))
    with study.gallery(study.image_vectors(recipe)) as gallery:
        return [ranking.images[ranking.images != place] for place, ranking in enumerate(gallery.rank(queries))]


def _agreement(exact: list[NDArray[np.intp]], fast: list[NDArray[np.intp]]) -> Row:
    pairs = list(zip(exact, fast, strict=True))
    return {
        "Spearman": fmean(spearman(one, other) for one, other in pairs),
        "same best": 100 * fmean(one[0] == other[0] for one, other in pairs),
        "same five": 100 * fmean(np.isin(one[:5], other[:5]).mean() for one, other in pairs),
    }


def spearman(one: NDArray[np.intp], other: NDArray[np.intp]) -> float:
    """The rank correlation of two orders of the same images."""
    count = len(one)
    return 1 - 6 * float(np.square(one.argsort() - other.argsort()).sum()) / max(count**3 - count, 1)
