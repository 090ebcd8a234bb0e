"""Proposals and activations kept between runs, so that experiments resume and share their passes through a network."""

import io
import sqlite3
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import xxhash
from numpy.typing import NDArray

from resight.pipeline_lib.describe.colour import Plane
from resight.pipeline_lib.describe.crop_describer import CropDescriber
from resight.pipeline_lib.describe.crop_recipe import CropRecipe
from resight.pipeline_lib.describe.extractor import ConvNetExtractor, Extractor, shares_one_pass
from resight.pipeline_lib.describe.proposers.registry import Proposer, load_proposer
from resight.pipeline_lib.errors import UserError

_VERSION = 1  # raise it when the same settings come to give other arrays


def key_of(*parts: object) -> bytes:
    """A digest of arrays' contents and of plain values."""
    digest = xxhash.xxh3_128(seed=_VERSION)
    for part in parts:
        if isinstance(part, np.ndarray):
            digest.update(repr(part.shape).encode() + part.tobytes())
        else:
            digest.update(repr(part).encode())
    return digest.digest()


class ArrayCache:
    """One SQLite file. An array is there whole or not at all, however a run ends, and runs may share the file."""

    def __init__(self, file: Path) -> None:
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
            self._database = sqlite3.connect(file, timeout=600, isolation_level=None)
            self._database.execute("PRAGMA journal_mode = WAL")
            self._database.execute("PRAGMA synchronous = NORMAL")
            self._database.execute("CREATE TABLE IF NOT EXISTS arrays (key BLOB PRIMARY KEY, npy BLOB)")
        except (OSError, sqlite3.DatabaseError) as error:
            raise UserError(
                f"The cache {file} cannot be used ({error}); delete it, or name another --cache."
            ) from error

    def get(self, key: bytes) -> NDArray[np.float32] | None:
        row = self._database.execute("SELECT npy FROM arrays WHERE key = ?", (key,)).fetchone()
        return None if row is None else np.load(io.BytesIO(row[0]))

    def put(self, key: bytes, array: NDArray[np.float32]) -> NDArray[np.float32]:
        stream = io.BytesIO()
        np.save(stream, array)
        self._database.execute("INSERT OR REPLACE INTO arrays VALUES (?, ?)", (key, stream.getvalue()))
        return array

    def close(self) -> None:
        self._database.close()


class _CachedProposer:
    def __init__(self, proposer: Proposer, recipe: CropRecipe, cache: ArrayCache) -> None:
        self._proposer, self._cache = proposer, cache
        self.fingerprint = proposer.fingerprint
        self._settings = (recipe.proposer, recipe.proposer_side, proposer.fingerprint)

    def propose(self, pixels: NDArray[np.uint8]) -> NDArray[np.float32]:
        key = key_of(pixels, self._settings)
        boxes = self._cache.get(key)
        return self._cache.put(key, self._proposer.propose(pixels)) if boxes is None else boxes


class _CachedExtractor:
    """Keeps each colour plane apart: `ne-o3` reuses a third of `ne-o`, and transforms of features all of `ne-c`."""

    def __init__(self, extractor: Extractor, cache: ArrayCache) -> None:
        self._extractor, self._cache = extractor, cache
        self.fingerprint = extractor.fingerprint

    def extract(
        self, pixels: NDArray[np.uint8], boxes: NDArray[np.float32], planes: Sequence[Plane], recipe: CropRecipe
    ) -> NDArray[np.float32]:
        side = recipe.side if shares_one_pass(boxes, recipe) else None
        regions = key_of(pixels, boxes, self.fingerprint, recipe.network, recipe.layer, side)
        keys = {plane: key_of(regions, plane, None if plane[0] == "image" else recipe.entry) for plane in planes}
        known = {plane: found for plane in planes if (found := self._cache.get(keys[plane])) is not None}
        if missing := [plane for plane in planes if plane not in known]:
            activations = self._extractor.extract(pixels, boxes, missing, recipe)
            known |= {plane: self._cache.put(keys[plane], activations[:, i]) for i, plane in enumerate(missing)}
        return np.stack([known[plane] for plane in planes], axis=1)


class Describers:
    """Describers for many recipes, over one copy of each network and one cache."""

    def __init__(self, cache: ArrayCache, device: str) -> None:
        self._cache, self._device = cache, device
        self._proposers: dict[object, Proposer] = {}
        self._extractors: dict[object, Extractor] = {}

    def proposer(self, recipe: CropRecipe) -> Proposer:
        settings = (recipe.proposer, recipe.proposer_weights, recipe.proposer_side)
        if settings not in self._proposers:
            self._proposers[settings] = load_proposer(*settings, self._device)
        return self._proposers[settings]

    def extractor(self, recipe: CropRecipe) -> Extractor:
        settings = (recipe.network, recipe.weights)
        if settings not in self._extractors:
            self._extractors[settings] = ConvNetExtractor(*settings, self._device)
        return self._extractors[settings]

    def cached(self, recipe: CropRecipe) -> CropDescriber:
        proposer = _CachedProposer(self.proposer(recipe), recipe, self._cache)
        return CropDescriber(recipe, proposer, _CachedExtractor(self.extractor(recipe), self._cache))
