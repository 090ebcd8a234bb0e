"""Take in vectors that were made elsewhere."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from resight.pipeline_lib.errors import UserError
from resight.pipeline_lib.store.contents import Contents, fill_shards
from resight.pipeline_lib.store.manifest import Manifest, find_manifest
from resight.pipeline_lib.store.packing import pack
from resight.pipeline_lib.store.planes import MAX_DIM, encode_planes
from resight.pipeline_lib.store.shard_writer import write_shard
from resight.pipeline_lib.store.writer import Writer

_CHUNK_VALUES = 1 << 20


def as_matrix(vectors: Any, dim: int | None) -> NDArray:
    """A user's vector or vectors as (rows, dim) real numbers, without copying an array."""
    try:
        matrix = np.atleast_2d(np.asarray(vectors))
    except (ValueError, TypeError, RuntimeError) as error:
        raise UserError(f"The vectors do not form an array ({error}); pass numbers of shape (rows, dim).") from None
    if matrix.ndim != 2 or matrix.dtype.kind not in "fiub" or np.ndim(vectors) == 0:
        raise UserError(f"The vectors are {matrix.dtype} of shape {np.shape(vectors)}; pass numbers, as (rows, dim).")
    if dim is not None and matrix.shape[1] != dim:
        raise UserError(f"The vectors have {matrix.shape[1]} values each, but the index's have {dim}; pass {dim}.")
    if not 1 <= matrix.shape[1] <= MAX_DIM:
        raise UserError(f"The vectors have {matrix.shape[1]} values each; pass from 1 to {MAX_DIM}.")
    return matrix


def require_directions(lengths: NDArray[np.floating], first_row: int = 0) -> None:
    """Refuse the first row that has no direction, given any measure of the rows' lengths."""
    for row in np.flatnonzero(~(np.isfinite(lengths) & (lengths > 0)))[:1]:
        fault = "is all zeros" if lengths[row] == 0 else "holds NaN or infinity"
        raise UserError(f"Row {first_row + row} of the vectors {fault}, so it has no cosine; leave it out.")


def import_vectors(vectors: Any, index: Path, shard_size: int | None) -> range:
    """Add an array, or an iterable of arrays, to an index of imported vectors: all of them or none. Returns their ids."""
    with Writer(index, "import") as writer:
        found = find_manifest(index)
        if found and found.recipe is not None:
            raise UserError(f"The index {index} holds images; import vectors into an index of their own.")
        old = found or writer.commit(None, Manifest())
        writer.sweep(old)
        new = replace(old, shard_size=shard_size or old.shard_size)
        try:
            for contents in fill_shards(_encoded(vectors, old), new.shard_size):
                shards = (*new.shards, write_shard(index, contents))
                new = replace(new, dim=contents.dim, next_id=new.next_id + len(contents.ids), shards=shards)
                del contents  # or it would be held while the next is filled
            if not new.shards:
                raise UserError("There are no vectors to import; pass at least one.")
        except BaseException:
            if found:
                writer.sweep(old)
            else:
                writer.abandon()
            raise
        pack(writer, writer.commit(old, new), None)
    return range(old.next_id, new.next_id)


def _encoded(vectors: Any, manifest: Manifest) -> Iterator[Contents]:
    dim, done = manifest.dim, 0
    for matrix in _matrices(vectors):
        matrix = as_matrix(matrix, dim)
        dim = matrix.shape[1]
        step = max(1, _CHUNK_VALUES // dim)
        for start in range(0, len(matrix), step):
            rows = encode_planes(matrix[start : start + step])
            require_directions(rows["scale"], done)
            yield Contents.of_vectors(manifest.next_id + done, rows)
            done += len(rows["scale"])


def _matrices(vectors: Any) -> Iterator[Any]:
    if isinstance(vectors, str | bytes) or not isinstance(vectors, Iterable):
        yield vectors
    elif hasattr(vectors, "iter_chunks"):  # an HDF5 data set, which is not read all at once
        yield from (vectors[start : start + 4096] for start in range(0, len(vectors), 4096))  # type: ignore
    elif hasattr(vectors, "__array__"):
        yield vectors
    else:
        yield from vectors
