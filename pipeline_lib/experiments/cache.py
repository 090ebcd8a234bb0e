"""Proposals and activations kept between runs, so that experiments resume and share their passes through a network."""

import sqlite3
from collections.abc import Callable, Mapping, Sequence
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
        self._file = file
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
            self._database = sqlite3.connect(file, timeout=600)
            self._database.execute("PRAGMA journal_mode = WAL")
            self._database.execute("PRAGMA synchronous = NORMAL")
            self._database.execute("CREATE TABLE IF NOT EXISTS arrays (key BLOB PRIMARY KEY, floats BLOB)")
        except (OSError, sqlite3.DatabaseError) as error:
            raise UserError(
                f"The cache {file} cannot be used ({error}); delete it, or name another --cache."
            ) from error

    def get(self, key: bytes) -> NDArray[np.float32] | None:
        """The array, flattened."""
        row = self._database.execute("SELECT floats FROM arrays WHERE key = ?", (key,)).fetchone()
        return None if row is None else np.frombuffer(row[0], "<f4").copy()

    def put(self, arrays: Mapping[bytes, NDArray[np.float32]]) -> None:
        rows = [(key, array.astype("<f4").tobytes()) for key, array in arrays.items()]
        try:
            with self._database:
                self._database.executemany("INSERT OR REPLACE INTO arrays VALUES (?, ?)", rows)
        except sqlite3.OperationalError as error:
            raise UserError(
                f"The cache {self._file} cannot be written ({error}); free some space, and run again."
            ) from error

    def remember(self, key: bytes, compute: Callable[[], NDArray[np.float32]]) -> NDArray[np.float32]:
        """The array under `key`, flattened, computed first if it is not there."""
        array = self.get(key)
        if array is None:
            array = compute().ravel()
            self.put({key: array})
        return array

    def close(self) -> None:
        self._database.close()


class _CachedProposer:
    def __init__(self, proposer: Proposer, recipe: CropRecipe, cache: ArrayCache) -> None:
        self._proposer, self._cache = proposer, cache
        self.fingerprint = proposer.fingerprint
        name, _, side = recipe.proposer_settings
        self._settings = (name, side, proposer.fingerprint)

    def propose(self, pixels: NDArray[np.uint8]) -> NDArray[np.float32]:
        flat = self._cache.remember(key_of(pixels, self._settings), lambda: self._proposer.propose(pixels))
        return flat.reshape(-1, 4)


class _CachedExtractor:
    """Keeps each region and plane apart, so that 20 proposals reuse the work of 100, and `ne-o3` that of `ne-o`."""

    def __init__(self, extractor: Extractor, cache: ArrayCache) -> None:
        self._extractor, self._cache = extractor, cache
        self.fingerprint = extractor.fingerprint

    def extract(
        self, pixels: NDArray[np.uint8], boxes: NDArray[np.float32], planes: Sequence[Plane], recipe: CropRecipe
    ) -> NDArray[np.float32]:
        side = recipe.side if shares_one_pass(boxes, recipe) else None
        image = key_of(pixels, self.fingerprint, recipe.network, recipe.layer, side)
        regions = [key_of(image, box) for box in boxes]
        keys = {
            plane: [key_of(region, plane, None if plane[0] == "image" else recipe.entry) for region in regions]
            for plane in planes
        }
        known = {key: row for plane in planes for key in keys[plane] if (row := self._cache.get(key)) is not None}
        if missing := [plane for plane in planes if not known.keys() >= set(keys[plane])]:
            activations = self._extractor.extract(pixels, boxes, missing, recipe)
            fresh = {
                key: row
                for number, plane in enumerate(missing)
                for key, row in zip(keys[plane], activations[:, number], strict=True)
                if key not in known
            }
            self._cache.put(fresh)
            known |= fresh
        return np.stack([[known[key] for key in keys[plane]] for plane in planes], axis=1)


class Describers:
    """Describers for many recipes, over one copy of each network and one cache."""

    def __init__(self, cache: ArrayCache, device: str) -> None:
        self.cache, self._device = cache, device
        self._proposers: dict[object, Proposer] = {}
        self._extractors: dict[object, Extractor] = {}

    def proposer(self, recipe: CropRecipe) -> Proposer:
        settings = recipe.proposer_settings
        if settings not in self._proposers:
            self._proposers[settings] = load_proposer(*settings, self._device)
        return self._proposers[settings]

    def extractor(self, recipe: CropRecipe) -> Extractor:
        settings = (recipe.network, recipe.weights)
        if settings not in self._extractors:
            self._extractors[settings] = ConvNetExtractor(*settings, self._device)
        return self._extractors[settings]

    def cached(self, recipe: CropRecipe) -> CropDescriber:
        proposer = _CachedProposer(self.proposer(recipe), recipe, self.cache)
        return CropDescriber(recipe, proposer, _CachedExtractor(self.extractor(recipe), self.cache))

    def uncached(self, recipe: CropRecipe) -> CropDescriber:
        return CropDescriber(recipe, self.proposer(recipe), self.extractor(recipe))
