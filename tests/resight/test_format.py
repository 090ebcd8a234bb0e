"""The index format: its documented example, and an index of format 1 that every later release must open."""

import json
import re
import shutil
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest
import xxhash

import resight
from tests.photos import write_photo, write_photos

DOCS = Path(__file__).parents[2] / "docs" / "format.md"
FORMAT_1 = Path(__file__).with_name("format-1.zip")


@pytest.fixture(scope="module")
def index(prefect, tmp_path_factory):
    folder = tmp_path_factory.mktemp("format")
    photos = write_photos(folder / "photos", 9)
    resight.ingest(folder / "photos", folder / "index", "swatch", batch_size=4, shard_size=20)
    photos[0].unlink()
    resight.ingest(folder / "photos", folder / "index")
    return folder / "index"


def test_the_documented_example_finds_what_resight_finds(index, tmp_path):
    example = {}
    exec(re.search(r"```python\n(.*?)```", DOCS.read_text(), re.DOTALL)[1], example)
    query = write_photo(tmp_path / "query.png", 0)
    found = example["nearest"](index, resight.describe(query, "swatch").vectors[0], 20)
    hits = resight.open(index).search(query)
    assert len(hits) == 8
    assert [(path, tuple(box)) for _, path, box in found] == [(hit.path, hit.box) for hit in hits]
    assert [score for score, _, _ in found] == pytest.approx([hit.score for hit in hits], abs=1e-6)


def test_shards_are_plain_aligned_hdf5_and_the_docs_name_all_that_is_stored(index):
    manifest, names = json.loads((index / "manifest.json").read_text()), set()
    assert [shard["vectors"] for shard in manifest["shards"]] == [20, 20, 5]
    for entry in manifest["shards"]:
        with h5py.File(index / entry["name"]) as shard:
            names.update(shard)
            assert all(data.chunks is None and data.id.get_offset() % 4096 == 0 for data in shard.values())
    assert [name for name in [*names, *manifest] if f"`{name}`" not in DOCS.read_text()] == []


def test_the_sign_plane_is_as_documented(tmp_path):
    resight.import_vectors(np.random.default_rng(0).standard_normal((50, 150)) + 0.5, tmp_path)
    with h5py.File(next(tmp_path.glob("shards/*"))) as file:
        shard = {name: file[name][:] for name in file}
    vectors, n = (256.0 * shard["high"] + shard["low"]) * shard["scale"][:, None], 192
    along = vectors @ shard["sign_centre"]
    rest = np.pad(vectors - np.outer(along, shard["sign_centre"]), ((0, 0), (0, n - 150)))
    digests = b"".join(xxhash.xxh3_64_digest(number.to_bytes(8, "little")) for number in range(15))
    for minus in np.unpackbits(np.frombuffer(digests, np.uint8)).reshape(n.bit_length() + 2, n // 2):
        a, b = rest[:, ::2], np.where(minus, -1, 1) * rest[:, 1::2]
        rest = np.hstack([a + b, a - b]) / 2**0.5
    bits = np.unpackbits(shard["sign"][:, None], axis=1, bitorder="little").reshape(50, n)
    assert (bits == (rest > 0))[np.abs(rest) > 1e-5].all()
    assert shard["sign_along"] == pytest.approx(along, abs=1e-5)
    assert shard["sign_factor"] == pytest.approx((rest**2).sum(axis=1) / np.abs(rest).sum(axis=1), abs=1e-5)


@pytest.fixture
def released(tmp_path):
    """Indexes of synthetic photos, written by the first release. Never write them afresh."""
    with zipfile.ZipFile(FORMAT_1) as archive:
        archive.extractall(tmp_path)
    return tmp_path


@pytest.mark.parametrize("name", ["swatch", "default", "codes"])
def test_an_index_of_format_1_opens_whole(released, cli, name):
    expected = json.loads((released / "expected.json").read_text())[name]
    assert cli("verify", "--index", released / name).status == 0
    for fast in (False, True):
        hits = resight.open(released / name).search(released / "query.png", fast=fast)
        assert sorted(Path(hit.path).name for hit in hits) == sorted(expected)
        assert Path(hits[0].path).name == expected[0]


def test_an_index_of_format_1_takes_new_images_and_keeps_its_removals(released, prefect):
    shutil.copy(released / "removed.png", write_photo(released / "more" / "new.png", 99).with_name("again.png"))
    report = resight.ingest(released / "more", released / "swatch")
    assert (report.added, report.kept_out) == (1, 1)


def test_imported_vectors_of_format_1_open_whole(released):
    vectors = np.load(released / "vectors.npy")
    scores, ids = resight.open(released / "vectors").search_vectors(vectors, 1, fast=True)
    assert ids[:, 0].tolist() == list(range(len(vectors)))
    assert scores == pytest.approx(1, abs=1e-6)
