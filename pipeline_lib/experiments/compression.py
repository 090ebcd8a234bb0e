"""The pooling paper's experiments on PCA, ITQ and fine-tuning."""

import numpy as np
from numpy.typing import NDArray

from resight.pipeline_lib.corpus.decode import load_picture
from resight.pipeline_lib.describe.crop_recipe import CropRecipe
from resight.pipeline_lib.experiments import published
from resight.pipeline_lib.experiments.cache import key_of
from resight.pipeline_lib.experiments.study import Study, figures, vary
from resight.pipeline_lib.experiments.table import Chart, Row, Table
from resight.pipeline_lib.fit.classes import count_seen, gather_classes
from resight.pipeline_lib.fit.finetune import finetune
from resight.pipeline_lib.fit.itq import fit_itq
from resight.pipeline_lib.fit.pca import Components, find_components, fit_pca
from resight.pipeline_lib.fit.projection import Projection
from resight.pipeline_lib.fit.schedule import Schedule

_REGIONS_AN_IMAGE = 25  # in the sample to fit to: more images teach more than more regions of the same ones
_UNCOMPRESSED = "uncompressed"


def vary_size(study: Study) -> Table:
    rows, notes = _curves(study, study.plan.pooling)
    printed = published.POOLED.get(study.dataset.benchmark or "", {})
    for size in printed.keys() & rows.keys():
        rows[size]["paper PCA"] = printed[size]
    chart = Chart("size", ("PCA", "ITQ", "paper PCA"), study.headline, log=True)
    title = f"{study.headline} against PCA values and ITQ bits (pooling paper, Tables 1 to 4 and Fig. 5)"
    return Table(title, list(rows.values()), [chart], notes)


def compare_finetuning(study: Study) -> Table:
    plan, source = study.plan, study.training or study.dataset
    examples, schedule = gather_classes(source), Schedule(patches=plan.patches)
    start = study.describers.extractor(plan.pooling).fingerprint
    run = key_of(start, plan.pooling.model_dump_json(), list(examples.classes), examples.digests, schedule)
    trained = finetune(
        plan.pooling,
        examples,
        plan.cache / f"finetuned-{run.hex()}",
        schedule,
        device=plan.device,
        on_step=lambda done, loss: study.progress("fine-tuning", done, schedule.steps),
    )
    rows, notes = _curves(study, plan.pooling)
    tuned, _ = _curves(study, vary(plan.pooling, weights=str(trained.weights)))
    for size in rows.keys() & tuned.keys():
        rows[size] |= {f"{column} tuned": figure for column, figure in tuned[size].items() if column != "size"}
    seen, count = count_seen(frozenset(examples.digests), study.dataset)
    notes.append(
        f"Tuned on {plan.patches:,} patches of {len(examples.classes)} classes of {source.name}. "
        f"{seen} of the {count} test images were among those trained on."
    )
    charts = [Chart("size", (kind, f"{kind} tuned"), study.headline, log=True) for kind in ("PCA", "ITQ")]
    title = f"{study.headline} before and after fine-tuning (pooling paper, Figs. 7 to 10)"
    return Table(title, list(rows.values()), charts, [*notes, *examples.notes])


def _curves(study: Study, recipe: CropRecipe) -> tuple[dict[int | str, Row], list[str]]:
    """By size, the accuracy with PCA and with ITQ. The first row is of the vectors as they are."""
    images, queries = np.stack(list(study.image_vectors(recipe))), study.query_vectors(recipe)

    def accuracy(projection: Projection) -> str | float:
        with study.gallery(projection.apply(images)) as gallery:
            return figures(study.score(gallery.rank(projection.apply(queries))), study.headline)[study.headline]

    sample, source = _sample_regions(study, recipe)
    components = find_components(sample)
    notes = [f"Fitted to {len(sample):,} region descriptors of {source}, with {study.plan.rounds} rounds of ITQ."]
    if refused := [size for size in study.plan.sizes if size > components.count]:
        notes.append(f"They allow at most {components.count} values or bits, so {min(refused)} and up are left out.")
    plain = figures(study.result(recipe), study.headline)[study.headline]
    rows: dict[int | str, Row] = {_UNCOMPRESSED: {"size": _UNCOMPRESSED, "PCA": plain}}
    for size in sorted(set(study.plan.sizes) - set(refused)):
        pca, itq = fit_pca(components, size), _fit_itq(study, components, sample, size)
        rows[size] = {"size": size, "PCA": accuracy(pca), "ITQ": accuracy(itq)}
    return rows, notes


def _sample_regions(study: Study, recipe: CropRecipe) -> tuple[NDArray[np.float32], str]:
    """Unit region descriptors (rows, dim) of a fixed draw of images, and where they are from."""
    datasets = study.others or [study.dataset]
    files = [dataset.path(name) for dataset in datasets for name in dataset.images]
    wanted, random = study.plan.fit_regions, np.random.RandomState(0)
    each = max(_REGIONS_AN_IMAGE, -(-wanted // len(files)))
    describer = study.describers.cached(vary(recipe, pooling="none"))
    parts, count = [], 0
    for number in random.permutation(len(files)):
        vectors = describer.describe(load_picture(files[number], pixels=recipe.pixels)).vectors
        parts.append(vectors[random.permutation(len(vectors))[: min(each, wanted - count)]])
        count += len(parts[-1])
        study.progress("regions to fit to", count, wanted)
        if count == wanted:
            break
    source = " and ".join(dataset.name for dataset in study.others) or "the test images themselves"
    return np.concatenate(parts), source


def _fit_itq(study: Study, components: Components, sample: NDArray[np.float32], bits: int) -> Projection:
    rounds = study.plan.rounds

    def fit() -> NDArray[np.float32]:
        return fit_itq(
            components,
            sample,
            bits,
            rounds=rounds,
            on_round=lambda done: study.progress(f"ITQ, {bits} bits", done, rounds),
        ).axes

    axes = study.describers.cache.remember(key_of("itq", sample, bits, rounds), fit)
    return Projection(components.mean, axes.reshape(-1, bits), binary=True)
