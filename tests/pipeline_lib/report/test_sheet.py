import numpy as np
import pytest
from PIL import Image, ImageColor, ImageDraw

from resight.pipeline_lib.errors import UserError
from resight.pipeline_lib.report.captions import load_font, two_lines
from resight.pipeline_lib.report.sheet import BOX, RIGHT, WRONG, SheetRow, Tile, check_sheet_file, write_sheet

BLACK = Tile(np.zeros((30, 40, 3), np.uint8), None, "")


@pytest.fixture
def draw(tmp_path):
    def draw(*rows):
        write_sheet(tmp_path / "sheet.png", rows)
        return np.asarray(Image.open(tmp_path / "sheet.png"))

    return draw


@pytest.fixture
def texts(monkeypatch):
    """Every text that is drawn."""
    drawn, text = [], ImageDraw.ImageDraw.text

    def record(pen, corner, line, *style):
        drawn.append(line)
        text(pen, corner, line, *style)

    monkeypatch.setattr(ImageDraw.ImageDraw, "text", record)
    return drawn


def extent(sheet, colour):
    rows, columns = np.nonzero((sheet == ImageColor.getrgb(colour)).all(axis=2))
    return np.array([columns.min(), rows.min(), columns.max(), rows.max()])


def test_box_surrounds_its_object_in_a_rotated_photo(draw, tmp_path):
    upright = Image.new("RGB", (600, 900), "grey")
    upright.paste("blue", (60, 500, 300, 800))
    exif = Image.Exif()
    exif[0x0112] = 6
    upright.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "photo.png", exif=exif)
    sheet = draw(SheetRow(BLACK, [Tile(tmp_path / "photo.png", (60, 500, 300, 800), "")]))
    assert np.abs(extent(sheet, BOX) - extent(sheet, "blue") - [-3, -3, 3, 3]).max() <= 1


@pytest.mark.parametrize("box", [(-9, -9, 999, 999), (5, 5, 5.01, 5.01), (40, 30, 40, 30), np.array([1, 2, 9, 9])])
def test_odd_box_is_still_seen(box, draw):
    x1, y1, x2, y2 = extent(draw(SheetRow(Tile(BLACK.image, box, ""), [])), BOX)
    assert x2 - x1 >= 3 and y2 - y1 >= 3


def test_hits_are_framed_by_their_verdict_and_wrap(draw):
    hits = [Tile(BLACK.image, None, "", right) for right in (True, None, None, None, None, False)]
    sheet = draw(SheetRow(BLACK, hits))
    first, sixth = extent(sheet, RIGHT), extent(sheet, WRONG)
    assert (first[0], first[2]) == (sixth[0], sixth[2])
    assert first[3] < sixth[1]


def test_missing_file_gets_a_placeholder_and_keeps_its_caption(draw, texts, tmp_path):
    draw(SheetRow(Tile(Image.new("L", (1, 5000)), None, "thin"), [Tile(tmp_path / "gone.jpg", (1, 2, 3, 4), "gone")]))
    assert {"Missing or unreadable", "gone", "thin"} <= set(texts)


@pytest.mark.parametrize(
    ("counts", "note"),
    [([1000], "Left out: 700 hits."), ([1000, 0], "Left out: 705 hits."), ([1] * 61, "Left out: 1 query and 1 hit.")],
)
def test_sheet_is_bounded_and_says_what_it_left_out(counts, note, texts, tmp_path):
    write_sheet(tmp_path / "sheet.jpg", [SheetRow(BLACK, [BLACK] * count) for count in counts])
    assert Image.open(tmp_path / "sheet.jpg").height <= 16_383
    assert texts[-1] == note


def test_empty_results_are_said_to_be_so(draw, texts):
    draw()
    draw(SheetRow(BLACK, []))
    assert {"No queries.", "No hits"} <= set(texts)


@pytest.mark.parametrize(
    "text", ["", "a\udcffb\nc\0.jpg", "Ελλάδα 日本 שלום", "$x^$ [b]", "W" * 10**5, "a b " * 30], ids=range(6)
)
def test_any_caption_fits_in_two_lines(text, draw):
    font = load_font(14)
    lines = two_lines(text, font, 200)
    assert len(lines) <= 2
    assert all(line.isprintable() and font.getlength(line) <= 200 for line in lines)
    assert draw(SheetRow(Tile(BLACK.image, None, text), [])).shape == draw(SheetRow(BLACK, [])).shape


def test_long_caption_keeps_both_its_ends():
    first, second = two_lines("1. 0.93 " + "folder/" * 99 + "IMG_7.jpg", load_font(14), 200)
    assert first.startswith("1. 0.93") and second.startswith("…") and second.endswith("IMG_7.jpg")


@pytest.mark.parametrize(("name", "kind"), [("a.PNG", "PNG"), ("a.jpeg", "JPEG"), ("a.webp", "WEBP")])
def test_extension_chooses_the_format(name, kind, tmp_path):
    write_sheet(tmp_path / name, [SheetRow(BLACK, [BLACK])])
    assert Image.open(tmp_path / name).format == kind


@pytest.mark.parametrize(("name", "cause"), [("a.txt", "extension"), ("no/a.png", "folder"), ("dir.png", "written")])
def test_bad_file_is_refused_before_any_work(name, cause, tmp_path):
    (tmp_path / "dir.png").mkdir()
    with pytest.raises(UserError, match=cause):
        check_sheet_file(tmp_path / name)


def test_sheet_never_overwrites_an_image_that_it_shows(tmp_path):
    Image.new("RGB", (9, 9)).save(tmp_path / "photo.png")
    with pytest.raises(UserError, match="overwrite"):
        write_sheet(tmp_path / "photo.png", [SheetRow(Tile(tmp_path / "photo.png", None, ""), [])])
    assert Image.open(tmp_path / "photo.png").size == (9, 9)
