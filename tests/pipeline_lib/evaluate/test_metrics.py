import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from resight.pipeline_lib.evaluate import metrics


def ranks_of(pattern):
    """'+' is a right hit and '-' a wrong one."""
    return np.flatnonzero(np.array([mark == "+" for mark in pattern], bool))


@pytest.mark.parametrize(
    ("pattern", "positives", "expected"),
    [
        ("++--", 2, 1.0),
        ("-+", 1, (0 + 1 / 2) / 2),
        ("+-+", 2, (1 + (1 / 2 + 2 / 3) / 2) / 2),
        ("+--", 2, 0.5),
        ("---", 3, 0.0),
    ],
)
def test_average_precision_adds_trapezoids(pattern, positives, expected):
    assert metrics.average_precision(ranks_of(pattern), positives) == pytest.approx(expected)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.text("+-", min_size=1, max_size=40), st.integers(1, 3))
def test_average_precision_agrees_with_a_walk_down_the_ranking(pattern, unfound):
    positives = pattern.count("+") + unfound
    area, right, precision = 0.0, 0, 1.0
    for seen, mark in enumerate(pattern, 1):
        right += mark == "+"
        area += (mark == "+") / positives * (precision + right / seen) / 2
        precision = right / seen
    assert metrics.average_precision(ranks_of(pattern), positives) == pytest.approx(area)


def test_precision_divides_by_k_even_past_the_end_of_the_ranking():
    assert [metrics.precision_at(ranks_of("+-+"), k) for k in (1, 2, 3, 10)] == [1, 1 / 2, 2 / 3, 2 / 10]


def test_clipped_precision_stops_at_the_last_positive():
    assert metrics.clipped_precision_at(ranks_of("+-+-------"), 10, positives=2) == 2 / 3
    assert metrics.clipped_precision_at(ranks_of("+-+-------"), 2, positives=2) == 1 / 2


def test_clipped_precision_does_not_reward_a_ranking_that_ends_early():
    assert metrics.clipped_precision_at(ranks_of("+"), 10, positives=5) == 1 / 10


def test_equation_5_divides_by_k():
    assert metrics.average_precision_at(ranks_of("+-+-+"), 4) == pytest.approx((1 + 2 / 3) / 4)
    assert metrics.average_precision_at(ranks_of("++"), 10) == pytest.approx(0.2)
    assert metrics.average_precision_at(ranks_of("++"), 0) == 0


def test_precision_curve_is_the_best_at_or_beyond_each_recall():
    curve = dict(zip(metrics.RECALLS.round(2), metrics.precision_curve(ranks_of("+--++"), 4), strict=True))
    assert [curve[recall] for recall in (0, 0.25, 0.3, 0.75, 0.8, 1)] == pytest.approx([1, 1, 0.6, 0.6, 0, 0])
    assert not metrics.precision_curve(ranks_of("--"), 2).any()


def test_a_box_is_judged_against_the_true_box_it_fits_best():
    assert metrics.best_overlap((0, 0, 10, 10), [(50, 50, 60, 60), (5, 0, 15, 10)]) == pytest.approx(1 / 3)
    assert metrics.best_overlap((0, 0, 10, 10), [(20, 20, 30, 30)]) == 0
