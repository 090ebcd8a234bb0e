from pathlib import Path

import numpy as np
import pytest

from resight.pipeline_lib.evaluate.dataset import DataSet, Protocol, Relevance, Topic, topics_of_classes
from resight.pipeline_lib.evaluate.scoring import Ranking, score_rankings


def one_query(positives, ignore="", **fields):
    topic = Topic("q", "a", None, {"all": Relevance(frozenset(positives), frozenset(ignore))})
    return DataSet(Path("/set"), tuple("abcdef"), (topic,), **fields)


def ranking(names, scores=None, boxes=()):
    return Ranking(np.array(["abcdefg".index(name) for name in names]), scores and np.array(scores), boxes)


def test_ignored_images_take_no_place_in_the_ranking():
    result = score_rankings(one_query("cd", ignore="ab"), [ranking("acbdef")])["all"]
    assert result.means["mAP"] == 1
    assert [hit.image for hit in result.queries[0].hits] == list("cdef")
    assert [hit.rank for hit in result.queries[0].hits] == [1, 2, 3, 4]


def test_a_distractor_is_a_wrong_hit():
    result = score_rankings(one_query("b"), [ranking("gb")], distractors=["/other/g"])["all"]
    assert result.means["mAP"] == 0.25
    assert [(hit.image, hit.right) for hit in result.queries[0].hits] == [("/other/g", False), ("b", True)]


def test_a_threshold_sets_k_for_equation_5_and_leaves_map_alone():
    hits = ranking("abcde", [1.0, 0.9, 0.8, 0.75, 0.1])
    plain = score_rankings(one_query("bde", ignore="a"), [hits])["all"].means
    cut = score_rankings(one_query("bde", ignore="a"), [hits], threshold=0.75)["all"].means
    assert cut.pop("mAP@threshold") == pytest.approx((1 + 2 / 3) / 3)
    assert (cut.pop("P@threshold"), cut.pop("R@threshold")) == (2 / 3, 2 / 3)
    assert cut == plain


def test_ukbench_counts_the_query_among_its_four():
    topics = topics_of_classes({"one": "abcd"}, counts_itself=True)[:1]
    dataset = DataSet(Path("/set"), tuple("abcdef"), topics, Protocol(cuts=(4,), top_four=True))
    assert score_rankings(dataset, [ranking("abecdf")])["all"].means["4xP@4"] == 3


def test_a_query_is_left_out_of_a_setup_where_it_has_no_positives():
    def topic(easy, hard):
        return Topic("q", "a", None, {"easy": Relevance(frozenset(easy)), "hard": Relevance(frozenset(hard))})

    dataset = DataSet(Path("/set"), tuple("abcdef"), (topic("b", ""), topic("b", "c")))
    results = score_rankings(dataset, [ranking("bc"), ranking("cb")])
    assert {name: (len(setup.queries), setup.means["mP@1"]) for name, setup in results.items()} == {
        "easy": (2, 0.5),
        "hard": (1, 1.0),
    }


def test_boxes_are_judged_on_right_hits_whose_true_box_is_known():
    square = (0, 0, 10, 10)
    dataset = one_query("bcd", ignore="a", boxes=dict.fromkeys("abce", (square,)))
    result = score_rankings(dataset, [ranking("abcde", boxes=[square, square, (0, 0, 10, 4), square, square])])["all"]
    assert result.overlaps == pytest.approx([1, 0.4])
    assert (result.means["IoU"], result.means["IoU>=0.5"]) == pytest.approx((0.7, 0.5))


def test_a_sample_says_so_and_is_no_longer_the_benchmark():
    topics = topics_of_classes({"one": "abcdef"}, counts_itself=False)
    sample = DataSet(Path("/set"), tuple("abcdef"), topics, benchmark="coil-100").sample(4)
    assert [topic.image for topic in sample.topics] == ["a", "e"]
    assert sample.benchmark is None
    assert "2 of the 6 queries" in sample.notes[0]
