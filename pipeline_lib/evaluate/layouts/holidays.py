"""INRIA Holidays: `1GGGNN.jpg` is image NN of group GGG. Image 00 is the query, and leaves its own ranking."""

import re
from collections import defaultdict

from resight.pipeline_lib.evaluate.dataset import ONLY_SETUP, DataSet, Relevance, Topic, refuse_missing
from resight.pipeline_lib.evaluate.files import Listing, images_by_stem, read_lines, stem_of


def matches(listing: Listing) -> bool:
    stems = [stem_of(name) for name in listing.images]
    return all(re.fullmatch(r"1\d{5}", stem) for stem in stems) and any(stem.endswith("00") for stem in stems)


def read(listing: Listing) -> DataSet:
    found = images_by_stem(listing.folder, listing.images)
    groups: defaultdict[str, list[str]] = defaultdict(list)
    for stem, name in sorted(found.items()):
        groups[stem[:4]].append(name)

    expected = {f"{group}00" for group in groups}
    expected |= {f"{group}01" for group, names in groups.items() if len(names) == 1 and f"{group}00" in found}
    for name in listing.others:
        if name.endswith("holidays_images.dat"):  # the list of all the images, from the publishers' evaluation package
            expected |= {stem_of(line) for _, line in read_lines(listing.folder / name)}
    refuse_missing(listing.folder, (f"{stem}.jpg" for stem in expected - found.keys()))

    topics = tuple(
        Topic(query, query, None, {ONLY_SETUP: Relevance(frozenset(others), frozenset({query}))}, group)
        for group, (query, *others) in groups.items()
    )
    complete = (len(found), len(topics)) == (1491, 500)
    return DataSet(listing.folder, listing.images, topics, benchmark="holidays" if complete else None)
