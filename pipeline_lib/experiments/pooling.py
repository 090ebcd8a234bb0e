"""The pooling paper's experiments on pooling, the number of proposals and invariance."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from PIL import Image

from resight.pipeline_lib.describe.tensors import MEAN
from resight.pipeline_lib.experiments import published
from resight.pipeline_lib.experiments.study import Study, figures, vary
from resight.pipeline_lib.experiments.table import Chart, Row, Table
from resight.pipeline_lib.records import Picture

COUNTS = (10, 25, 50, 100, 200, 500, "all")
_GREY = tuple(round(255 * mean) for mean in MEAN)  # what the network takes for nothing


def compare_pooling(study: Study) -> Table:
    base = study.plan.pooling
    recipes = {"whole image": vary(base, proposer="whole")}
    recipes |= {f"{pooling} pooled": vary(base, pooling=pooling) for pooling in ("max", "sum", "average")}
    recipes[f"max pooled, {'not ' * base.normalise}normalised"] = vary(
        base, pooling="max", normalise=not base.normalise
    )
    rows: dict[str, Row] = {
        name: {"vector": name, **figures(study.result(recipe), study.headline, "mAP")}
        for name, recipe in recipes.items()
    }
    if printed := published.POOLED.get(study.dataset.benchmark or ""):
        rows["max pooled"]["paper"] = printed[4096]
    chart = Chart("vector", (study.headline, "paper"), study.headline)
    note = "A sum and an average point the same way, so they rank alike."
    title = f"{base.name} against the whole image (pooling paper, sections 2.3 and 3.2)"
    return Table(title, list(rows.values()), [chart], [note])


def vary_pooled_proposals(study: Study) -> Table:
    rows: list[Row] = []
    *_, side = vary(study.plan.pooling, proposals="all").proposer_settings  # so that each count is the top of one list
    for count in reversed(COUNTS):  # the largest first, since the others then find their regions in the cache
        recipe = vary(study.plan.pooling, proposals=count, proposer_side=side)
        counts = [len(vectors) for vectors in study.image_vectors(vary(recipe, pooling="none"))]
        row: Row = {"proposals": count, "regions": float(np.mean(counts))}
        rows.append(row | figures(study.result(recipe), study.headline))
    chart = Chart("regions", (study.headline,), study.headline, log=True)
    note = "Regions are how many an image has on average, once overlaps are rejected."
    return Table("Accuracy against proposals (pooling paper, Fig. 6)", rows[::-1], [chart], [note])


def _rotate(image: Image.Image, degrees: float) -> Image.Image:
    return image.rotate(degrees, Image.Resampling.BILINEAR, expand=True, fillcolor=_GREY)


def _scale(image: Image.Image, factor: float) -> Image.Image:
    """About the centre, in a frame of the same size."""
    scaled = image.resize((max(1, round(image.width * factor)), max(1, round(image.height * factor))))
    frame = Image.new("RGB", image.size, _GREY)
    frame.paste(scaled, ((image.width - scaled.width) // 2, (image.height - scaled.height) // 2))
    return frame


def _shift(image: Image.Image, share: float) -> Image.Image:
    return image.rotate(0, translate=(round(share * image.width), 0), fillcolor=_GREY)


# Each with its amounts, among them the one that changes nothing.
CHANGES: dict[str, tuple[Callable[[Image.Image, float], Image.Image], tuple[float, ...]]] = {
    "rotation in degrees": (_rotate, (0, 15, 45, 90, 180)),
    "scale": (_scale, (0.5, 0.75, 1, 1.5, 2)),
    "shift in widths": (_shift, (0, 0.1, 0.25, 0.4)),
}


def change_picture(picture: Picture, change: str, amount: float) -> Picture:
    return replace(picture, pixels=np.array(CHANGES[change][0](Image.fromarray(picture.pixels), amount)))


def measure_invariance(study: Study) -> Table:
    rows: dict[tuple[str, float], Row] = {
        (change, amount): {"change": change, "amount": amount}
        for change, (_, amounts) in CHANGES.items()
        for amount in amounts
    }
    recipes = {"pooled": study.plan.pooling, "whole": vary(study.plan.pooling, proposer="whole")}
    for name, recipe in recipes.items():
        with study.gallery(study.image_vectors(recipe)) as gallery:
            unchanged = study.query_vectors(recipe)
            for (change, amount), row in rows.items():
                pictures = (change_picture(picture, change, amount) for picture in study.query_pictures(recipe))
                queries = study.query_vectors(recipe, pictures)
                row[name] = figures(study.score(gallery.rank(queries)), study.headline)[study.headline]
                row[f"{name} cosine"] = float((queries * unchanged).sum(axis=1).mean())
    charts = [Chart("amount", tuple(recipes), study.headline, only=("change", change)) for change in CHANGES]
    note = (
        f"Only the queries are changed. The figures are {study.headline}, and the cosine to the unchanged query. "
        "Max-pooled vectors have high cosines with everything, so accuracy is the fairer comparison."
    )
    return Table(
        "Pooled against whole-image vectors under rotation, scaling and shifting", [*rows.values()], charts, [note]
    )
