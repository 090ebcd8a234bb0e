"""Decide what has changed between a listing and the catalogue."""

import hashlib
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from resight.pipeline_lib.corpus.files import FileFailure, FileStat, opened_as_listed
from resight.pipeline_lib.corpus.sources import at_or_beneath
from resight.pipeline_lib.corpus.walk import Listing
from resight.pipeline_lib.records import Progress
from resight.pipeline_lib.store.catalogue import (
    FILES,
    REMOVALS,
    SHA256,
    STAT,
    Catalogue,
    among,
    beneath,
    fitted,
    look_up,
    mask,
)

_HASHED = pa.schema([("sha256", SHA256), ("failure", pa.string()), ("retry", pa.bool_())])
_READERS = 4


@dataclass(frozen=True, slots=True)
class Changes:
    todo: pa.Table  # `STAT` and `content`, which counts up from 0 and is shared by copies: the files to describe
    settled: pa.Table  # `FILES` rows that need no describing
    failures: pa.Table  # `FILES` rows of the listed files that are known to fail, from this run or an earlier one
    removals: pa.Table  # new paths of contents that the user took out
    vanished: pa.ChunkedArray  # paths
    dropped: pa.ChunkedArray  # the vanished paths whose images did not move
    added: int  # of the settled files
    moved: int
    unchanged: int
    kept_out: int  # of the unchanged files, because the user took them out


def plan_changes(listing: Listing, places: list[str], catalogue: Catalogue, progress: Progress) -> Changes:
    """Sort files into new, moved, unchanged and vanished. Decodes nothing, and reads only files that may be known."""
    found, files = listing.files, catalogue.files
    rows = pc.index_in(found["path"], files["path"])
    before = files.drop_columns("path").take(rows)
    kept_out = among(found["path"], catalogue.removals["path"])
    same = ~kept_out & ~mask(before["retry"])
    for name in STAT.names[1:]:
        same &= mask(pc.equal(found[name], before[name]))
    failed_before = files.take(rows.filter(same & mask(before["failure"].is_valid())))

    listed = np.zeros(len(files), bool)
    listed[rows.drop_null().to_numpy()] = True
    unlisted = files.filter(~listed)
    unknown = at_or_beneath(unlisted["path"], listing.unreadable)
    unknown |= beneath(unlisted["path"], map(os.fsencode, listing.dangling))
    vanished = unlisted.filter(at_or_beneath(unlisted["path"], places) & ~unknown)

    fresh = found.append_column("was", before["image"]).append_column("again", before["retry"])
    fresh = _hash_suspects(fresh.filter(~same & ~kept_out).sort_by("path"), catalogue, progress)
    removed = among(fresh["sha256"], catalogue.removals["sha256"])
    failed = mask(fresh["failure"].is_valid())
    image = look_up(fresh["sha256"], catalogue.images, "sha256", "id")
    known = mask(image.is_valid()) & ~removed
    # A file that cannot be read just now keeps the image it had.
    fresh = fresh.append_column("image", pc.if_else(mask(fresh["retry"]), fresh["was"], image))
    touched = known & mask(pc.equal(fresh["image"], fresh["was"]))
    arrived = fresh.filter(known & ~touched)
    moved = _moved(arrived, vanished, unlisted.filter(~unknown), catalogue)
    lost = vanished.filter(vanished["image"].is_valid())
    failures = fitted(fresh.filter(failed), FILES)
    removals = fitted(fresh.filter(removed), REMOVALS)
    left_out = int(kept_out.sum()) + len(removals)
    return Changes(
        todo=_number_contents(fresh.filter(~known & ~failed & ~removed)),
        settled=pa.concat_tables([fitted(fresh.filter(known), FILES), _news(failures, files)]),
        failures=pa.concat_tables([failed_before, failures]),
        removals=removals,
        vanished=pa.concat_tables([vanished.select(["path"]), removals.select(["path"])])["path"],
        dropped=lost["path"].filter(~among(lost["image"], arrived["image"])),
        added=len(arrived) - int(moved.sum()),
        moved=int(moved.sum()),
        unchanged=int(same.sum()) - len(failed_before) + int(touched.sum()) + left_out,
        kept_out=left_out,
    )


def _hash_suspects(fresh: pa.Table, catalogue: Catalogue, progress: Progress) -> pa.Table:
    """Add the `_HASHED` columns. A file of a size that no other has is new, and is read only once, when described."""
    sizes, counts = np.unique(fresh["size"].to_numpy(), return_counts=True)
    suspect = mask(fresh["again"])
    for others in (pa.array(sizes[counts > 1]), catalogue.images["size"], catalogue.removals["size"]):
        suspect |= among(fresh["size"], others)
    suspects, hashed = fresh.select(STAT.names).filter(suspect), [_HASHED.empty_table()]
    with ThreadPoolExecutor(_READERS) as pool:
        for first in range(0, len(suspects), 256):
            progress("Comparing", first, len(suspects))
            chunk = [FileStat(**row) for row in suspects.slice(first, 256).to_pylist()]
            hashed.append(pa.Table.from_pylist(list(pool.map(_hash, chunk)), _HASHED))
    if len(suspects):
        progress("Comparing", len(suspects), len(suspects))
    columns = pa.concat_tables(hashed).take(pa.array(np.cumsum(suspect) - 1, mask=~suspect))
    return pa.table([*fresh.columns, *columns.columns], names=[*fresh.schema.names, *_HASHED.names])


def _hash(file: FileStat) -> dict[str, object]:
    try:
        with opened_as_listed(file) as stream:
            return {"sha256": hashlib.file_digest(stream, "sha256").digest()}  # type: ignore[arg-type]
    except FileFailure as failure:
        return {"failure": failure.reason, "retry": failure.retry}


def _moved(arrived: pa.Table, vanished: pa.Table, unlisted: pa.Table, catalogue: Catalogue) -> NDArray[np.bool_]:
    """Which of these files hold an image that was indexed under a path that has gone."""
    moved = among(arrived["image"], vanished["image"])
    moved |= mask(pc.not_equal(look_up(arrived["image"], catalogue.images, "id", "last_path"), arrived["path"]))
    elsewhere = unlisted.filter(among(unlisted["image"], arrived["image"].filter(~moved)))
    gone = np.array([not os.path.lexists(path) for path in elsewhere["path"].to_pylist()], bool)
    return moved | among(arrived["image"], elsewhere["image"].filter(gone))


def _news(failures: pa.Table, files: pa.Table) -> pa.Table:
    """The failures that the catalogue does not hold already, so that a lasting one causes no commit."""
    held = {tuple(row.values()) for row in files.filter(among(files["path"], failures["path"])).to_pylist()}
    return failures.filter(np.array([tuple(row.values()) not in held for row in failures.to_pylist()], bool))


def _number_contents(todo: pa.Table) -> pa.Table:
    first_copy = pc.index_in(todo["sha256"], todo["sha256"], skip_nulls=True).cast(pa.int64())
    _, content = np.unique(pc.coalesce(first_copy, np.arange(len(todo))).to_numpy(), return_inverse=True)
    return todo.select(STAT.names).append_column("content", pa.array(content, pa.int64())).sort_by("content")
