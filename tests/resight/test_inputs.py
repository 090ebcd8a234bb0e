"""Images and query lists, from the command line to the hits."""

import pytest
from PIL import Image

import resight
from tests.photos import write_photo
from tests.pipeline_lib.corpus.synthetic_images import saved

pytestmark = pytest.mark.usefixtures("prefect")


@pytest.fixture(scope="module")
def library(tmp_path_factory, prefect):
    """An index of three good files and three bad ones, and its report."""
    folder = tmp_path_factory.mktemp("library")
    photos = folder / "photos"
    write_photo(photos / "plain.PNG", 0)
    for seed, kind in enumerate(["WEBP", "HEIF"], 1):
        (photos / f"{kind}.jpg").write_bytes(saved(Image.open(write_photo(folder / f"{kind}.png", seed)), kind))
    (photos / "empty.jpg").touch()
    (photos / "page.jpg").write_text("<html>404</html>")
    (photos / "vast.ppm").write_bytes(b"P6 60000 60000 255 ...")
    return folder, resight.ingest(photos, index=folder / "index", recipe="swatch", workers=1)


def test_content_decides_how_a_file_is_decoded(library):
    folder, report = library
    assert report.added == 3
    for kind in ("WEBP", "HEIF"):
        assert resight.open(folder / "index").search(folder / f"{kind}.png")[0].path.endswith(f"{kind}.jpg")


@pytest.mark.parametrize(
    ("name", "reason"), [("empty.jpg", "empty"), ("page.jpg", "known format"), ("vast.ppm", "limit of 1000 megapixels")]
)
def test_bad_file_fails_in_an_ingest_and_is_refused_as_a_query(name, reason, library, cli):
    folder, report = library
    [failure] = [failure for failure in report.failures if failure.path.endswith(name)]
    assert reason in failure.reason
    assert cli("search", folder / "photos" / name, "--index", folder / "index").refused(name, reason)


def test_bad_rows_name_their_lines_and_keep_the_others_results(library, cli):
    folder, _ = library
    rows = ["WEBP.png;0;0;31,5;24", "gone.png", "photos/page.jpg", "WEBP.png;99;0;200;9", "WEBP.png;1;2", "HEIF.png"]
    (folder / "mixed.csv").write_text("\r\n".join(["\ufeffTo find", "", "Image;X1;Y1;X2;Y2", *rows]), "utf-8")
    (folder / "clean.csv").write_text("image,x1,y1,x2,y2\nWEBP.png,0,0,31.5,24\nHEIF.png,,,,\n")
    mixed, clean = (
        cli("search", "--queries", folder / name, "--index", folder / "index", "--json")
        for name in ("mixed.csv", "clean.csv")
    )
    assert (mixed.status, clean.status, len(clean.lines)) == (2, 0, 6)
    assert mixed.lines == [{**hit, "query": 5 * hit["query"]} for hit in clean.lines]
    causes = ["no image gone.png", "known format", "outside the image", "no x2"]
    for line, (message, cause) in enumerate(zip(sorted(mixed.err.splitlines()), causes, strict=True), 5):
        assert f"line {line}:" in message and cause in message


def test_every_sample_file_indexes(datasets, tmp_path):
    report = resight.ingest(datasets / "formats", index=tmp_path, recipe="swatch", workers=1)
    assert (report.added, report.failed) == (len(list(datasets.glob("formats/*/*"))), 0)


def test_eight_orientations_give_the_same_hit_and_box(datasets, tmp_path):
    photos = sorted(datasets.glob("formats/orientation/*"))
    resight.ingest(photos, index=tmp_path, recipe="quick", workers=1)
    index, boxes = resight.open(tmp_path), set()
    for photo in photos:
        hits = index.search(photo, box=(1000, 100, 1600, 900))
        assert len(hits) == 8 and hits[0].score - hits[-1].score < 0.02
        boxes |= {hit.box for hit in hits}
    [(x1, y1, x2, y2)] = boxes
    assert 600 < x1 < 1300 < x2 and y1 < 500 < y2
