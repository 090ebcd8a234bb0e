"""COIL-100: `obj<N>__<angle>.png`. Every image is a query, and counts among its own object's 72 views."""

import re

from resight.pipeline_lib.evaluate.dataset import DataSet, Protocol, refuse_missing, topics_of_classes
from resight.pipeline_lib.evaluate.files import Listing, images_by_stem, stem_of

VIEW = re.compile(r"obj(\d+)__(\d+)")


def matches(listing: Listing) -> bool:
    return any(VIEW.fullmatch(stem_of(name)) for name in listing.images)


def read(listing: Listing) -> DataSet:
    found = images_by_stem(listing.folder, listing.images)
    views = {(int(match[1]), int(match[2])): name for stem, name in found.items() if (match := VIEW.fullmatch(stem))}
    objects, angles = sorted({number for number, _ in views}), sorted({angle for _, angle in views})
    # A subset is a choice of objects and of angles. Anything more ragged has lost files.
    gaps = (f"obj{number}__{angle}" for number in objects for angle in angles if (number, angle) not in views)
    refuse_missing(listing.folder, gaps)
    classes = {f"obj{number}": [views[number, angle] for angle in angles] for number in objects}
    return DataSet(
        listing.folder,
        tuple(name for names in classes.values() for name in names),
        topics_of_classes(classes, counts_itself=True),
        Protocol(cuts=(20, len(angles)) if len(angles) > 20 else (len(angles),)),
        withheld=frozenset(listing.images) - set(views.values()),
        benchmark="coil-100" if (len(objects), len(angles)) == (100, 72) else None,
    )
