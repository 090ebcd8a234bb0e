"""A data set: its images, its queries, and which answers are right."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from resight.pipeline_lib.errors import UserError
from resight.pipeline_lib.records import Box

ONLY_SETUP = "all"  # the name of the setup in a data set that has just one


@dataclass(frozen=True, slots=True)
class Relevance:
    """The right answers to one query. Ignored images are taken out of a ranking, even if they are also positives."""

    positives: frozenset[str]
    ignore: frozenset[str] = frozenset()


@dataclass(frozen=True, slots=True)
class Topic:
    """One query of a data set, with its right answers."""

    name: str
    image: str
    box: Box | None
    relevance: Mapping[str, Relevance]  # by setup, such as "easy" and "hard"
    label: str | None = None  # what it shows, if the data set says


@dataclass(frozen=True, slots=True)
class Protocol:
    """What a data set's publishers measure, besides trapezoidal mAP."""

    cuts: tuple[int, ...] = (1, 5, 10)  # each K at which precision is reported
    clipped: bool = False  # precision at K stops at the last positive, as in revisited Oxford and Paris
    top_four: bool = False  # UKBench's 4 x P@4


@dataclass(frozen=True, slots=True)
class DataSet:
    """An image's name is its path from `root`, with forward slashes."""

    root: Path
    images: tuple[str, ...]  # those that are ranked; a query's image need not be one of them
    topics: tuple[Topic, ...]
    protocol: Protocol = Protocol()
    boxes: Mapping[str, tuple[Box, ...]] = field(default_factory=dict)  # where the object is, in images that say
    withheld: frozenset[str] = frozenset()  # image files under `root` that the protocol does not rank
    benchmark: str | None = None  # the published benchmark, such as "paris6k", if this is the whole of one
    notes: tuple[str, ...] = ()  # what the user should know about how it was read
    layout: str = ""

    @property
    def name(self) -> str:
        return self.root.parent.name if self.root.name in ("images", "jpg") else self.root.name

    def path(self, name: str) -> Path:
        return self.root / name

    def sample(self, every: int) -> "DataSet":
        """The first query and every `every`-th after it, against all the images."""
        if every == 1:
            return self
        topics = self.topics[::every]
        note = f"This is a sample of {len(topics)} of the {len(self.topics)} queries, one in every {every}."
        return replace(self, topics=topics, benchmark=None, notes=(*self.notes, note))


def topics_of_classes(classes: Mapping[str, Sequence[str]], *, counts_itself: bool) -> tuple[Topic, ...]:
    """Every image as a query for the others of its class."""
    topics = []
    for label, names in classes.items():
        members = frozenset(names)
        for name in names:
            relevance = Relevance(members, frozenset() if counts_itself else frozenset({name}))
            topics.append(Topic(name, name, None, {ONLY_SETUP: relevance}, label))
    return tuple(topics)


def name_some(names: Iterable[str], most: int = 20) -> str:
    """A list for a message, cut short if it is long."""
    ordered = sorted(set(names))
    rest = f" and {len(ordered) - most} more" if len(ordered) > most else ""
    return ", ".join(ordered[:most]) + rest


def refuse_missing(folder: Path, missing: Iterable[str]) -> None:
    """A score on part of a data set would pass for a score on all of it."""
    if names := set(missing):
        count = "1 image" if len(names) == 1 else f"{len(names)} images"
        raise UserError(f"The data set in {folder} lacks {count} ({name_some(names)}); restore what is missing.")
