"""A folder for each class. Every image is a query for the others in its folder."""

from collections import defaultdict

from resight.pipeline_lib.evaluate.dataset import DataSet, name_some, topics_of_classes
from resight.pipeline_lib.evaluate.files import Listing


def matches(listing: Listing) -> bool:
    return len({name.rpartition("/")[0] for name in listing.images} - {""}) > 1


def read(listing: Listing) -> DataSet:
    # A class is a folder at the first level where the paths part, with whatever lies below it.
    paths = [name.split("/")[:-1] for name in listing.images]
    depth = 1
    while len({tuple(parts[:depth]) for parts in paths if len(parts) >= depth}) == 1:
        depth += 1
    classes: defaultdict[str, list[str]] = defaultdict(list)
    loose: list[str] = []
    for name, parts in zip(listing.images, paths, strict=True):
        (classes[parts[depth - 1]] if len(parts) >= depth else loose).append(name)

    notes = []
    if single := [label for label, names in classes.items() if len(names) == 1]:
        notes.append(f"These classes have only one image and are left out of the queries: {name_some(single)}.")
    if loose:
        notes.append(f"These images are in no class's folder and only serve as distractors: {name_some(loose)}.")
    enough = {label: names for label, names in classes.items() if len(names) > 1}
    return DataSet(listing.folder, listing.images, topics_of_classes(enough, counts_itself=False), notes=tuple(notes))
