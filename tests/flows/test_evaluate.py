import json
import os
import pickle
import shutil
import sys

import numpy as np
import pytest
from PIL import Image

import resight
from resight.pipeline_lib.evaluate.readers import read_dataset
from tests.photos import write_photo, write_photos

pytestmark = pytest.mark.usefixtures("prefect")


def write_view(file, seed, noise):
    """The photo of a seed, a little changed."""
    pixels = np.asarray(Image.open(write_photo(file, seed)), float)
    pixels += np.random.default_rng(noise).normal(0, 8, pixels.shape)
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(file)


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def things(tmp_path_factory):
    """Three classes of three views. The last view of the last class shows something else."""
    folder = tmp_path_factory.mktemp("sets") / "things"
    for label in range(3):
        for view in range(3):
            write_view(folder / f"class{label}/{view}.png", 99 if (label, view) == (2, 2) else label, 3 * label + view)
    return folder


@pytest.fixture(scope="module")
def index(prefect, things):
    resight.ingest(things, things.parent / "index", "swatch", workers=1)
    return things.parent / "index"


def ranks_of(evaluation):
    return [query.ranks.tolist() for query in evaluation.setups["all"].queries]


def test_it_prints_a_table_and_writes_each_querys_result_and_two_pictures(cli, things, tmp_path):
    outcome = cli("evaluate", things, "--recipe", "swatch", "--workers", 1)
    results = json.loads((tmp_path / "evaluation/results.json").read_text())["setups"]["all"]
    assert [query["ranks"] for query in results["results"][:6]] == [[1, 2]] * 6
    assert 6 / 9 < results["metrics"]["mAP"] < 1
    assert ["mAP", f"{100 * results['metrics']['mAP']:.2f}"] in [line.split() for line in outcome.out.splitlines()]
    for picture in ("precision-recall.png", "worst-queries.jpg"):
        assert Image.open(tmp_path / "evaluation" / picture).width > 500


def test_the_scores_are_those_of_the_products_own_search(cli, things, index, tmp_path):
    dataset = read_dataset(things)
    (tmp_path / "queries.csv").write_text("image\n" + "".join(f"{things / topic.image}\n" for topic in dataset.topics))
    (tmp_path / "hits.jsonl").write_text(cli("search", "--queries", "queries.csv", "--index", index, "--json").out)
    for every in (1, 4):
        searched = resight.evaluate(things, index, every=every, min_score=0.9)
        scored = resight.evaluate(things, rankings="hits.jsonl", every=every, min_score=0.9)
        assert len(ranks_of(searched)) == len(dataset.topics[::every])
        assert (ranks_of(searched), searched.means) == (ranks_of(scored), scored.means)


def test_an_index_that_lacks_nothing_is_not_written(things, index):
    before = {file: file.stat().st_mtime_ns for file in (index, *index.rglob("*"))}
    resight.evaluate(things, index)
    assert {file: file.stat().st_mtime_ns for file in (index, *index.rglob("*"))} == before


def test_an_indexs_other_images_distract_unless_left_out_and_copies_never_do(things, index, tmp_path):
    shutil.copytree(index, tmp_path / "shared")
    write_photo(tmp_path / "others/double.png", 0)  # closer to each view of class 0 than they are to each other
    shutil.copy(things / "class1/0.png", tmp_path / "others/copy.png")
    plain = resight.evaluate(things, index)
    distracted = resight.evaluate(things, "shared", distractors="others", alone=True, workers=1)
    assert distracted.distractors == 1
    assert ranks_of(distracted)[:6] == [[1, 2]] * 3 + [[0, 1]] * 3
    unasked = resight.evaluate(things, "shared")
    assert (unasked.means, "--alone" in unasked.notes[0]) == (distracted.means, True)
    assert resight.evaluate(things, "shared", alone=True).means == plain.means


def test_map_uses_the_whole_ranking_whatever_the_recipes_threshold(things, index, tmp_path):
    (tmp_path / "strict.toml").write_text('extends = "swatch"\nmin_score = 0.9')
    strict = resight.evaluate(things, recipe="strict.toml", workers=1).means
    assert strict["mAP"] == resight.evaluate(things, index).means["mAP"]
    assert (strict["P@threshold"], strict["R@threshold"]) == (1, 14 / 18)


def test_stride_expansion_follows_a_chain_of_views_past_a_nearer_stranger(tmp_path):
    start, end, stranger = np.linalg.qr(np.random.default_rng(0).normal(size=(48, 3))).Q.T
    turns = {f"{n}.png": np.cos(0.4 * n) * start + np.sin(0.4 * n) * end for n in range(4)}
    (tmp_path / "set").mkdir()
    for name, colours in {**turns, "stranger.png": np.cos(0.6) * start + np.sin(0.6) * stranger}.items():
        cells = (127.5 + 250 * colours).clip(0, 255).astype(np.uint8).reshape(4, 4, 3)
        Image.fromarray(cells).resize((64, 64), Image.Resampling.NEAREST).save(tmp_path / "set" / name)
    (tmp_path / "set/truth.json").write_text(json.dumps({"queries": [{"image": "0.png", "positives": list(turns)}]}))
    assert ranks_of(resight.evaluate("set", "index", "swatch", workers=1)) == [[0, 1, 3, 4]]
    assert ranks_of(resight.evaluate("set", "index", expand=True, stride=1, k=4)) == [[0, 1, 2, 3]]
    assert ranks_of(resight.evaluate("set", "index", expand=True, stride=1, k=3)) == [[0, 1, 2, 4]]


def test_a_cropped_query_is_found_and_the_hits_box_is_judged(tmp_path):
    thing, *scenes = write_photos(tmp_path / "set/images", 4)
    for scene, corner in zip(scenes[:2], ((0, 0), (64, 48)), strict=True):
        image = Image.open(scene).resize((128, 96))
        image.paste(Image.open(thing), corner)
        image.save(scene)
    query = {"image": "0001.png", "box": [0, 0, 64, 48], "positives": ["0002.png"], "ignore": ["0000.png", "0001.png"]}
    truth = {"queries": [query], "boxes": {"0002.png": [[64, 48, 128, 84]]}}
    (tmp_path / "set/truth.json").write_text(json.dumps(truth))
    means = resight.evaluate("set", recipe="swatch", workers=1).means
    assert (means["mAP"], means["IoU"], means["IoU>=0.5"]) == (1, 0.75, 1)


def test_a_revisited_set_gets_three_columns_and_its_query_is_not_a_distractor(cli, tmp_path):
    for noise, (name, seed) in enumerate({"query": 0, "easy": 0, "junk": 0, "wrong": 0, "hard": 1}.items()):
        write_view(tmp_path / f"pictures/{name}.png", seed, noise * (name == "wrong"))
    Image.open("pictures/easy.png").save("pictures/easy.png", compress_level=0)  # the same pixels in other bytes
    Image.open("pictures/junk.png").save("pictures/junk.png", compress_level=1)
    (tmp_path / "set").mkdir()
    (tmp_path / "set/jpg").symlink_to(tmp_path / "pictures")
    answers = {"bbx": [0, 0, 64, 48], "easy": [0], "junk": [1], "hard": [3]}
    ground = {"imlist": ["easy", "junk", "wrong", "hard"], "qimlist": ["query"], "gnd": [answers]}
    (tmp_path / "set/gnd_roxford5k.pkl").write_bytes(pickle.dumps(ground))
    lines = [line.split() for line in cli("evaluate", "set", "--recipe", "swatch", "--workers", 1).out.splitlines()]
    assert lines[0][-2:] == ["4", "images"]
    assert (lines[1], lines[3]) == (["easy", "medium", "hard"], ["mAP", "100.00", "79.17", "25.00"])


def test_oxford_scores_the_same_from_its_native_lists_as_from_truth_json(datasets):
    ours = resight.evaluate(datasets / "oxford", "index", "swatch")
    native = resight.evaluate(datasets / "oxford", "index", layout="oxford")
    assert (ours.dataset.layout, native.dataset.layout) == ("truth", "oxford")
    assert native.means == ours.means


def test_an_image_that_cannot_be_decoded_is_named_and_there_is_no_score(cli, things, tmp_path):
    shutil.copytree(things, tmp_path / "set")
    (tmp_path / "set/class1/2.png").write_text("not an image")
    outcome = cli("evaluate", "set", "--recipe", "swatch", "--workers", 1)
    assert (outcome.status, outcome.out) == (2, "")
    assert "class1/2.png" in outcome.err
    assert not (tmp_path / "evaluation").exists()


@pytest.mark.skipif(sys.platform == "darwin", reason="its file names are always UTF-8")
def test_names_that_are_not_utf8_are_scored_or_named(cli, things, tmp_path):
    folder = shutil.copytree(things, tmp_path / os.fsdecode(b"caf\xe9"))
    assert cli("evaluate", folder, "--recipe", "swatch", "--index", "index").out.startswith("swatch on caf\\xe9")
    (folder / os.fsdecode(b"class0/\xff.png")).write_text("not an image")
    outcome = cli("evaluate", folder, "--index", "index")
    assert (outcome.status, "class0/\\xff.png" in outcome.err) == (2, True)


def test_mistakes_are_refused_in_a_sentence(cli, things, index, tmp_path):
    (tmp_path / "hits.txt").write_text("class0/0.png class0/1.png\n")
    assert cli("evaluate", things, "--recipe", "nope").refused("nope", "ne-c")
    assert cli("evaluate", things, "--index", index, "--recipe", "quick").refused("swatch")
    assert cli("evaluate", things, "--recipe", "quick", "--rerank", 5).refused("--rerank", "default")
    assert cli("evaluate", things, "--layout", "nope").refused("holidays")
    assert cli("evaluate", things, "--every", 0).refused("--every")
    assert cli("evaluate", things, "-k", "5,x").refused("5,x")
    assert cli("evaluate", things, "--out", things / "results").refused("outside")
    assert cli("evaluate", things, "--out", "hits.txt/results").refused("cannot be written")
    assert cli("evaluate", things, "--distractors", things / "class0").refused("move them out")
    assert cli("evaluate", things, "--distractors", "nowhere").refused("nowhere")
    assert cli("evaluate", things, "--rankings", "hits.txt", "--expand").refused("--expand")
    assert cli("evaluate", things, "--rankings", "hits.txt", "--min-score", 0.5).refused("a score")
