import errno
import shutil

import numpy as np
import pytest

import resight
from resight.pipeline_lib.fit import compression
from resight.pipeline_lib.store.manifest import read_manifest
from resight.pipeline_lib.store.reader import Reader
from resight.pipeline_lib.store.vectors import projection_of
from tests.photos import write_photo, write_photos

pytestmark = pytest.mark.usefixtures("prefect")


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return write_photos(tmp_path_factory.mktemp("photos"), 24)


@pytest.fixture(scope="module")
def index(prefect, photos, tmp_path_factory):
    folder = tmp_path_factory.mktemp("indexes")
    (folder / "strict.toml").write_text('extends = "swatch"\nmin_score = 0.99')
    resight.ingest(photos[0].parent, folder / "index", folder / "strict.toml", shard_size=50, workers=1)
    return folder / "index"


def bytes_of(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.mark.parametrize("size", [("--pca", 16), ("--itq", 40)])
def test_the_copy_is_searched_and_ingested_into_and_the_original_is_untouched(cli, photos, index, tmp_path, size):
    before, small = bytes_of(index), tmp_path / "small"
    report = cli("compress", "--index", index, "--out", small, *size, "--json").json
    assert (report["vectors"], report["dim"], report["size"]) == (120, 48, size[1])
    assert bytes_of(index) == before

    new = write_photo(tmp_path / "more/new.png", 100)
    ingested = resight.ingest([photos[0].parent, new.parent], small, workers=1)
    assert (ingested.described, ingested.unchanged) == (1, 24)
    for photo, box in ((photos[5], (32, 24, 64, 48)), (new, (0, 0, 64, 48))):
        hits = resight.open(small).search(photo, box)
        assert (hits[0].path, hits[0].box, len(hits)) == (str(photo), box, 20)  # the old threshold is gone
        assert hits[0].score > 0.97 > hits[1].score
    assert len({hit.path for hit in resight.open(small).search(new, k=7, expand=True)}) == 7
    assert cli("verify", "--index", small).status == 0


@pytest.mark.parametrize("size", [{"pca": 8}, {"itq": 24}])
def test_scores_are_those_of_brute_force_through_the_projection(tmp_path, size):
    vectors = np.random.default_rng(0).normal(size=(330, 32)).astype(np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    resight.import_vectors(vectors[:300], tmp_path / "index", shard_size=128)
    resight.compress(tmp_path / "index", tmp_path / "small", **size)
    assert resight.import_vectors(vectors[300:], tmp_path / "small") == range(300, 330)

    short = projection_of(tmp_path / "small", read_manifest(tmp_path / "small")).apply(vectors)
    exact = (
        short[::30] @ short.T if "pca" in size else 1 - np.unpackbits(short[::30, None] ^ short, axis=2).mean(axis=2)
    )
    scores, ids = resight.open(tmp_path / "small").search_vectors(vectors[::30], k=5)
    np.testing.assert_allclose(scores, -np.sort(-exact)[:, :5], atol=1e-3)
    np.testing.assert_allclose(scores, np.take_along_axis(exact, ids, axis=1), atol=1e-3)


def test_a_compressed_default_index_still_reranks_and_fits_a_box(tmp_path):
    scenes = [write_photo(tmp_path / f"scenes/{seed}.png", seed, (320, 240)) for seed in range(4)]
    (tmp_path / "light.toml").write_text('extends = "default"\ntokens = 144')
    resight.ingest(scenes[:3], tmp_path / "index", tmp_path / "light.toml", workers=1)
    expected = resight.open(tmp_path / "index").search(scenes[1], (40, 30, 280, 210))[0]
    for name, size in (("pca", 32), ("itq", 64)):
        resight.compress(tmp_path / "index", tmp_path / name, **{name: size})
        resight.ingest(scenes[3], tmp_path / name, workers=1)
        for scene, expand in ((scenes[1], False), (scenes[3], True)):
            hits = resight.open(tmp_path / name).search(scene, (40, 30, 280, 210), expand=expand)
            assert (hits[0].path, hits.reranked) == (str(scene), 4)
            assert hits[0].box == pytest.approx(expected.box, abs=12)


def test_a_second_index_supplies_the_sample(cli, index, tmp_path):
    few = write_photos(tmp_path / "few", 2, first=50)
    resight.ingest(few, tmp_path / "two", "swatch", workers=1)
    arguments = "compress", "--index", tmp_path / "two", "--out", tmp_path / "small", "--pca", 32
    assert cli(*arguments).refused("at most 9 components")
    assert cli(*arguments, "--fit-to", index, "--sample", 100, "--json").json["fitted_rows"] == 100
    assert resight.open(tmp_path / "small").search(few[1])[0].path == str(few[1])


def test_images_that_have_gone_are_not_sampled_or_found(index, photos, tmp_path):
    shutil.copytree(index, tmp_path / "index")
    resight.remove(photos[:4], index=tmp_path / "index")
    assert len(compression.sample_rows(Reader(tmp_path / "index").snapshot(), 1000)) == 100
    resight.compress(tmp_path / "index", tmp_path / "small", pca=8)
    assert {hit.path for hit in resight.open(tmp_path / "small").search(photos[0], k=99)} == set(map(str, photos[4:]))


def test_a_full_disk_leaves_no_half_index(index, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(compression, "write_file", full)
        resight.compress(index, tmp_path / "small", pca=8)
    assert not (tmp_path / "small").exists()


def test_mistakes_are_refused_in_a_sentence(cli, index, tmp_path):
    def compress(*arguments, source=index, out=tmp_path / "small"):
        return cli("compress", "--index", source, "--out", out, *arguments)

    resight.import_vectors(np.eye(48), tmp_path / "vectors")
    assert compress().refused("--pca", "--itq")
    assert compress("--pca", 8, "--itq", 8).refused("either")
    assert compress("--pca", 49).refused("at most 48 components")
    assert compress("--itq", 32, "--sample", 30).refused("at most 24 bits")
    assert compress("--itq", 12).refused("multiple of 8")
    assert compress("--pca", 8, out=index).refused("the index that is read")
    assert compress("--pca", 8, out=index / "small").refused("the index that is read")
    assert compress("--pca", 8, out=tmp_path / "vectors").refused("already an index")
    assert compress("--pca", 8, "--fit-to", tmp_path / "vectors").refused("not of the same kind")
    assert compress("--pca", 8, source=tmp_path / "nowhere").refused("no index")
    assert not (tmp_path / "small").exists()
    assert compress("--pca", 8).status == 0
    assert compress("--pca", 4, source=tmp_path / "small", out=tmp_path / "smaller").refused("already compressed")
