"""Take in vectors that were made elsewhere."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from resight.pipeline_lib.errors import UserError
from resight.pipeline_lib.store.contents import Contents, encode_rows, fill_shards
from resight.pipeline_lib.store.manifest import Manifest, find_manifest
from resight.pipeline_lib.store.packing import pack
from resight.pipeline_lib.store.planes import encode_planes
from resight.pipeline_lib.store.shard_writer import write_shard
from resight.pipeline_lib.store.vectors import Intake, require_directions
from resight.pipeline_lib.store.writer import Writer

_CHUNK_VALUES = 1 << 20


def import_vectors(vectors: Any, index: Path, shard_size: int | None) -> range:
    """Add an array, or an iterable of arrays, to an index of imported vectors: all or none. Returns their ids."""
    with Writer(index, "import") as writer:
        found = find_manifest(index)
        if found and found.recipe is not None:
            raise UserError(f"The index {index} holds images; import vectors into an index of their own.")
        old = found or writer.commit(None, Manifest())
        writer.sweep(old)
        new = replace(old, shard_size=shard_size or old.shard_size)
        try:
            for contents in fill_shards(_encoded(vectors, Intake(index, old), old.next_id), new.shard_size):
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


def _encoded(vectors: Any, intake: Intake, first_id: int) -> Iterator[Contents]:
    done = 0
    for matrix in map(intake.matrix, _matrices(vectors)):
        step = max(1, _CHUNK_VALUES // matrix.shape[1])
        for start in range(0, len(matrix), step):
            chunk = matrix[start : start + step]
            if intake.projection:
                rows = encode_rows(intake.as_stored(chunk, done))
            else:
                rows = encode_planes(chunk)
                require_directions(rows["scale"], done)
            yield Contents.of_vectors(first_id + done, rows)
            done += len(chunk)


def _matrices(vectors: Any) -> Iterator[Any]:
    if isinstance(vectors, str | bytes) or not isinstance(vectors, Iterable):
        yield vectors
    elif hasattr(vectors, "chunks") and getattr(vectors, "ndim", 0) == 2:
        # An HDF5, Zarr or Dask array, which is not read all at once.
        array: Any = vectors
        step = max(1, 16 * _CHUNK_VALUES // max(1, array.shape[1]))
        yield from (array[start : start + step] for start in range(0, array.shape[0], step))
    elif hasattr(vectors, "__array__"):
        yield vectors
    else:
        yield from vectors
