"""Oxford Buildings and Paris: four text files a query, `<query>_{query,good,ok,junk}.txt`, that name images by stem."""

from pathlib import Path

from resight.pipeline_lib.errors import UserError
from resight.pipeline_lib.evaluate.dataset import ONLY_SETUP, DataSet, Relevance, Topic, name_some, refuse_missing
from resight.pipeline_lib.evaluate.files import Listing, images_by_stem, parse_box, read_lines

# The Paris archive has these 20 files that are not images. Its publishers list them, and results leave them out.
CORRUPT = frozenset(
    f"paris_{place}_{number:06}"
    for place, numbers in {
        "louvre": (136, 146),
        "moulinrouge": (422,),
        "museedorsay": (1059,),
        "notredame": (188,),
        "pantheon": (284, 960, 974),
        "pompidou": (195, 196, 201, 467, 640),
        "sacrecoeur": (299, 330, 353),
        "triomphe": (662, 833, 863, 867),
    }.items()
    for number in numbers
)
BENCHMARKS = {(5062, 55): "oxford5k", (5063, 55): "oxford5k", (6392, 55): "paris6k"}  # by images and queries


def matches(listing: Listing) -> bool:
    return any(name.endswith("_query.txt") for name in listing.others)


def read(listing: Listing) -> DataSet:
    found = images_by_stem(listing.folder, listing.images)
    images = {stem: name for stem, name in found.items() if stem not in CORRUPT}
    missing: set[str] = set()

    def find(stem: str) -> str:
        stem = stem.removeprefix("oxc1_").removesuffix(".jpg")  # Oxford's query files put oxc1_ before the stem
        if stem not in images:
            missing.add(stem)
        return images.get(stem, stem)

    def listed(file: Path) -> frozenset[str]:
        return frozenset(find(line) for _, line in read_lines(file) if line not in CORRUPT)

    topics, bare = [], []
    for file in (listing.folder / name for name in listing.others if name.endswith("_query.txt")):
        query = file.name.removesuffix("_query.txt")
        lines = read_lines(file)
        if len(lines) != 1:
            raise UserError(f"{file} has {len(lines)} lines; give it one, an image's name and then x1 y1 x2 y2.")
        stem, *corners = lines[0][1].split()
        good, ok, junk = (listed(file.with_name(f"{query}_{kind}.txt")) for kind in ("good", "ok", "junk"))
        if not good:
            bare.append(f"{query}_good.txt")
        relevance = {ONLY_SETUP: Relevance(good | ok, junk)}
        topics.append(Topic(query, find(stem), parse_box(corners, str(file)), relevance, query.rpartition("_")[0]))
    refuse_missing(listing.folder, missing)
    return DataSet(
        listing.folder,
        tuple(images.values()),
        tuple(topics),
        withheld=frozenset(name for stem, name in found.items() if stem in CORRUPT),
        benchmark=BENCHMARKS.get((len(images), len(topics))),
        notes=(f"These lists of good answers are empty: {name_some(bare)}.",) if bare else (),
    )
