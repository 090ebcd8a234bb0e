"""Match another system's rankings to a data set's queries and images."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

from resight.pipeline_lib.errors import UserError
from resight.pipeline_lib.evaluate.dataset import DataSet, name_some
from resight.pipeline_lib.evaluate.files import clean_name, composed
from resight.pipeline_lib.evaluate.ranking_rows import Row, read_rows
from resight.pipeline_lib.evaluate.scoring import Ranking


@dataclass(frozen=True, slots=True)
class RankingsFile:
    rankings: tuple[Ranking, ...]  # one for each of the data set's queries
    notes: tuple[str, ...]


class _Names:
    """Finds a path by as much of its end as is given, with or without the extension, from whatever folder."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._endings: defaultdict[str, set[int]] = defaultdict(set)
        for number, path in enumerate(paths):
            for ending in _endings(path):
                self._endings[ending].add(number)
                self._endings[os.path.splitext(ending)[0]].add(number)

    def find(self, name: str) -> set[int]:
        return next((self._endings[end] for end in _endings(clean_name(name)) if end in self._endings), set())


def _endings(path: str) -> list[str]:
    """Longest first."""
    parts = composed(path).split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def read_rankings(file: Path, dataset: DataSet, distractors: Sequence[str] = (), every: int = 1) -> RankingsFile:
    """The rankings of `dataset.sample(every)`. The file may have the other queries too, and numbers them all.

    Refuses a name that is of no image: counting it as a wrong hit would turn a slip into a low score.
    """
    by_query: defaultdict[str, list[Row]] = defaultdict(list)
    for row in read_rows(file):
        by_query[row.query].append(row)
    if not by_query:
        raise UserError(f"{file} holds no hits; give a query and its hits, best first, on each line.")
    topics = _find_topics(file, dataset, list(by_query))
    places = _find_images(file, dataset, distractors, [row for rows in by_query.values() for row in rows])
    _refuse_distances(file, by_query.values())

    rankings = [Ranking(np.zeros(0, np.intp), np.zeros(0))] * len(dataset.topics)
    scored = all(row.score is not None for rows in by_query.values() for row in rows)
    repeats = 0
    for query, rows in by_query.items():
        firsts: dict[int, Row] = {}
        for row in _in_order(file, rows):
            if (place := places[row.image]) is not None:
                repeats += firsts.setdefault(place, row) is not row
        scores = np.array([row.score for row in firsts.values()], np.float64) if scored else None
        rankings[topics[query]] = Ranking(np.array(list(firsts), np.intp), scores, [r.box for r in firsts.values()])

    notes = []
    if absent := set(range(0, len(dataset.topics), every)) - set(topics.values()):
        names = name_some(dataset.topics[number].name for number in absent)
        notes.append(f"{file.name} has no hits for {len(absent)} of the queries, which score 0: {names}.")
    if not scored and any(row.score is not None for rows in by_query.values() for row in rows):
        notes.append(f"Only some hits in {file.name} have a score, so no scores are used.")
    if repeats:
        notes.append(f"{file.name} repeats {repeats} hits; only an image's first place in a ranking counts.")
    sample = (r if scored else Ranking(r.images, None, r.boxes) for r in rankings[::every])
    return RankingsFile(tuple(sample), tuple(notes))


def _find_topics(file: Path, dataset: DataSet, queries: list[str]) -> dict[str, int]:
    """A file names all its queries, or else numbers them all from 0."""
    labels: defaultdict[str, set[int]] = defaultdict(set)
    for number, topic in enumerate(dataset.topics):
        labels[topic.name].add(number)
    images = _Names(dataset.path(topic.image).as_posix() for topic in dataset.topics)
    named = {query: labels.get(query) or images.find(query) for query in queries}
    numbers = {str(number): number for number in range(len(dataset.topics))}
    if all(query in numbers for query in queries):
        if all(named.values()) and any(named[query] != {numbers[query]} for query in queries):
            raise UserError(f"The queries in {file} could be numbers or image names; add the images' extensions.")
        return {query: numbers[query] for query in queries}

    if unknown := [query for query in queries if not named[query]]:
        unknown = [query for query in unknown if query not in numbers] or unknown
        raise UserError(
            f"{file} has queries that the data set does not ({name_some(unknown, 5)}); give every query's name or "
            f"image, or every query's number from 0 to {len(numbers) - 1}."
        )
    if shared := [query for query in queries if len(named[query]) > 1]:
        raise UserError(f"In {file}, {shared[0]} could be any of several queries; give the queries' numbers, from 0.")
    topics = {query: min(named[query]) for query in queries}
    if len(set(topics.values())) < len(topics):
        raise UserError(f"{file} names one query in two ways; spell each query the same on all its lines.")
    return topics


def _find_images(file: Path, dataset: DataSet, distractors: Sequence[str], rows: list[Row]) -> dict[str, int | None]:
    """Each name's place in a `Ranking`, or None for an image of the data set that its protocol does not rank."""
    unranked = sorted({*dataset.withheld, *(topic.image for topic in dataset.topics)} - {*dataset.images})
    ranked = [*(dataset.path(name).as_posix() for name in dataset.images), *distractors]
    names = _Names([*ranked, *(dataset.path(name).as_posix() for name in unranked)])
    places: dict[str, int | None] = {}
    for row in rows:
        if row.image in places:
            continue
        found = names.find(row.image)
        if not found:
            raise UserError(
                f"Line {row.line} of {file} names {row.image}, which is not in the data set; correct it, or give "
                "its folder as --distractors."
            )
        found = {place for place in found if place < len(ranked)}
        if len(found) > 1:
            raise UserError(f"Line {row.line} of {file} names {row.image}, as several images are; add its folder.")
        places[row.image] = min(found, default=None)
    return places


def _in_order(file: Path, rows: list[Row]) -> list[Row]:
    """By rank if there is one, or else by falling score, or else as written."""
    for key, sign in (("rank", 1), ("score", -1)):
        lacking = [row for row in rows if getattr(row, key) is None]
        if not lacking:
            return [rows[i] for i in np.argsort([sign * getattr(row, key) for row in rows], kind="stable")]
        if len(lacking) < len(rows):
            raise UserError(f"Line {lacking[0].line} of {file} has no {key}, though others have; fill it in.")
    return rows


def _refuse_distances(file: Path, rankings: Iterable[list[Row]]) -> None:
    steps = [
        second.score - first.score
        for rows in rankings
        for first, second in pairwise(rows)
        if first.rank is None and first.score is not None and second.score is not None
    ]
    if steps and min(steps) >= 0 and max(steps) > 0:
        raise UserError(f"The scores in {file} rise down each ranking, as distances do; negate them, or add ranks.")
