import json
import os
import pickle
from pathlib import Path

import numpy as np
import pytest

from resight.pipeline_lib.errors import UserError
from resight.pipeline_lib.evaluate.dataset import Relevance
from resight.pipeline_lib.evaluate.readers import read_dataset

OXFORD = Path(__file__).parents[3].parent / "shared/datasets/oxford"


def lay_out(folder, *images, **texts):
    """Readers never open an image, so empty files serve."""
    for name, text in (dict.fromkeys(images, "") | texts).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def answers(positives, ignore=()):
    return Relevance(frozenset(positives), frozenset(ignore))


def buildings(query, line, good, ok="", junk=""):
    texts = {"query": line, "good": good, "ok": ok, "junk": junk}
    return {f"gt/{query}_{kind}.txt": text for kind, text in texts.items()}


def test_oxford_joins_good_and_ok_and_drops_the_query_prefix(tmp_path):
    labels = buildings("tower_1", "oxc1_a 1.6 2.4 30 40\n", "a\r\n", "b\n\n", "c\n")
    (topic,) = read_dataset(lay_out(tmp_path, "jpg/a.jpg", "jpg/b.jpg", "jpg/c.jpg", **labels)).topics
    assert (topic.name, topic.image, topic.box, topic.label) == ("tower_1", "jpg/a.jpg", (2, 2, 30, 40), "tower")
    assert topic.relevance == {"all": answers({"jpg/a.jpg", "jpg/b.jpg"}, {"jpg/c.jpg"})}


def test_paris_is_read_from_its_subfolders_without_its_corrupt_files(tmp_path):
    sound, corrupt = "paris/louvre/paris_louvre_000001.jpg", "paris/louvre/paris_louvre_000136.jpg"
    labels = buildings("louvre_1", "paris_louvre_000001 1 2 3 4", "paris_louvre_000001\nparis_louvre_000146")
    dataset = read_dataset(lay_out(tmp_path, sound, corrupt, **labels), "paris")
    assert (dataset.images, dataset.withheld) == ((sound,), {corrupt})
    assert dataset.topics[0].relevance["all"] == answers({sound})


@pytest.mark.skipif(not OXFORD.is_dir(), reason="needs the Oxford sample")
def test_the_oxford_sample_has_the_same_answers_in_both_layouts():
    def by_image(dataset):
        return {
            (dataset.path(topic.image), tuple(map(round, topic.box))): [
                {dataset.path(name) for name in names}
                for names in (topic.relevance["all"].positives, topic.relevance["all"].ignore)
            ]
            for topic in dataset.topics
        }

    assert by_image(read_dataset(OXFORD, "oxford")) == by_image(read_dataset(OXFORD, "truth"))


def revisited(folder, convert=list, protocol=4):
    answers = {"bbx": convert([1.0, 2.0, 3.0, 4.0]), "easy": convert([0]), "hard": convert([1]), "junk": convert([2])}
    ground = {"imlist": ["a", "b", "c"], "qimlist": ["q"], "gnd": [answers]}
    (folder / "gnd_roxford5k.pkl").write_bytes(pickle.dumps(ground, protocol))
    return lay_out(folder, "a.jpg", "b.jpg", "c.jpg", "q.jpg")


def numpy_scalars(values):
    return list(np.array(values))


@pytest.mark.parametrize("protocol", [2, 4, 5])
@pytest.mark.parametrize("convert", [list, np.array, numpy_scalars])
def test_revisited_has_three_setups_and_does_not_rank_its_queries(tmp_path, convert, protocol):
    dataset = read_dataset(revisited(tmp_path, convert, protocol))
    assert (dataset.images, dataset.withheld) == (("a.jpg", "b.jpg", "c.jpg"), {"q.jpg"})
    assert dataset.protocol.clipped
    assert dataset.topics[0].box == (1, 2, 3, 4)
    assert dataset.topics[0].relevance == {
        "easy": answers({"a.jpg"}, {"b.jpg", "c.jpg"}),
        "medium": answers({"a.jpg", "b.jpg"}, {"c.jpg"}),
        "hard": answers({"b.jpg"}, {"a.jpg", "c.jpg"}),
    }


def test_a_pickle_that_calls_a_function_is_refused_and_not_run(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    (revisited(tmp_path) / "gnd_roxford5k.pkl").write_bytes(pickle.dumps({"gnd": MakesFolder()}))
    with pytest.raises(UserError, match=r"asks to run \w+\.mkdir"):
        read_dataset(tmp_path)
    assert not (tmp_path / "made").exists()


def test_holidays_asks_with_each_first_image_and_ignores_it(tmp_path):
    dataset = read_dataset(lay_out(tmp_path, *(f"jpg/{n}.jpg" for n in (100000, 100001, 100100, 100101, 100102))))
    assert [topic.image for topic in dataset.topics] == ["jpg/100000.jpg", "jpg/100100.jpg"]
    assert dataset.topics[1].relevance["all"] == answers({"jpg/100101.jpg", "jpg/100102.jpg"}, {"jpg/100100.jpg"})


def test_ukbench_asks_with_every_full_size_image(tmp_path):
    names = [f"ukbench{number:05}.jpg" for number in range(8)]
    dataset = read_dataset(lay_out(tmp_path, *(f"{size}/{name}" for size in ("full", "thumbnails") for name in names)))
    assert len(dataset.topics) == len(dataset.images) == 8
    assert dataset.topics[5].relevance["all"] == answers(f"full/{name}" for name in names[4:])
    assert dataset.protocol.top_four


def test_a_coil_query_counts_among_its_own_72(tmp_path):
    dataset = read_dataset(lay_out(tmp_path, *(f"obj{n}__{angle}.png" for n in (1, 10) for angle in range(0, 360, 5))))
    assert (len(dataset.topics), dataset.protocol.cuts, dataset.benchmark) == (144, (20, 72), None)
    assert dataset.topics[0].relevance["all"] == answers(f"obj1__{angle}.png" for angle in range(0, 360, 5))


INSTRE = [f"INSTRE-S1/01a_book/00{n}.jpg" for n in (1, 2, 3)] + [f"INSTRE-M/01/00{n}.jpg" for n in (1, 2)]


def instre(folder):
    boxes = {name.replace(".jpg", ".txt"): "10 20 30 40\n" for name in INSTRE}
    return lay_out(folder, *INSTRE, **boxes | {"INSTRE-M/01/001.txt": "0 0 5 5\n10 20 30 40\n"})


def test_instre_follows_its_mat_file_which_counts_from_one(tmp_path):
    scipy_io = pytest.importorskip("scipy.io")
    ground = np.array(
        [(np.array([[1, 2]]), np.array([[10, 20, 40, 60]])), (np.array([[3]]), np.array([[0, 0, 40, 60]]))],
        dtype=[("ok", object), ("bbx", object)],
    )
    ranked, queries = (np.array([INSTRE[i] for i in places], object) for places in ([1, 2, 4], [0, 3]))
    scipy_io.savemat(instre(tmp_path) / "gnd_instre.mat", {"imlist": ranked, "qimlist": queries, "gnd": ground})
    dataset = read_dataset(tmp_path)
    assert dataset.withheld == set(queries)
    assert [topic.relevance["all"] for topic in dataset.topics] == [answers(INSTRE[1:3]), answers(INSTRE[4:])]
    assert dataset.topics[0].box == dataset.boxes[INSTRE[0]][0] == (10, 20, 40, 60)


def test_instre_without_its_mat_file_asks_with_every_image_cut_to_its_objects(tmp_path):
    dataset = read_dataset(instre(tmp_path))
    assert {topic.image: topic.box for topic in dataset.topics}[INSTRE[3]] == (0, 0, 40, 60)
    assert len(dataset.topics) == 5
    assert "gnd_instre.mat" in dataset.notes[0]


def test_a_class_with_one_image_is_named_and_asks_nothing(tmp_path):
    dataset = read_dataset(lay_out(tmp_path, "images/mug/1.jpg", "images/mug/side/2.JPG", "images/vase/1.jpg"))
    assert [topic.label for topic in dataset.topics] == ["mug", "mug"]
    assert len(dataset.images) == 3
    assert "vase" in dataset.notes[0]


def truth(folder, **query):
    text = json.dumps({"queries": [{"image": "a.jpg", "positives": ["b.jpg"], "ignore": ["a.jpg"]} | query]})
    return lay_out(folder, "images/a.jpg", "images/b.jpg", "asks/q.jpg", **{"truth.json": text})


def test_a_truth_query_may_lie_outside_the_ranked_images(tmp_path):
    dataset = read_dataset(truth(tmp_path, image="..\\asks\\q.jpg", ignore=None) / "truth.json")
    assert dataset.images == ("a.jpg", "b.jpg")
    assert dataset.path(dataset.topics[0].image).resolve() == tmp_path / "asks/q.jpg"


def test_truth_finds_a_file_whose_accent_is_spelled_another_way(tmp_path):
    dataset = read_dataset(lay_out(truth(tmp_path, positives=["caf\u00e9.jpg"]), "images/cafe\u0301.jpg"))
    assert dataset.topics[0].relevance["all"].positives == {"cafe\u0301.jpg"}


def test_likely_slips_in_truth_are_pointed_out(tmp_path):
    notes = " ".join(read_dataset(truth(tmp_path, ignore=[], ignored=["a.jpg"])).notes)
    assert "skipped: ignored" in notes
    assert "wrong answers to themselves" in notes


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ({"box": [5, 5, 1, 9]}, r"a\.jpg .* has the box"),
        ({"box": [1, 2, 3]}, "give four numbers"),
        ({"positives": "b.jpg"}, r"queries\[0\]\.positives"),
        ({"positives": []}, "no query with a right answer"),
    ],
)
def test_a_fault_in_truth_is_located(tmp_path, query, message):
    with pytest.raises(UserError, match=message):
        read_dataset(truth(tmp_path, **query))


@pytest.mark.parametrize(
    ("build", "lost"),
    [
        (truth, "images/b.jpg"),
        (revisited, "q.jpg"),
        (instre, INSTRE[1]),
        (lambda at: lay_out(at, "a.jpg", "lost.jpg", **buildings("x_1", "a 1 2 3 4", "a", junk="lost")), "lost.jpg"),
        (lambda at: lay_out(at, "100000.jpg", "100001.jpg", "100100.jpg", "100101.jpg"), "100100.jpg"),
        (lambda at: lay_out(at, "100000.jpg", "100001.jpg", "100100.jpg", "100101.jpg"), "100101.jpg"),
        (lambda at: lay_out(at, *(f"ukbench0000{n}.jpg" for n in range(4))), "ukbench00002.jpg"),
        (lambda at: lay_out(at, "obj1__0.png", "obj1__5.png", "obj2__0.png", "obj2__5.png"), "obj2__5.png"),
    ],
)
def test_a_missing_image_is_named_and_nothing_is_scored(tmp_path, build, lost):
    (build(tmp_path) / lost).unlink()
    with pytest.raises(UserError, match=rf"lacks 1 image \(\S*{Path(lost).stem}"):
        read_dataset(tmp_path)


def test_an_unknown_layout_lists_the_known_ones(tmp_path):
    with pytest.raises(UserError, match="truth, revisited, oxford"):
        read_dataset(tmp_path, "imagenet")
    with pytest.raises(UserError, match="none of the layouts truth, revisited"):
        read_dataset(lay_out(tmp_path, "a.jpg", "b.jpg"))
