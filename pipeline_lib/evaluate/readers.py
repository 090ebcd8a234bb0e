"""Read a data set in any of the known layouts."""

import os
from dataclasses import replace
from pathlib import Path
from types import ModuleType

from resight.pipeline_lib.errors import UserError
from resight.pipeline_lib.evaluate.dataset import DataSet, Topic, name_some
from resight.pipeline_lib.evaluate.files import list_folder
from resight.pipeline_lib.evaluate.layouts import coil, folders, holidays, instre, oxford, revisited, truth, ukbench

# Each layout with what marks it. A folder is read by the first that matches.
LAYOUTS: dict[str, tuple[ModuleType, str]] = {
    "truth": (truth, "a truth.json"),
    "revisited": (revisited, "a gnd_roxford5k.pkl or gnd_rparis6k.pkl"),
    "oxford": (oxford, "*_query.txt files"),
    "instre": (instre, "folders INSTRE-S1, INSTRE-S2 or INSTRE-M"),
    "coil-100": (coil, "images named like obj1__0.png"),
    "ukbench": (ukbench, "images named like ukbench00000.jpg"),
    "holidays": (holidays, "only images named like 100000.jpg"),
    "folders": (folders, "a folder of images for each of two classes or more"),
}
ALIASES = {"paris": "oxford", "coil": "coil-100"}
LABEL_FILES = {".json": "truth", ".pkl": "revisited", ".mat": "instre"}


def read_dataset(path: str | Path, layout: str | None = None) -> DataSet:
    """Read the data set in a folder, or the one whose file of labels is named. Refuses one that lacks images."""
    path = Path(os.path.abspath(Path(path).expanduser()))
    layout = ALIASES.get(layout or "", layout)
    if layout is not None and layout not in LAYOUTS:
        raise UserError(f"There is no data set layout {layout!r}; choose one of {', '.join(LAYOUTS)}.")
    if not path.exists():
        raise UserError(f"The data set {path} does not exist; name the folder that holds its images and labels.")
    dataset = _read_label_file(path, layout) if path.is_file() else _read_folder(path, layout)
    dataset = replace(dataset, topics=tuple(map(_on_whole_pixels, dataset.topics)))

    idle = [topic.name for topic in dataset.topics if not _has_positives(topic)]
    if len(idle) == len(dataset.topics):
        raise UserError(f"The data set {path} has no query with a right answer; give some object a second image.")
    note = f"These queries have no positives and are left out of the means: {name_some(idle)}."
    return replace(dataset, notes=(*dataset.notes, note)) if idle else dataset


def _read_label_file(file: Path, layout: str | None) -> DataSet:
    implied = LABEL_FILES.get(file.suffix.lower())
    if implied is None or layout not in (None, implied):
        raise UserError(f"{file} is not the {layout or 'JSON, .pkl or .mat'} labels of a data set; name its folder.")
    return replace(LAYOUTS[implied][0].read(list_folder(file.parent), file.name), layout=implied)


def _read_folder(folder: Path, layout: str | None) -> DataSet:
    listing = list_folder(folder)
    if not listing.images:
        raise UserError(f"{folder} holds no images; name the folder that holds both the images and their labels.")
    matching = [name for name, (reader, _) in LAYOUTS.items() if reader.matches(listing)]
    if layout is not None and layout not in matching:
        raise UserError(f"{folder} is not laid out as {layout}, which has {LAYOUTS[layout][1]}; check --layout.")
    if not matching:
        raise UserError(
            f"{folder} is in none of the layouts {', '.join(LAYOUTS)}; add a truth.json, or give each class a folder."
        )
    chosen = layout or matching[0]
    dataset: DataSet = replace(LAYOUTS[chosen][0].read(listing), layout=chosen)
    if layout is None and (other := next((name for name in matching[1:] if name != "folders"), None)):
        note = f"The folder was read as {chosen}; --layout {other} would apply that layout's protocol."
        dataset = replace(dataset, notes=(*dataset.notes, note))
    return dataset


def _on_whole_pixels(topic: Topic) -> Topic:
    """A query is a crop, so its box is rounded to the nearest pixels, as Pillow's `crop` rounds it."""
    if topic.box is None:
        return topic
    x1, y1, x2, y2 = (float(round(corner)) for corner in topic.box)
    return replace(topic, box=(x1, y1, max(x2, x1 + 1), max(y2, y1 + 1)))


def _has_positives(topic: Topic) -> bool:
    return any(not relevance.positives <= relevance.ignore for relevance in topic.relevance.values())
