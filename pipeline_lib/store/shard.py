"""Read a shard by offset, outside h5py and its global lock. No byte is handed on before its checksum is checked."""

import json
import os
import threading
import weakref
from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from pathlib import Path

import numpy as np
import xxhash
from numba import njit, types
from numpy.typing import NDArray

from resight.pipeline_lib.errors import DamagedIndexError
from resight.pipeline_lib.store.contents import Contents, spans, starts_of
from resight.pipeline_lib.store.disk import reading

HEADER_BYTES = 4096
_pread = types.ExternalFunction("pread", types.intp(types.intc, types.uintp, types.uintp, types.int64))


def as_bytes(array: NDArray) -> memoryview:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


def checksums(array: NDArray, starts: NDArray[np.integer]) -> NDArray[np.uint32]:
    """The low 32 bits of XXH3-64 of each run of bytes between two starts."""
    data, digest = as_bytes(array), xxhash.xxh3_64_intdigest
    return np.array([digest(data[start:stop]) for start, stop in pairwise(starts.tolist())], np.uint64).astype(np.uint32)


class Allowance:
    """The memory in which the shards of an open index may keep what they have read.

    Nothing is evicted: scans go round in order, so evicting would throw each shard out just before its turn.
    """

    def __init__(self, size: int) -> None:
        self._left, self._lock = size, threading.RLock()

    def grant(self, holder: object, size: int) -> bool:
        """Whether `holder` may keep this much, for as long as it lives."""
        with self._lock:
            if size > self._left:
                return False
            self._left -= size
        weakref.finalize(holder, self._take_back, size)
        return True

    def _take_back(self, size: int) -> None:
        with self._lock:
            self._left += size


class Shard:
    """One shard file. Threads may share it. `images` are always positions in the shard, never ids."""

    def __init__(self, file: Path, allowance: Allowance | None = None) -> None:
        self.file = file
        self._allowance = allowance or Allowance(0)
        self._arrays: dict[str, NDArray] = {}
        self._lock = threading.Lock()
        self._streamed: set[int] = set()  # the first blocks of the ranges that were scanned
        self._high: NDArray | None = None  # room for the whole plane, of which these blocks are read:
        self._loaded: set[int] = set()

    @cached_property
    def _header(self) -> dict[str, list]:
        with reading(self.file) as descriptor:
            header = os.pread(descriptor, HEADER_BYTES, 0)
        if header[:16] != xxhash.xxh3_64_hexdigest(header[16:]).encode():
            raise DamagedIndexError(self.file, "has a damaged header")
        return json.loads(header[16:])

    def __contains__(self, name: str) -> bool:
        return name in self._header

    @property
    def width(self) -> int:
        """Bytes in a row of one plane."""
        return self._header["high"][2][1]

    def array(self, name: str) -> NDArray:
        """A whole data set. Do not change it."""
        if (array := self._arrays.get(name)) is None:
            offset, dtype, shape, checksum = self._header[name]
            array = np.empty(shape, dtype)
            self._read(np.array([offset]), np.array([0, array.nbytes]), array)
            self._check(name, xxhash.xxh3_64_hexdigest(as_bytes(array)) == checksum)
            if self._allowance.grant(array, array.nbytes):
                self._arrays[name] = array
        return array

    def contents(self) -> Contents:
        shard = Shard(self.file)  # keeps nothing
        ids = shard.array("id")
        return Contents(
            ids,
            shard.array("key"),
            shard.array("row_start").astype(np.int64),
            {name: shard.array(name) for name in ("high", "low", "scale", "residual", "box") if name in self},
            shard.array("details_start") if "details" in self else np.zeros(len(ids) + 1, np.int64),
            shard.array("details") if "details" in self else np.empty(0, np.uint8),
        )

    def scan_blocks(self, first: int, stop: int) -> Iterator[tuple[int, int, NDArray]]:
        """The high plane of a range of blocks, as (first image, stop image, rows), each valid until the next.

        Kernels may read up to four rows and 64 bytes past the end of the rows. A range is kept in memory from its
        second scan on, so that a single search does not pay for memory it will not use again.
        """
        images, sums = self.array("block_start"), self.array("block_checksum")
        rows = self.array("row_start")[images].astype(np.int64)
        offset, _, (count, width), _ = self._header["high"]
        with self._lock:
            if self._high is None and first in self._streamed and self._allowance.grant(self, count * width):
                self._high = self._room_for(count)
            self._streamed.add(first)
            kept = self._high
        if kept is not None and self._loaded.issuperset(range(first, stop)):
            yield images[first], images[stop], kept[rows[first] : rows[stop]]
            return
        buffer = self._room_for(np.diff(rows).max())
        for block in range(first, stop):
            high = buffer[: rows[block + 1] - rows[block]]
            extent = np.array([0, high.nbytes])
            self._read(offset + rows[block : block + 1] * width, extent, high)
            self._check("high", checksums(high, extent)[0] == sums[block])
            if kept is not None:
                kept[rows[block] : rows[block + 1]] = high
                self._loaded.add(block)
            yield images[block], images[block + 1], high

    def plane_of(self, name: str, images: NDArray[np.integer]) -> NDArray:
        """These images' rows of the "high" or "low" plane, one image after another."""
        starts = self.array("row_start")
        if name == "high" and self._high is not None and len(self._loaded) == len(self.array("block_checksum")):
            return self._high[spans(starts, images)]
        data, _ = self._read_pieces(name, images, starts, self.width)
        return data.view(self._header[name][1]).reshape(-1, self.width)

    def vectors_of(self, image: int) -> NDArray:
        """One image's stored vectors as float32, or its packed codes."""
        chosen = np.array([image])
        rows = {name: self.plane_of(name, chosen) for name in ("high", "low") if name in self}
        if "scale" in self:
            rows["scale"] = self.array("scale")[spans(self.array("row_start"), chosen)]
        return Contents.of_vectors(0, rows).vectors()

    def details_of(self, images: NDArray[np.integer]) -> list[memoryview]:
        """What the recipe stored for re-ranking each of these images."""
        data, starts = self._read_pieces("details", images, self.array("details_start"), 1)
        return [data.data[start:stop] for start, stop in pairwise(starts.tolist())]

    def _room_for(self, rows: int) -> NDArray:
        room = np.empty((rows + 4) * self.width + 128, self._header["high"][1])
        aligned = -room.ctypes.data % 64
        return room[aligned : aligned + rows * self.width].reshape(rows, self.width)

    def _read_pieces(
        self, name: str, images: NDArray[np.integer], starts: NDArray[np.integer], unit: int
    ) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
        first = starts[images].astype(np.int64)
        places = starts_of((starts[images + 1] - first) * unit)
        data = np.empty(places[-1], np.uint8)
        self._read(self._header[name][0] + first * unit, places, data)
        self._check(name, np.array_equal(checksums(data, places), self.array(f"{name}_checksum")[images]))
        return data, places

    def _read(self, offsets: NDArray[np.int64], places: NDArray[np.int64], into: NDArray) -> None:
        with reading(self.file) as descriptor:
            if not _gather(descriptor, offsets, places, into.ctypes.data):
                raise DamagedIndexError(self.file, "is cut short or cannot be read")

    def _check(self, name: str, sound: bool) -> None:
        if not sound:
            raise DamagedIndexError(self.file, f"does not match its checksum in the data set `{name}`")


@njit(nogil=True, cache=True)
def _gather(descriptor: int, offsets: NDArray[np.int64], places: NDArray[np.int64], address: int) -> bool:
    """Read from each offset into its place. Thousands of small reads from Python would fight over the GIL."""
    piece = 0
    while piece < len(offsets):
        offset, place = offsets[piece], places[piece]
        piece += 1
        while piece < len(offsets) and offsets[piece] - offset == places[piece] - place:
            piece += 1  # neighbours in the file are read together
        while place < places[piece]:
            got = _pread(descriptor, address + place, min(places[piece] - place, 1 << 30), offset)
            if got <= 0:
                return False
            offset, place = offset + got, place + got
    return True
