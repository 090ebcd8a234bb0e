"""UKBench: `ukbenchNNNNN.jpg`, four in a row for each object. Every image is a query, and counts among its own four."""

import re

from resight.pipeline_lib.evaluate.dataset import DataSet, Protocol, refuse_missing, topics_of_classes
from resight.pipeline_lib.evaluate.files import Listing, images_by_stem, stem_of


def _views(listing: Listing) -> list[str]:
    named = [name for name in listing.images if re.fullmatch(r"ukbench\d{5}", stem_of(name))]
    return [name for name in named if "full" in name.split("/")] or named  # the archive has thumbnails beside full/


def matches(listing: Listing) -> bool:
    return bool(_views(listing))


def read(listing: Listing) -> DataSet:
    found = images_by_stem(listing.folder, _views(listing))
    objects = sorted({int(stem[-5:]) // 4 for stem in found})
    groups = {f"object {number}": [f"ukbench{4 * number + view:05}" for view in range(4)] for number in objects}
    refuse_missing(listing.folder, (f"{stem}.jpg" for stems in groups.values() for stem in stems if stem not in found))
    classes = {label: [found[stem] for stem in stems] for label, stems in groups.items()}
    return DataSet(
        listing.folder,
        tuple(found.values()),
        topics_of_classes(classes, counts_itself=True),
        Protocol(cuts=(4,), top_four=True),
        withheld=frozenset(listing.images) - set(found.values()),
        benchmark="ukbench" if len(found) == 10200 else None,
    )
