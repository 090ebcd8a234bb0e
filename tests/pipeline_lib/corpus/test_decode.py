"""Sizes, boxes, orientation and metadata, from files, PIL images and arrays."""

import io
import subprocess
import sys
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps
from PIL.ExifTags import IFD, Base

from resight.pipeline_lib.corpus.decode import decode, load_picture
from resight.pipeline_lib.errors import UserError
from tests.pipeline_lib.corpus.synthetic_images import ALL, distance, exif_of, saved, scene

RGB = scene()
PNG = saved(RGB, "PNG")


def turned(pixels, kind, orientation):
    image = Image.fromarray(pixels)
    image.info["exif"] = exif_of({Base.Orientation: orientation})
    return saved(image, kind, exif=image.info["exif"]), np.asarray(ImageOps.exif_transpose(image))


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP", "AVIF", "HEIF"])
def test_box_is_in_pixels_as_displayed(kind, orientation):
    data, upright = turned(RGB, kind, orientation)
    picture = decode(data, pixels=ALL, box=(3, 10, 33, 50))
    assert (picture.height, picture.width) == upright.shape[:2]
    assert picture.frame == (3, 10, 33, 50)
    assert distance(picture.pixels, upright[10:50, 3:33]) < 5


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.integers(1, 8), st.integers(0, 400), st.integers(0, 400), st.integers(80, 900), st.integers(100, 10**5))
def test_reduced_jpeg_decoding_agrees_with_cutting_the_full_image(orientation, x, y, side, pixels):
    data, _ = turned(scene(803, 605), "JPEG", orientation)
    picture = decode(data, pixels=pixels, box=(x, y, x + side, y + side))
    part = ImageOps.exif_transpose(Image.open(io.BytesIO(data))).crop(picture.frame)
    assert distance(picture.pixels, np.asarray(part.resize(picture.pixels.shape[1::-1]))) < 3


@pytest.mark.parametrize("size", [(801, 603), (768, 512)])
@pytest.mark.parametrize("options", [{}, {"num_resolutions": 2}, {"tile_size": (256, 256)}, {"no_jp2": True}])
def test_reduced_jpeg_2000_decoding_agrees_with_cutting_the_full_image(size, options):
    full = scene(*size)
    data = saved(full, "JPEG2000", **options)
    for pixels, box in [(3000, None), (20_000, (301, 99, 900, 700))]:
        picture = decode(data, pixels=pixels, box=box)
        assert (picture.width, picture.height) == size
        assert distance(picture.pixels, load_picture(full, pixels=pixels, box=box).pixels) < 3


@pytest.mark.parametrize("orientation", [1, 6])
def test_embedded_copy_in_a_heic_serves_only_where_it_is_large_enough(orientation):
    full = scene(640, 480)
    full[230:250, 310:330] = np.arange(20)[:, None] % 2 * 255  # stripes that no smaller copy can hold
    data = saved(full, "HEIF", thumbnails=[160], exif=exif_of({Base.Orientation: orientation}))
    upright = np.rot90(full, -(orientation // 6))
    y, x = np.array(upright.shape[:2]) // 2
    for pixels, box in [(5000, None), (2000, (40, 80, 400, 440)), (ALL, (x - 9, y - 9, x + 9, y + 9))]:
        picture = decode(data, pixels=pixels, box=box)
        assert (picture.height, picture.width) == upright.shape[:2]
        assert distance(picture.pixels, load_picture(upright, pixels=pixels, box=box).pixels) < 4


def test_box_keeps_the_detail_of_the_full_image():
    noise = np.random.default_rng(0).integers(0, 256, (800, 1200, 3), np.uint8)
    data = saved(noise, "JPEG")
    full = np.asarray(Image.open(io.BytesIO(data)))
    assert (decode(data, pixels=100 * 100, box=(501, 303, 601, 403)).pixels == full[303:403, 501:601]).all()


@pytest.mark.parametrize(
    ("size", "pixels", "shape"),
    [
        ((800, 600), 200 * 150, (150, 200)),
        ((80, 60), 10**6, (60, 80)),
        ((9000, 1), 100, (1, 100)),
        ((1, 9000), 100, (100, 1)),
        ((1, 1), 100, (1, 1)),
    ],
)
@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_picture_is_reduced_but_never_enlarged(kind, size, pixels, shape):
    picture = decode(saved(scene(*size), kind), pixels=pixels)
    assert picture.pixels.shape == (*shape, 3)
    assert (picture.width, picture.height, picture.is_whole) == (*size, True)
    assert picture.pixels.flags.writeable and picture.pixels.flags.c_contiguous


@pytest.mark.parametrize(
    ("box", "frame"),
    [((-5, -5, 500, 20), (0, 0, 96, 20)), ((1.5, 2.5, 1.6, 9.1), (1, 2, 2, 10)), (np.arange(1, 5), (1, 2, 3, 4))],
)
def test_box_is_clipped_and_takes_whole_pixels(box, frame):
    picture = decode(PNG, pixels=ALL, box=box)
    assert picture.frame == frame
    assert (picture.pixels == RGB[frame[1] : frame[3], frame[0] : frame[2]]).all()


@pytest.mark.parametrize(
    ("box", "cause"),
    [
        ((5, 5, 5, 9), "empty"),
        ((9, 9, 5, 20), "empty"),
        ((0, 0, float("nan"), 9), "not finite"),
        ((0, 0, float("inf"), 9), "not finite"),
        ((96, 0, 200, 9), "outside the image, which is 96 x 64"),
        ((-9, -9, 5, 0), "outside"),
        ((1, 2, 3), "four numbers"),
        ("1234", "four numbers"),
    ],
)
def test_bad_box_is_a_user_error_that_names_the_file(box, cause, tmp_path):
    (tmp_path / "a.png").write_bytes(PNG)
    with pytest.raises(UserError, match=cause):
        load_picture(RGB, pixels=ALL, box=box)
    with pytest.raises(UserError, match=rf"a\.png.*{cause}"):
        load_picture(tmp_path / "a.png", pixels=ALL, box=box)


def with_tags(kind="JPEG", date="2021:04:11 15:47:53", latitude=(33, 51, 36), longitude=(70, 30, 0)):
    tags = {IFD.Exif: {Base.DateTimeOriginal: date}, IFD.GPSInfo: {1: "S", 2: latitude, 3: "W", 4: longitude}}
    return decode(saved(RGB, kind, exif=exif_of(tags)), pixels=ALL)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP", "AVIF", "HEIF"])
def test_date_and_position_are_read(kind):
    picture = with_tags(kind)
    assert picture.taken == datetime(2021, 4, 11, 15, 47, 53)
    assert picture.position == pytest.approx((-33.86, -70.5))


@pytest.mark.parametrize("date", ["0000:00:00 00:00:00", "    :  :     :  :  ", "2021:13:45 00:00:00", ""])
def test_malformed_date_does_not_cost_the_position(date):
    picture = with_tags(date=date)
    assert picture.taken is None and picture.position is not None


@pytest.mark.parametrize("tags", [{"latitude": (91, 0, 0)}, {"latitude": (0, 0, 0), "longitude": (0, 0, 0)}])
def test_impossible_position_does_not_cost_the_date(tags):
    picture = with_tags(**tags)
    assert picture.position is None and picture.taken is not None


BROKEN_EXIF = saved(RGB, "JPEG", quality=95, exif=b"Exif\0\0II*\0\x08\0\0\0\x09\0broken")


def test_broken_exif_warns_of_nothing_and_the_users_own_warnings_survive():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert distance(decode(BROKEN_EXIF, pixels=ALL).pixels, RGB) < 4
        assert not caught
        Image.open(io.BytesIO(BROKEN_EXIF)).getexif()
        assert caught


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "BMP"])
def test_file_is_not_copied_in_memory(kind):
    noise = np.random.default_rng(0).integers(0, 256, (2000, 2000, 3), np.uint8)
    data = saved(noise, kind, quality=99) if kind == "JPEG" else saved(noise, kind, compress_level=0)
    decode(data, pixels=100)  # for the imports
    tracemalloc.start()
    decode(data, pixels=100)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(data) / 2


def test_threads_give_the_same_pictures():
    files = [BROKEN_EXIF, *(saved(scene(seed=1), kind) for kind in ("JPEG", "PNG", "TIFF", "WEBP", "AVIF", "HEIF"))] * 8
    with ThreadPoolExecutor(8) as pool:
        pictures = list(pool.map(lambda data: decode(data, pixels=999), files))
    for data, picture in zip(files, pictures, strict=True):
        assert (picture.pixels == decode(data, pixels=999).pixels).all()


def test_common_files_load_no_rare_decoder_and_leave_pillows_settings_alone(tmp_path):
    (tmp_path / "a.jpg").write_bytes(BROKEN_EXIF)
    (tmp_path / "b.jpg").write_bytes(saved(RGB, "HEIF"))
    script = """
import sys
from PIL import Image, ImageFile
before = Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES
from resight.pipeline_lib.corpus.decode import load_picture
load_picture("a.jpg", pixels=100)
assert not {"imagecodecs", "tifffile", "rawpy", "pillow_heif"} & set(sys.modules)
load_picture("b.jpg", pixels=100)
assert before == (Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES) and "HEIF" not in Image.OPEN
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(
    "image",
    [
        RGB,
        RGB / 255,
        RGB.astype(np.float32),
        RGB.astype(np.int64),
        RGB.astype(np.uint16) * 257,
        np.asfortranarray(RGB),
        np.dstack([RGB, np.full(RGB.shape[:2], 255, np.uint8)]),
        Image.fromarray(RGB),
    ],
)
def test_arrays_and_pil_images_give_what_the_file_gives(image):
    options = {"pixels": 500, "box": (10, 10, 70, 50)}
    assert (load_picture(image, **options).pixels == decode(PNG, **options).pixels).all()


@pytest.mark.parametrize("kind", ["JPEG", "TIFF"])
def test_users_pil_image_is_turned_upright_once_and_keeps_its_pixels(kind):
    data, upright = turned(RGB, kind, 6)
    image = Image.open(io.BytesIO(data))
    load_picture(image, pixels=50)
    assert distance(load_picture(image, pixels=ALL).pixels, upright) < 4


@pytest.mark.parametrize(
    "image", [None, b"bytes", np.zeros(9), np.zeros((3, 9, 9)), np.zeros((0, 9, 3)), np.zeros((9, 9), complex)]
)
def test_what_is_no_image_is_a_user_error(image):
    with pytest.raises(UserError):
        load_picture(image, pixels=ALL)


@pytest.mark.parametrize("name", ["missing.jpg", "folder", "empty.jpg", "text.jpg", "null\0.jpg"])
def test_unreadable_query_file_is_named(name, tmp_path):
    (tmp_path / "folder").mkdir()
    (tmp_path / "empty.jpg").touch()
    (tmp_path / "text.jpg").write_text("hello")
    with pytest.raises(UserError, match=name):
        load_picture(str(tmp_path / name), pixels=ALL)
