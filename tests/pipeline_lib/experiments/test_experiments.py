import json
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from resight.pipeline_lib.describe.crop_recipe import RECIPES
from resight.pipeline_lib.describe.extractor import ConvNetExtractor
from resight.pipeline_lib.errors import UserError
from resight.pipeline_lib.evaluate.dataset import DataSet, topics_of_classes
from resight.pipeline_lib.evaluate.readers import read_dataset
from resight.pipeline_lib.experiments.cache import ArrayCache, Describers
from resight.pipeline_lib.experiments.gallery import Gallery
from resight.pipeline_lib.experiments.plan import Plan
from resight.pipeline_lib.experiments.pooling import change_picture
from resight.pipeline_lib.experiments.regions import spearman
from resight.pipeline_lib.experiments.run import EXPERIMENTS, run_experiments
from resight.pipeline_lib.experiments.sampling import sample_images
from resight.pipeline_lib.experiments.study import vary
from resight.pipeline_lib.records import Picture
from resight.tasks.graphs.scan import scan_index
from tests.pipeline_lib.describe.tiny_networks import blotches, write_tiny_convnet

PICTURE = Picture(blotches(0), (0, 0, 128, 96), 128, 96)


@pytest.fixture(scope="module")
def plan(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plan")
    small = {"weights": str(write_tiny_convnet(folder / "vgg.safetensors")), "proposer": "grid", "side": 64}
    colour, pooling = (vary(RECIPES[name], proposals=5, every=1, **small) for name in ("ne-c", "object-pool"))
    colour = vary(colour, side=224)  # or random weights see no likeness between a region and its crop
    return Plan(colour, pooling, folder / "cache", "cpu", proposers=("grid", "whole"), sizes=(8, 16, 64), patches=4)


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    """Three objects in COIL-100's layout, each seen twice with a little noise."""
    folder = tmp_path_factory.mktemp("objects")
    for number in (1, 2, 3):
        for angle in (0, 180):
            noise = np.random.default_rng([number, angle]).integers(-3, 4, (96, 128, 3))
            pixels = (blotches(number) + noise).clip(0, 255).astype(np.uint8)
            Image.fromarray(pixels).save(folder / f"obj{number}__{angle}.png")
    return read_dataset(folder)


@pytest.fixture
def run(plan, dataset, tmp_path):
    def run(name, dataset=dataset, label="objects", **changes):
        (finding,) = run_experiments(
            {label: dataset}, replace(plan, experiments=[name], **changes), tmp_path, scan_index
        )
        return finding.table

    return run


@pytest.fixture
def passes(monkeypatch):
    """The planes that really go through the network."""
    seen, extract = [], ConvNetExtractor.extract

    def counting(self, pixels, boxes, planes, recipe):
        seen.extend(planes)
        return extract(self, pixels, boxes, planes, recipe)

    monkeypatch.setattr(ConvNetExtractor, "extract", counting)
    return seen


# For each experiment, a column in which near copies must get a perfect score, and how many rows it has.
EXPECTED = {
    "descriptors": ("mAP@2", 6),
    "k": ("ne-c expanded", 2),
    "threshold": ("R@threshold", 4),
    "stride": ("mAP@2", 2),
    "proposals": ("mAP", 6),
    "proposers": ("mAP", 2),
    "readings": ("mAP", 15),
    "pooling": ("mAP", 5),
    "pooled-proposals": ("mAP", 7),
    "compression": ("PCA", 3),
    "invariance": ("pooled", 14),
    "finetuning": ("PCA tuned", 3),
    "fast-path": ("mAP", 4),
}


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_each_experiment_finds_near_copies_and_saves_what_it_shows(run, tmp_path, name):
    table, (column, rows) = run(name, label="a$_$b"), EXPECTED[name]
    assert len(table.rows) == rows
    assert max(row.get(column, 0) for row in table.rows) == pytest.approx(100)
    assert json.loads((tmp_path / "a$_$b" / f"{name}.json").read_text())["rows"] == table.rows
    with Image.open(tmp_path / "a$_$b" / f"{name}.png") as plot:
        assert plot.width > 500


def test_published_figures_stand_only_beside_a_complete_set(run, dataset):
    complete = replace(dataset, benchmark="coil-100")
    rows = {row["descriptor"]: row for row in run("descriptors", complete).rows}
    assert (rows["ne-c"]["paper mAP@72"], rows["ne-c expanded"]["paper mAP@20"]) == (91.7, 99.8)
    assert not [column for column in run("descriptors", complete, sample=4).columns if "paper" in column]


def test_compression_says_what_it_was_fitted_to_and_what_it_left_out(run):
    notes = " ".join(run("compression").notes)
    assert "the test images themselves" in notes and "64 and up are left out" in notes


def test_finetuning_says_that_it_saw_the_test_images(run):
    assert "6 of the 6 test images" in " ".join(run("finetuning").notes)


def test_a_proposer_whose_weights_are_missing_is_named_and_the_rest_run(run, plan, tmp_path):
    colour = vary(plan.colour, proposer="rpn", proposer_weights=str(tmp_path / "gone.pth"))
    table = run("proposers", colour=colour, proposers=("rpn", "whole"))
    assert [row["proposer"] for row in table.rows] == ["whole"]
    assert any(note.startswith("rpn is left out") for note in table.notes)


def test_unknown_names_list_the_valid_ones(run):
    with pytest.raises(UserError, match="no experiment 'speed'; choose from descriptors, k"):
        run("speed")
    with pytest.raises(UserError, match="no descriptor 'ne-x'; choose from ne-raw"):
        run("descriptors", descriptors=("ne-x",))


def test_the_cache_gives_what_the_recipe_gives_and_repeats_no_pass(plan, tmp_path, passes):
    recipe = vary(plan.colour, colour="opponent")
    expected = recipe.load("cpu").describe(PICTURE)
    for _ in range(2):
        with closing(ArrayCache(tmp_path / "cache.sqlite")) as cache:
            describers = Describers(cache, "cpu")
            found = describers.cached(recipe).describe(PICTURE)
            describers.cached(vary(recipe, colour="intensity", proposals=3, pooling="max")).describe(PICTURE)
        assert np.array_equal(found.vectors, expected.vectors) and np.array_equal(found.boxes, expected.boxes)
    assert len(passes) == 3 + 3


def test_the_cache_keeps_apart_whatever_changes_a_vector(plan, tmp_path):
    other = str(write_tiny_convnet(tmp_path / "other.safetensors", seed=1))
    changes = [{}, {"weights": other}, {"layer": "fc7"}, {"side": 96}, {"entry": "zeroed"}, {"regions": "crop"}]
    changes += [{"proposals": 1}, {"colour": "tcd"}, {"proposer": "selective-search", "proposer_side": 64}]
    with closing(ArrayCache(tmp_path / "cache.sqlite")) as cache:
        describers = Describers(cache, "cpu")
        for recipe in (vary(plan.colour, **change) for change in changes):
            for picture in (PICTURE, replace(PICTURE, pixels=blotches(1))):
                cached, plain = describers.cached(recipe), describers.uncached(recipe)
                assert np.allclose(cached.describe(picture).vectors, plain.describe(picture).vectors, atol=2e-3)


def test_a_file_that_is_no_cache_is_named(tmp_path):
    (tmp_path / "cache.sqlite").write_text("not a database, " * 100)
    with pytest.raises(UserError, match=r"cache\.sqlite cannot be used"):
        ArrayCache(tmp_path / "cache.sqlite")


def test_a_gallery_ranks_by_best_region_and_expands_from_the_region_that_matched(tmp_path):
    def at(*degrees):
        return np.stack([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))], axis=1).astype(np.float32)

    images = [at(180, 10), at(-35), at(30), at(185), at(55)]
    with Gallery(images, tmp_path, scan_index) as gallery:
        (plain,), (expanded,) = gallery.rank(at(0)), gallery.rank_expanded(at(0), 5, stride=1, min_score=0.75)
    assert plain.images.tolist() == [0, 2, 1, 4, 3]
    assert expanded.images.tolist() == [0, 2, 4]
    assert not list(tmp_path.iterdir())


def test_600_images_of_coil_are_six_evenly_spaced_views_of_every_object(tmp_path):
    classes = {f"obj{n}": [f"obj{n}__{angle}" for angle in range(0, 360, 5)] for n in range(1, 101)}
    images = tuple(name for names in classes.values() for name in names)
    coil = DataSet(tmp_path, images, topics_of_classes(classes, counts_itself=True), benchmark="coil-100")
    sample = sample_images(coil, 600)
    assert sample.images == images[::12] and sample.benchmark is None
    assert [len(topic.relevance["all"].positives) for topic in sample.topics] == [6] * 600
    assert len({name.split("__")[0] for name in sample_images(coil, 20).images}) == 5


def test_the_neutral_amount_of_each_change_leaves_a_picture_alone():
    for change, neutral, other in (("rotation in degrees", 0, 180), ("scale", 1, 2), ("shift in widths", 0, 0.25)):
        assert np.array_equal(change_picture(PICTURE, change, neutral).pixels, PICTURE.pixels)
        assert not np.array_equal(change_picture(PICTURE, change, other).pixels, PICTURE.pixels)


def test_spearman_on_known_orders():
    order = np.array([7, 2, 9, 4])
    assert (spearman(order, order), spearman(order, order[::-1])) == (1, -1)
    assert spearman(order, np.array([2, 7, 9, 4])) == pytest.approx(0.8)
