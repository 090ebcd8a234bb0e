"""The folders and files that a run looks at, and the guard against one that has gone away."""

import os
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from resight.pipeline_lib.corpus.formats import EXTENSIONS
from resight.pipeline_lib.corpus.walk import Listing, extension
from resight.pipeline_lib.errors import UserError
from resight.pipeline_lib.store.catalogue import PATH, among, beneath


def real_path(path: str | os.PathLike[str]) -> str:
    """One spelling for each place. A link to a file keeps its own name, since the extension counts."""
    path = os.path.expanduser(os.fspath(path))
    folder, name = os.path.split(path)
    return os.path.join(os.path.realpath(folder), name) if os.path.isfile(path) else os.path.realpath(path)


def lies_in(path: str, places: Collection[str]) -> bool:
    """Whether the path is strictly inside one of the places."""
    return any(str(parent) in places for parent in PurePosixPath(path).parents)


def at_or_beneath(paths: pa.ChunkedArray, places: Iterable[str]) -> NDArray[np.bool_]:
    names = [os.fsencode(place) for place in places]
    exact = among(paths, pa.array(names, PATH))
    files = set(paths.filter(exact).to_pylist())
    return exact | beneath(paths, (name for name in names if name not in files or os.path.isdir(name)))


@dataclass(frozen=True, slots=True)
class Scope:
    """What one run looks at."""

    folders: list[str]
    files: list[str]
    missing: list[str]  # that the index has images from
    guarded: list[str]  # the folders, and every source of the index that lies in them
    named: bool  # by the user in this run, and not just remembered

    @property
    def places(self) -> list[str]:
        return [*self.folders, *self.files, *self.missing]


def find_scope(named: Sequence[str | os.PathLike[str]], known: Sequence[str], prune: bool) -> Scope:
    """The sources that were named, or else all that the index knows. A missing one is refused unless `prune`."""
    if not named and not known:
        raise UserError("There is nothing to ingest; name a folder or a file of images.")
    for source in named:
        if not os.fspath(source) or "://" in os.fspath(source):
            raise UserError(f"The source {os.fspath(source)!r} is not a path; name a folder or a file of images.")
    remembered = set(known)
    places = dict.fromkeys(map(real_path, named) if named else known)
    # A remembered source inside another may have been renamed, which the walk of the outer one will show.
    missing = [place for place in places if not os.path.exists(place) and (named or not lies_in(place, remembered))]
    for place in missing:
        if place not in remembered and not lies_in(place, remembered):
            raise UserError(f"The source {place} does not exist; check the path.")
        if not prune:
            raise UserError(
                f"The source {place} is missing; mount it, use `resight relocate` if it has moved, or pass --prune to "
                "drop its images."
            )
    folders = [place for place in places if os.path.isdir(place)]
    files = [place for place in places if os.path.exists(place) and not os.path.isdir(place)]
    inner = [source for source in known if lies_in(source, set(folders)) and not os.path.isfile(source)]
    return Scope(folders, files, missing, list(dict.fromkeys([*folders, *inner])), bool(named))


def guard(scope: Scope, listing: Listing, indexed: pa.ChunkedArray, dropped: pa.ChunkedArray, prune: bool) -> None:
    """Refuse a source that has no images, or has lost most of them. That is how a drive looks when it is away."""
    found = listing.files["path"]
    for folder in scope.folders:
        if folder in listing.unreadable:
            raise UserError(f"The source {folder} cannot be read ({listing.unreadable[folder]}); put that right.")
    for folder in scope.guarded:
        has, had, lost = (int(beneath(paths, [os.fsencode(folder)]).sum()) for paths in (found, indexed, dropped))
        if not has and not had and scope.named and folder in scope.folders:
            raise UserError(f"The source {folder} holds no images; name a folder that does.")
        if prune or 2 * lost <= had:
            continue
        if not has:
            raise UserError(
                f"The source {folder} holds no images, but the index has {had:,} from it; mount it, or pass --prune "
                "to drop them."
            )
        raise UserError(
            f"This run would drop {lost:,} of the {had:,} images from {folder}; bring them back, or pass --prune to "
            "drop them."
        )
    if not len(found) and not scope.folders and not scope.missing:
        raise UserError(f"The source {scope.files[0]} is not a kind of image that is indexed; name an image or a folder.")


def sources_after(scope: Scope, known: Sequence[str]) -> tuple[str, ...]:
    """The sources to remember once the guard has passed: with this run's, and without those that are gone."""
    folders = {*scope.folders, *known}
    singles = [file for file in scope.files if extension(file) in EXTENSIONS and not lies_in(file, folders)]
    gone = {place for place in (*scope.missing, *scope.guarded) if not os.path.exists(place)}
    return tuple(source for source in dict.fromkeys([*known, *scope.folders, *singles]) if source not in gone)
