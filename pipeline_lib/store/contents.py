"""A shard's contents in memory, and how to cut and join them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from resight.pipeline_lib.records import Description
from resight.pipeline_lib.store.manifest import MAX_SHARD_BYTES
from resight.pipeline_lib.store.planes import decode_planes, encode_planes


def spans(starts: NDArray[np.integer], chosen: NDArray[np.integer]) -> NDArray[np.int64]:
    """Every position from starts[i] up to starts[i + 1], for each chosen i."""
    counts = starts[chosen + 1] - starts[chosen]
    return np.arange(counts.sum()) + np.repeat(starts[chosen] - starts_of(counts)[:-1], counts)


def starts_of(counts: Sequence[int] | NDArray[np.integer]) -> NDArray[np.int64]:
    starts = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=starts[1:])
    return starts


def encode_rows(vectors: NDArray) -> dict[str, NDArray]:
    """The per-row data sets for float vectors, or for binary codes packed into uint8."""
    return {"high": vectors} if vectors.dtype == np.uint8 else encode_planes(vectors)


@dataclass(frozen=True, slots=True)
class Contents:
    """Some images' vectors, encoded. An imported vector counts as an image of one row."""

    ids: NDArray[np.int64]  # (images,)
    keys: NDArray[np.uint64]  # (images,), which break ties: the start of the content hash, or the imported id
    row_starts: NDArray[np.int64]  # (images + 1,)
    rows: dict[str, NDArray]  # each (rows, ...): high; for floats low, scale and residual; for regions box
    detail_starts: NDArray[np.int64]  # (images + 1,)
    details: NDArray[np.uint8]

    @classmethod
    def of_image(cls, image: int, sha256: bytes, description: Description) -> "Contents":
        rows = encode_rows(description.vectors)
        if description.boxes is not None:
            rows["box"] = description.boxes.astype(np.float32)
        return cls(
            ids=np.array([image], np.int64),
            keys=np.array([int.from_bytes(sha256[:8])], np.uint64),
            row_starts=starts_of([len(description.vectors)]),
            rows=rows,
            detail_starts=starts_of([len(description.details)]),
            details=np.frombuffer(description.details, np.uint8),
        )

    @classmethod
    def of_vectors(cls, first_id: int, rows: dict[str, NDArray]) -> "Contents":
        steps = np.arange(len(rows["high"]) + 1)
        ids = first_id + steps[:-1]
        return cls(ids, ids.astype(np.uint64), steps, rows, np.zeros_like(steps), np.empty(0, np.uint8))

    @property
    def binary(self) -> bool:
        return "low" not in self.rows

    @property
    def dim(self) -> int:
        return self.rows["high"].shape[1] * (8 if self.binary else 1)

    @property
    def nbytes(self) -> int:
        return self.details.nbytes + sum(values.nbytes for values in self.rows.values())

    def vectors(self, rows: slice | NDArray[np.integer] = slice(None)) -> NDArray:
        """The stored vectors as float32, or the packed codes."""
        if self.binary:
            return self.rows["high"][rows]
        return decode_planes(*(self.rows[name][rows] for name in ("high", "low", "scale")))

    def cut(self, first: int, stop: int) -> "Contents":
        """A view of a range of images."""
        rows, details = self.row_starts[first : stop + 1], self.detail_starts[first : stop + 1]
        return Contents(
            self.ids[first:stop],
            self.keys[first:stop],
            rows - rows[0],
            {name: values[rows[0] : rows[-1]] for name, values in self.rows.items()},
            details - details[0],
            self.details[details[0] : details[-1]],
        )

    def select(self, wanted: NDArray[np.bool_]) -> Iterator["Contents"]:
        """Views of the runs of wanted images."""
        edges = np.flatnonzero(np.diff(wanted, prepend=False, append=False))
        return (self.cut(first, stop) for first, stop in edges.reshape(-1, 2))


def _join(pieces: list[Contents]) -> Contents:
    """Join the pieces and empty the list, one data set at a time, so that they are not all held twice."""
    rows = {name: np.concatenate([piece.rows.pop(name) for piece in pieces]) for name in list(pieces[0].rows)}
    joined = Contents(
        np.concatenate([piece.ids for piece in pieces]),
        np.concatenate([piece.keys for piece in pieces]),
        starts_of(np.concatenate([np.diff(piece.row_starts) for piece in pieces])),
        rows,
        starts_of(np.concatenate([np.diff(piece.detail_starts) for piece in pieces])),
        np.concatenate([piece.details for piece in pieces]),
    )
    pieces.clear()
    return joined


def fill_shards(stream: Iterable[Contents], shard_size: int) -> Iterator[Contents]:
    """Regroup a stream into shards of at most `shard_size` vectors. An image with more than that gets its own."""
    pieces: list[Contents] = []
    held = 0
    for contents in stream:
        room = min(shard_size, MAX_SHARD_BYTES // sum(values[:1].nbytes for values in contents.rows.values()))
        first, starts = 0, contents.row_starts
        while first < len(contents.ids):
            stop = int(np.searchsorted(starts, starts[first] + room - held, "right")) - 1
            stop = max(stop, first if pieces else first + 1)
            if stop > first:
                pieces.append(contents.cut(first, stop))
                held += int(starts[stop] - starts[first])
            if stop < len(contents.ids):
                held = 0
                yield _join(pieces)
            first = stop
    if pieces:
        yield _join(pieces)
