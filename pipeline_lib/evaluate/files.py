"""Find a data set's files, and read the small text files that hold its labels."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from resight.pipeline_lib.corpus.box import checked_box
from resight.pipeline_lib.corpus.walk import list_images
from resight.pipeline_lib.errors import UserError
from resight.pipeline_lib.records import Box

_LABEL_SUFFIXES = (".txt", ".json", ".pkl", ".mat", ".dat")


@dataclass(frozen=True, slots=True)
class Listing:
    """The files under a folder, each as its path from the folder, in order."""

    folder: Path
    images: tuple[str, ...]
    others: tuple[str, ...]  # those that may hold labels


def list_folder(folder: Path) -> Listing:
    """The images are those that an ingest of the folder would find."""
    real = os.path.realpath(folder)
    found = list_images([real], [], (), Path(os.devnull))
    for place, reason in found.unreadable.items():
        raise UserError(f"{place} cannot be read ({reason}), so the data set may be incomplete; put that right.")
    images = (os.fsdecode(path)[len(real) :].lstrip("/") for path in found.files["path"].to_pylist())
    return Listing(folder, tuple(sorted(images)), tuple(sorted(_label_files(folder))))


def _label_files(folder: Path) -> Iterator[str]:
    seen = set()
    for parent, folders, files in os.walk(folder, followlinks=True):
        real = os.path.realpath(parent)
        folders[:] = [] if real in seen else sorted(name for name in folders if not name.startswith("."))
        if real not in seen:
            labels = (name for name in files if name.endswith(_LABEL_SUFFIXES) and not name.startswith("."))
            yield from (Path(parent, name).relative_to(folder).as_posix() for name in labels)
        seen.add(real)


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
