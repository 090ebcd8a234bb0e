"""Find a data set's files, and read the small text files that hold its labels."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from resight.pipeline_lib.corpus.box import checked_box
from resight.pipeline_lib.corpus.formats import EXTENSIONS
from resight.pipeline_lib.errors import UserError
from resight.pipeline_lib.records import Box


@dataclass(frozen=True, slots=True)
class Listing:
    """The files under a folder, each as its path from the folder, in order."""

    folder: Path
    images: tuple[str, ...]
    others: tuple[str, ...]


def list_folder(folder: Path) -> Listing:
    images, others = [], []
    for parent, folders, files in os.walk(folder, followlinks=True):
        folders[:] = [name for name in folders if not name.startswith(".")]
        prefix = "".join(f"{part}/" for part in Path(parent).relative_to(folder).parts)
        for name in files:
            if not name.startswith("."):
                (images if os.path.splitext(name)[1].lower() in EXTENSIONS else others).append(prefix + name)
    return Listing(folder, tuple(sorted(images)), tuple(sorted(others)))


def stem_of(name: str) -> str:
    return os.path.splitext(name.rpartition("/")[2])[0]


def clean_name(name: str) -> str:
    """An image's name as a listing would give it, however its path was typed."""
    return PurePosixPath(name.strip().replace("\\", "/")).as_posix()


def composed(name: str) -> str:
    """For comparing names: macOS may spell an accent in a file's name as a character of its own."""
    return unicodedata.normalize("NFC", name)


def images_by_stem(folder: Path, names: Iterable[str]) -> dict[str, str]:
    """For the layouts that name an image without its folder or extension."""
    found: defaultdict[str, list[str]] = defaultdict(list)
    for name in names:
        found[stem_of(name)].append(name)
    for first, *copies in found.values():
        if copies:
            raise UserError(f"{folder} holds both {first} and {copies[0]}, which have the same name; move one out.")
    return {stem: same[0] for stem, same in found.items()}


def read_text(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise UserError(f"{file} is not UTF-8 text; save it as UTF-8.") from None
    except OSError as error:
        raise UserError(f"{file} cannot be read ({error.strerror}); check the path and its permissions.") from None


def read_lines(file: Path) -> list[tuple[int, str]]:
    """Each line with its number, but for blank lines and comments."""
    lines = enumerate((line.strip() for line in read_text(file).splitlines()), 1)
    return [(number, line) for number, line in lines if line and not line.startswith("#")]


def parse_box(values: Sequence[str | float], where: str, *, sized: bool = False) -> Box:
    """Four numbers: x1 y1 x2 y2, or with `sized` x y width height."""
    try:
        x1, y1, x2, y2 = (float(value) for value in values)
        return checked_box((x1, y1, x1 + x2, y1 + y2) if sized else (x1, y1, x2, y2))
    except (TypeError, ValueError):
        form = "x, y, width and height" if sized else "x1, y1, x2 and y2, with x1 < x2 and y1 < y2"
        raise UserError(f"{where} has the box [{' '.join(map(str, values))}]; give four numbers, {form}.") from None
