import numpy as np
import pytest
from PIL import Image

import resight
from tests.pipeline_lib.describe.tiny_networks import CLASSES, blotches, write_tiny_convnet


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Three objects in COIL-100's layout, each seen twice, and both papers' recipes on a narrow network."""
    folder = tmp_path_factory.mktemp("papers")
    (folder / "[bold]objects").mkdir()
    for number in (1, 2, 3):
        for angle in (0, 180):
            pixels = np.roll(blotches(number), angle // 180, axis=1)
            Image.fromarray(pixels).save(folder / "[bold]objects" / f"obj{number}__{angle}.png")
    write_tiny_convnet(folder / "vgg.safetensors")
    for name in ("ne-c", "object-pool"):
        (folder / f"{name}.toml").write_text(f'extends = "{name}"\nweights = "vgg.safetensors"\nside = 224\n')
    return folder


@pytest.fixture
def bench(cli, folder, tmp_path):
    recipes = ("--colour-recipe", folder / "ne-c.toml", "--pooling-recipe", folder / "object-pool.toml")
    common = ("bench", "papers", folder / "[bold]objects", *recipes, "--proposer", "whole", "--out", tmp_path)
    return lambda *arguments: cli(*common, *arguments)


def test_each_experiment_prints_a_table_and_leaves_its_json_and_plot(bench, tmp_path):
    outcome = bench("--experiments", "descriptors,pooling", "--descriptors", "ne-raw, ne-c", "--workers", 1)
    assert outcome.status == 0
    assert outcome.out.count("[bold]objects, 6 images and 6 queries") == 2
    assert ["ne-c", str(3 * CLASSES), "100.00"] in [line.split()[:3] for line in outcome.out.splitlines()]
    saved = sorted(file.name for file in (tmp_path / "[bold]objects").iterdir())
    assert saved == ["descriptors.json", "descriptors.png", "pooling.json", "pooling.png"]


def test_python_and_json_give_the_same_rows(bench, folder, tmp_path):
    printed = bench("--experiments", "k", "--json").json
    (finding,) = resight.bench_papers(
        str(folder / "[bold]objects"), tmp_path, experiments=["k"], colour_recipe=folder / "ne-c.toml", proposer="whole"
    )
    assert finding.table.rows == printed["rows"] and printed["settings"]["colour"]["proposer"] == "whole"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("--experiments", "speed"), ["speed", "descriptors, k"]),
        (("--experiments", ","), ["descriptors, k"]),
        (("--proposer", "yolo"), ["yolo", "rpn, detr, selective-search, grid, whole"]),
        (("--colour-recipe", "ne-x"), ["ne-x", "ne-tcd"]),
        (("--colour-recipe", "quick"), ["quick", "ne-c"]),
        (("--colour-recipe", "object-pool"), ["pools its regions"]),
        (("--sizes", "32,big"), ["32,big"]),
        (("--sizes", "12"), ["multiples of 8"]),
        (("--sample", "0"), ["--sample"]),
        (("--sample", "1"), ["--sample"]),
        (("--device", "abacus"), ["abacus", "cpu"]),
    ],
)
def test_a_mistake_is_named_before_any_work(bench, tmp_path, arguments, words):
    assert bench(*arguments).refused(*words)
    assert not list(tmp_path.iterdir())


def test_the_help_lists_every_experiment(cli):
    from resight.pipeline_lib.experiments.run import EXPERIMENTS

    assert "".join(cli("bench", "papers", "-h").out.split()).count(",".join(EXPERIMENTS)) == 1


@pytest.mark.parametrize("proposer", ["grid", "selective-search", "whole"])
@pytest.mark.parametrize("name", ["ne-c", "object-pool"])
def test_either_papers_recipe_takes_any_proposer_through_ingest_and_search(
    cli, prefect, folder, tmp_path, name, proposer
):
    images, index = folder / "[bold]objects", ("--index", tmp_path / "index", "--json")
    assert cli("ingest", images, "--recipe", folder / f"{name}.toml", "--proposer", proposer, *index).json["added"] == 6
    hits = cli("search", images / "obj2__0.png", "-k", 2, *index).lines
    assert sorted(hit["path"] for hit in hits) == [str(images / f"obj2__{angle}.png") for angle in (0, 180)]
    assert (hits[0]["box"] is None) == (name == "object-pool" or proposer == "whole")
