"""Revisited Oxford and Paris: `gnd_roxford5k.pkl` or `gnd_rparis6k.pkl`, with the original images."""

from fnmatch import fnmatch

from pydantic import BaseModel, NonNegativeInt, ValidationError

from resight.pipeline_lib.errors import UserError
from resight.pipeline_lib.evaluate.dataset import DataSet, Protocol, Relevance, Topic, name_some, refuse_missing
from resight.pipeline_lib.evaluate.files import Listing, images_by_stem, parse_box
from resight.pipeline_lib.evaluate.plain_pickle import load_plain_pickle

BENCHMARKS = {(4993, 70): "roxford5k", (6322, 70): "rparis6k"}  # by images and queries


class _Answers(BaseModel):
    bbx: list[float]
    easy: list[NonNegativeInt]  # places in imlist, from 0
    hard: list[NonNegativeInt]
    junk: list[NonNegativeInt]


class _Ground(BaseModel):
    imlist: list[str]
    qimlist: list[str]
    gnd: list[_Answers]


def _pickles(listing: Listing) -> list[str]:
    return [name for name in listing.others if fnmatch(name.rpartition("/")[2], "gnd_r*.pkl")]


def matches(listing: Listing) -> bool:
    return bool(_pickles(listing))


def read(listing: Listing, name: str | None = None) -> DataSet:
    if name is None:
        name, *others = _pickles(listing)
        if others:
            raise UserError(f"{listing.folder} holds several data sets ({name_some([name, *others])}); name one file.")
    file = listing.folder / name
    try:
        ground = _Ground.model_validate(load_plain_pickle(file))
        places = [place for answers in ground.gnd for place in (*answers.easy, *answers.hard, *answers.junk)]
        fits = len(ground.gnd) == len(ground.qimlist) and max(places, default=0) < len(ground.imlist)
    except ValidationError:
        fits = False
    if not fits:
        raise UserError(
            f"{file} does not hold a revisited imlist, qimlist and gnd; fetch it again from its publishers."
        )

    found = images_by_stem(listing.folder, listing.images)
    refuse_missing(listing.folder, {*ground.imlist, *ground.qimlist} - found.keys())
    images = tuple(found[stem] for stem in ground.imlist)
    topics = []
    for stem, answers in zip(ground.qimlist, ground.gnd, strict=True):
        easy, hard, junk = (
            frozenset(images[place] for place in places) for places in (answers.easy, answers.hard, answers.junk)
        )
        relevance = {
            "easy": Relevance(easy, junk | hard),
            "medium": Relevance(easy | hard, junk),
            "hard": Relevance(hard, junk | easy),
        }
        topics.append(Topic(stem, found[stem], parse_box(answers.bbx, f"The query {stem} in {file}"), relevance))
    return DataSet(
        listing.folder,
        images,
        tuple(topics),
        Protocol(clipped=True),
        withheld=frozenset(listing.images) - set(images),
        benchmark=BENCHMARKS.get((len(images), len(topics))),
    )
