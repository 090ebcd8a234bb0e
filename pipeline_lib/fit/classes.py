"""Turn a data set's queries and right answers into classes to train on."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import xxhash

from resight.pipeline_lib.corpus.decode import decode
from resight.pipeline_lib.errors import UndecodableError, UserError
from resight.pipeline_lib.evaluate.dataset import DataSet, name_some
from resight.pipeline_lib.records import Box

LEAST_IMAGES = 2  # in a class; one alone teaches nothing about what stays the same between views


@dataclass(frozen=True, slots=True)
class Example:
    path: Path
    boxes: tuple[Box, ...]  # where the object is; none if it may be anywhere
    digest: str  # of the file's bytes


@dataclass(frozen=True, slots=True)
class TrainingSet:
    classes: Mapping[str, tuple[Example, ...]]
    notes: tuple[str, ...]  # what was left out

    @property
    def digests(self) -> list[str]:
        return [example.digest for examples in self.classes.values() for example in examples]


def gather_classes(dataset: DataSet) -> TrainingSet:
    """Leaves out, and names, images of several classes, unreadable images and classes with too few."""
    groups = _group(dataset)
    counts = Counter(name for names in groups.values() for name in names)
    boxes = {topic.image: (topic.box,) for topic in dataset.topics if topic.box} | dict(dataset.boxes)
    classes, unreadable, small = {}, [], []
    for label, names in groups.items():
        examples = []
        for name in sorted(name for name in names if counts[name] == 1):
            try:
                data = dataset.path(name).read_bytes()
                decode(data, pixels=64 * 64)
            except (OSError, UndecodableError):
                unreadable.append(name)
            else:
                examples.append(Example(dataset.path(name), boxes.get(name, ()), xxhash.xxh3_128_hexdigest(data)))
        if len(examples) >= LEAST_IMAGES:
            classes[label] = tuple(examples)
        else:
            small.append(label)

    left_out = {
        "images are in more than one class": [name for name, count in counts.items() if count > 1],
        "images cannot be read": unreadable,
        f"classes have fewer than {LEAST_IMAGES} images": small,
    }
    notes = tuple(f"These {why} and are left out: {name_some(names)}." for why, names in left_out.items() if names)
    if len(classes) < 2:
        too_few = f" (too few in {name_some(small)})" if small else ""
        raise UserError(
            f"{dataset.root} has {len(classes)} of the 2 classes with {LEAST_IMAGES} or more images that training "
            f"needs{too_few}; add images."
        )
    return TrainingSet(classes, notes)


def _group(dataset: DataSet) -> dict[str, set[str]]:
    """Queries are of one class if the data set says so, or else if they share most of their images."""
    groups: defaultdict[str, set[str]] = defaultdict(set)
    holders: defaultdict[str, set[str]] = defaultdict(set)  # by image, the unlabelled groups that it is in
    for topic in dataset.topics:
        names = {topic.image}.union(*(answers.positives - answers.ignore for answers in topic.relevance.values()))
        label = topic.label
        if label is None:
            shared = Counter(holder for name in names for holder in holders[name])
            alike = (other for other in sorted(shared) if 2 * shared[other] > min(len(names), len(groups[other])))
            label = next(alike, topic.name if topic.name not in groups else f"{topic.name} ({len(groups)})")
            for name in names:
                holders[name].add(label)
        groups[label] |= names
    return dict(groups)


def count_seen(digests: frozenset[str], dataset: DataSet) -> tuple[int, int]:
    """How many images of a data set, queries included, are byte for byte among those trained on, out of how many."""
    names = {*dataset.images, *(topic.image for topic in dataset.topics)}
    return sum(_digest(dataset.path(name)) in digests for name in names), len(names)


def _digest(file: Path) -> str | None:
    try:
        return xxhash.xxh3_128_hexdigest(file.read_bytes())
    except OSError:
        return None


def describe_overlap(dataset: object, seen: int, images: int) -> str:
    if not seen:
        return f"None of the {images:,} images of {dataset} is a copy of a training image."
    return (
        f"{seen:,} of the {images:,} images of {dataset} are training images, so a score on it overstates how well "
        "these weights do on new ones."
    )
