"""Folders and files as users name them, and as the catalogue spells them."""

import os
from collections.abc import Collection, Iterable, Iterator

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from resight.pipeline_lib.errors import UserError
from resight.pipeline_lib.store.catalogue import PATH, among, beneath


def checked_path(path: str) -> str:
    if not path or "://" in path or "\0" in path:
        raise UserError(f"{path!r} is not a path; name a folder or a file on a local or mounted drive.")
    return os.path.expanduser(path)


def real_path(path: str) -> str:
    """One spelling for each place. A link to a file keeps its own name, since the extension counts."""
    folder, name = os.path.split(path)
    return os.path.join(os.path.realpath(folder), name) if os.path.isfile(path) else os.path.realpath(path)


def spellings(path: str) -> list[str]:
    """How a catalogue may know a place: links are resolved as far as its source, and kept from there on."""
    path = os.path.abspath(path)
    heads = reversed([path, *parents(path)])
    return list(dict.fromkeys(os.path.normpath(os.path.realpath(head) + path[len(head) :]) for head in heads))


def parents(path: str) -> Iterator[str]:
    """The folders that hold an absolute path, nearest first, without the root."""
    while path := path.rpartition("/")[0]:
        yield path


def lies_in(path: str, places: Collection[str]) -> bool:
    """Whether the path is strictly inside one of the places."""
    return any(parent in places for parent in parents(path)) or (path != "/" and "/" in places)


def is_gone(path: str | bytes) -> bool:
    """Whether there is certainly nothing here. What cannot be looked at may still be there."""
    try:
        os.stat(path)
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False


def is_away(source: str) -> bool:
    """Whether a source is missing or unreadable, or as empty as the mount point of a drive that is not there."""
    try:
        with os.scandir(source) as entries:
            return all(entry.name.startswith(".") for entry in entries)
    except OSError:
        return not os.path.isfile(source)


def at_or_beneath(paths: pa.ChunkedArray, places: Iterable[str]) -> NDArray[np.bool_]:
    names = [os.fsencode(place) for place in places]
    return among(paths, pa.array(names, PATH)) | beneath(paths, names)
