"""Searches that re-rank, with the real network on real photos into which an object is pasted."""

import math

import numpy as np
import pytest
import safetensors.torch
import timm
from PIL import Image
from skimage import data

import resight
from resight.pipeline_lib.evaluate.metrics import best_overlap
from resight.pipeline_lib.records import CONFIDENT
from tests.library import Library

FACE = (120, 20, 330, 240)  # in the astronaut's photo
PLANTED = {"coffee": (330, 150, 130, 0), "rocket": (40, 60, 180, 90), "gravel": (250, 260, 150, 0)}  # x, y, side, turn
OTHERS = ("cat", "coins", "brick", "camera", "page")
LARGE = {"batch_size": 200, "shard_size": 100_000}


def photo(name):
    return Image.fromarray(getattr(data, name)()).convert("RGB")


def names(hits):
    return [hit.path.rpartition("/")[2].removesuffix(".png") for hit in hits]


def library_of(root, images, recipe="default", **options):
    library = Library(root)
    library.photos.mkdir()
    for name, image in images.items():
        image.save(library.photos / f"{name}.png", compress_level=0)
    assert library.ingest(recipe=str(recipe), **LARGE | options).added == len(images)
    return library


def recipe_file(folder, text):
    (folder / "mine.toml").write_text(text)
    return folder / "mine.toml"


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    images = {name: photo(name) for name in (*PLANTED, *OTHERS)}
    for name, (x, y, side, turn) in PLANTED.items():
        images[name].paste(photo("astronaut").crop(FACE).resize((side, side)).rotate(turn), (x, y))
    images |= {"blank": Image.new("RGB", (300, 200)), "thin": photo("cat").resize((9000, 3))}
    library = library_of(tmp_path_factory.mktemp("reranking"), images, batch_size=3, shard_size=220)
    photo("astronaut").save(library.root / "query.png")
    return library


@pytest.fixture(scope="module")
def index(library):
    return resight.open(library.index, workers=2)


@pytest.fixture(scope="module")
def hits(library, index):
    return index.search(library.root / "query.png", FACE)


@pytest.fixture
def search(library, cli):
    return lambda *arguments: cli("search", "--index", library.index, "--workers", 1, *arguments)


def test_the_object_scores_high_in_a_tight_box_and_nothing_else_does(hits):
    assert set(names(hits[:3])) == set(PLANTED)
    assert hits[2].score > CONFIDENT > hits[3].score
    assert hits[2].inliers >= 10 > hits[3].inliers
    assert (hits.reranked, all(hit.reranked for hit in hits)) == (10, True)
    for name, hit in zip(names(hits), hits[:3], strict=False):
        x, y, side, _ = PLANTED[name]
        assert best_overlap(hit.box, [(x, y, x + side, y + side)]) > 0.85


@pytest.mark.parametrize("rerank", ["all", 10**12])
def test_hits_do_not_depend_on_k_threads_or_how_every_image_is_reached(library, hits, rerank):
    assert resight.open(library.index, workers=1).search(photo("astronaut"), FACE, k=4, rerank=rerank) == hits[:4]


@pytest.mark.parametrize("cut", [{"pca": 32}, {"itq": 64}])
def test_a_compressed_index_reranks_and_expands_alike(library, hits, tmp_path, cut):
    resight.compress(library.index, tmp_path / "small", **cut)
    small = resight.open(tmp_path / "small")
    assert small.search(photo("astronaut"), FACE) == hits
    assert set(names(small.search(photo("astronaut"), FACE, min_score=CONFIDENT, expand=True))) == set(PLANTED)


def test_a_score_does_not_depend_on_the_collection(library, hits, tmp_path):
    alone = library_of(tmp_path, {"coffee": Image.open(library.photos / "coffee.png")})
    (hit,), same = resight.open(alone.index).search(photo("astronaut"), FACE), hits[names(hits).index("coffee")]
    assert (hit.score, hit.box, hit.inliers) == (same.score, same.box, same.inliers)


def test_hits_past_the_shortlist_follow_in_the_first_stages_order_and_score_below(index):
    first, short = (index.search(photo("astronaut"), FACE, rerank=depth) for depth in (0, 2))
    assert (first.reranked, short.reranked, names(short[2:])) == (0, 2, names(first[2:]))
    assert [hit.reranked for hit in short] == [True] * 2 + [False] * 8
    assert [hit.score for hit in short[2:]] == [hit.score - 1 for hit in first[2:]]
    assert short[1].score > 0 > short[2].score


def test_a_threshold_deepens_the_shortlist_while_matches_keep_coming(index, hits):
    deepened = index.search(photo("astronaut"), FACE, min_score=CONFIDENT, rerank=1)
    assert (deepened, deepened.reranked) == (hits[:3], 8)


def test_the_table_says_when_nothing_is_confident_and_json_what_was_reranked(library, search):
    photo("horse").save(absent := library.root / "horse.png")
    assert "Re-ranked 10 images. There is no confident match" in search(absent).out
    assert "no confident match" in search(absent, "--min-score", CONFIDENT).out
    outcome = search(library.root / "query.png", "--box", ",".join(map(str, FACE)), "--rerank", 3, "-k", 4, "--json")
    assert [(hit["reranked"], hit["inliers"] is None) for hit in outcome.lines] == [(True, False)] * 3 + [(False, True)]
    assert "Re-ranked 3 images" in outcome.err


def test_several_examples_give_each_image_its_best_score(library, index, hits, search):
    query, cat = library.root / "query.png", library.photos / "cat.png"
    best = {hit.path: hit.score for hit in sorted([*hits, *index.search(cat)], key=lambda hit: hit.score)}
    assert {hit.path: hit.score for hit in index.search([query, cat], [FACE, None])} == best
    lines = search(query, cat, "--box", ",".join(map(str, FACE)), "--box", "whole", "--json").lines
    assert {hit["path"]: hit["score"] for hit in lines} == best


def test_rows_that_share_a_name_are_one_query_and_a_bad_one_costs_only_itself(library, search):
    rows = "photos/cat.png,,,,,pets\nphotos/page.png\nphotos/coins.png,,,,,pets\nquery.png,900,900,999,999,pets\n"
    (library.root / "list.csv").write_text("image,x1,y1,x2,y2,name\n" + rows)
    outcome = search("--queries", library.root / "list.csv", "--min-score", 0.9, "--json")
    found = {(hit["query"], hit.get("name"), hit["path"].rpartition("/")[2]) for hit in outcome.lines}
    assert found == {(0, "pets", "cat.png"), (0, "pets", "coins.png"), (1, None, "page.png")}
    assert (outcome.status, "line 5" in outcome.err) == (2, True)


@pytest.mark.parametrize(
    ("image", "box"),
    [
        (np.zeros((90, 70, 3), np.uint8), None),
        (data.cat(), (9, 9, 10, 11)),
        (np.tile(data.cat()[:2], (1, 40, 1)), None),
    ],
    ids=["blank", "speck", "thin"],
)
def test_odd_queries_get_finite_scores_and_real_boxes(index, image, box):
    found = index.search(image, box, expand=True)
    assert len(found) == 10
    assert all(math.isfinite(hit.score) and hit.box[0] < hit.box[2] and hit.box[1] < hit.box[3] for hit in found)


def test_without_keypoints_patches_still_rank(tmp_path):
    recipe = recipe_file(tmp_path, 'extends = "default"\nkeypoints = 0\ntokens = 200')
    library = library_of(tmp_path, {name: photo(name) for name in ("coffee", "cat", "rocket")}, recipe)
    found = resight.open(library.index).search(photo("cat"), (100, 50, 400, 280))
    assert (names(found)[0], found[0].inliers) == ("cat", 0)
    assert best_overlap(found[0].box, [(100, 50, 400, 280)]) > 0.7


def test_expansion_follows_overlapping_views_and_stays_on_them(tmp_path):
    wide = photo("astronaut").resize((1024, 1024))
    views = {f"view{step}": wide.crop((150 + 70 * step, 560, 450 + 70 * step, 860)) for step in range(9)}
    library = library_of(tmp_path, views | {name: photo(name).resize((300, 300)) for name in OTHERS[:3]})
    index = resight.open(library.index)
    plain, expanded = (index.search(views["view0"], min_score=CONFIDENT, expand=expand) for expand in (False, True))
    assert "view5" in set(names(expanded)) - set(names(plain))  # it shares no pixel with the query
    assert set(names(plain)) < set(names(expanded)) <= set(views)
    assert index.search(views["view0"], k=7, expand=True) == expanded[:7]


def test_detailed_finds_an_object_too_small_for_one_pass(tmp_path):
    scenes = {name: photo(name).resize((2000, 1500)) for name in ("coffee", "rocket")}
    scenes["rocket"].paste(photo("astronaut").crop(FACE).resize((110, 110)), (1500, 300))
    library = library_of(tmp_path, scenes, recipe_file(tmp_path, 'extends = "detailed"\ntokens = 100'))
    (hit,) = resight.open(library.index).search(photo("astronaut"), FACE, min_score=CONFIDENT)
    assert (names([hit]), best_overlap(hit.box, [(1500, 300, 1610, 410)]) > 0.7) == (["rocket"], True)


def test_an_emptied_index_has_no_hits(tmp_path):
    library = library_of(tmp_path, {"cat": photo("cat").resize((90, 60))})
    resight.remove(library.photos / "cat.png", library.index)
    for rerank in None, "all":
        assert resight.open(library.index).search(data.cat()[:50, :50], rerank=rerank, expand=True) == []


def test_any_timm_transformer_can_be_named(tmp_path):
    safetensors.torch.save_file(timm.create_model("test_vit").state_dict(), tmp_path / "vit.safetensors")
    recipe = recipe_file(tmp_path, 'extends = "default"\nnetwork = "timm/test_vit"\nweights = "vit.safetensors"')
    library = library_of(tmp_path, {name: photo(name) for name in ("cat", "coins")}, recipe)
    assert names(resight.open(library.index).search(photo("coins").rotate(20))) == ["coins", "cat"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--rerank", "-3"], ["'-3'", "all"]),
        (["--rerank", "many"], ["'many'"]),
        (["--rerank", "0", "--expand"], ["--rerank 0"]),
        (["--expand", "--stride", "2"], ["--stride"]),
        (["other.png", "--box", "1,1,9,9"], ["2 images and 1 box"]),
        (["missing.png"], ["missing.png"]),
    ],
)
def test_mistakes_are_refused(library, search, arguments, words):
    assert search(library.root / "query.png", *arguments).refused(*words)


@pytest.mark.parametrize("flags", [["--rerank", "5"], ["--expand"]])
def test_an_index_with_nothing_to_rerank_with_names_the_recipes_that_have(tmp_path, cli, flags):
    library = library_of(tmp_path, {"cat": photo("cat").resize((90, 60))}, "quick")
    outcome = cli("search", library.photos / "cat.png", "--index", library.index, *flags)
    assert outcome.refused(flags[0], "quick", "default", "detailed")
