import numpy as np
import pytest

from resight.pipeline_lib.search.stride_expansion import expand_by_stride


def search_on_a_line(places, start, reach):
    """Hits are (number, distance): the places within `reach` of the origin, the nearest first."""
    calls = []

    def search(origin, n):
        calls.append(origin)
        distances = np.abs(np.array(places) - (start if origin is None else places[origin[0]]))
        return [(int(i), distances[i]) for i in np.argsort(distances, kind="stable") if distances[i] <= reach][:n]

    return search, calls


def numbers(search, k, stride):
    return [number for number, _ in expand_by_stride(search, lambda hit: hit[0], k, stride)]


def test_expansion_follows_a_chain_past_a_nearer_stranger():
    search, _ = search_on_a_line([0, 1, 2, 3, 4, 5, -2.5], start=0, reach=10)
    assert numbers(search, 6, stride=2) == [0, 1, 2, 3, 4, 5]
    assert 6 in numbers(search, 6, stride=6)


def test_each_step_goes_on_from_the_last_hit_admitted():
    search, calls = search_on_a_line(list(range(20)), start=0, reach=10)
    assert numbers(search, 8, stride=3) == list(range(8))
    assert [origin and origin[0] for origin in calls] == [None, 2, 5]


@pytest.mark.parametrize("k", [100, None])
def test_expansion_ends_when_a_step_adds_nothing(k):
    search, _ = search_on_a_line([0, 1, 2, 3, 50], start=0, reach=1)
    assert numbers(search, k, stride=3) == [0, 1, 2, 3]


def test_a_query_that_matches_nothing_gives_nothing():
    search, calls = search_on_a_line([5, 6], start=0, reach=1)
    assert numbers(search, 5, stride=3) == []
    assert calls == [None]


def test_a_stride_of_k_is_a_plain_search():
    search, _ = search_on_a_line(np.random.default_rng(0).random(30).tolist(), start=0.5, reach=1)
    assert numbers(search, 10, stride=10) == [number for number, _ in search(None, 10)]
