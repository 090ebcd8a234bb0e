"""A fixed, smaller data set that still has right answers for its queries."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

import xxhash

from resight.pipeline_lib.evaluate.dataset import DataSet, Relevance, Topic

LEAST_VIEWS = 4  # of one object, where it has that many

Item = TypeVar("Item")


def sample_images(dataset: DataSet, count: int | None) -> DataSet:
    """`count` images: evenly spaced views of as many objects as fit, then others. 600 of COIL-100 are 6 of each."""
    if count is None or count >= len(dataset.images):
        return dataset
    places = {name: place for place, name in enumerate(dataset.images)}
    objects: dict[frozenset[str], Topic] = {}
    for topic in dataset.topics:
        objects.setdefault(_views(topic), topic)
    each = max(LEAST_VIEWS, count // len(objects))

    chosen: dict[str, None] = {}
    for views, topic in sorted(objects.items(), key=lambda item: _shuffled(item[1].name)):
        ranked = sorted(views & places.keys(), key=lambda name: (name != topic.image, places[name]))
        chosen |= dict.fromkeys(spread(ranked, each))
    chosen |= dict.fromkeys(sorted(dataset.images, key=_shuffled))
    kept = frozenset(list(chosen)[:count])

    topics = [_within(topic, kept) for topic in dataset.topics if topic.image in kept or topic.image not in places]
    topics = [topic for topic in topics if any(r.positives - r.ignore for r in topic.relevance.values())]
    note = f"This is a sample of {count} of the {len(places)} images, with {len(topics)} of the queries."
    return replace(
        dataset,
        images=tuple(name for name in dataset.images if name in kept),
        topics=tuple(topics),
        benchmark=None,
        notes=(*dataset.notes, note),
    )


def spread(items: Sequence[Item], count: int) -> list[Item]:
    """At most `count` of the items, evenly spaced from the first."""
    count = min(count, len(items))
    return [items[step * len(items) // count] for step in range(count)]


def _shuffled(name: str) -> int:
    return xxhash.xxh3_64_intdigest(name.encode(errors="surrogateescape"))


def _views(topic: Topic) -> frozenset[str]:
    return frozenset({topic.image}).union(*(relevance.positives for relevance in topic.relevance.values()))


def _within(topic: Topic, kept: frozenset[str]) -> Topic:
    relevance = {setup: Relevance(r.positives & kept, r.ignore & kept) for setup, r in topic.relevance.items()}
    return replace(topic, relevance=relevance)
