"""Every kind of file gives the picture that went in."""

import io
import struct
from datetime import datetime

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms
from PIL.PngImagePlugin import PngInfo

from resight.pipeline_lib.corpus.decode import decode, load_picture
from resight.pipeline_lib.corpus.decoding.container import find_box
from resight.pipeline_lib.corpus.formats import EXTENSIONS
from tests.pipeline_lib.corpus.synthetic_images import (
    ALL,
    FORMATS,
    as_tiff,
    distance,
    exif_of,
    needs_formats,
    pixels_of,
    saved,
    scene,
)

RGB = scene()
GREY = RGB[..., 1].copy()
PALETTED = Image.fromarray(RGB).quantize()
DEEP = RGB.astype(np.uint16) * 257
TWELVE = (RGB * (4095 / 255)).round().astype(np.uint16)

COLOUR_FILES = {
    "jpeg": lambda: saved(RGB, "JPEG", quality=95),
    "progressive jpeg": lambda: saved(RGB, "JPEG", quality=95, progressive=True),
    "cmyk jpeg": lambda: saved(Image.fromarray(RGB).convert("CMYK"), "JPEG", quality=95),
    "12-bit jpeg": lambda: imagecodecs.jpeg8_encode(TWELVE, level=95, bitspersample=12),
    "lossless jpeg": lambda: imagecodecs.jpeg8_encode(RGB, lossless=True),
    "jpeg with a trailer": lambda: saved(RGB, "JPEG", quality=95) + b"\0\0\0\x18ftypmp42" * 99,
    "mpo": lambda: saved(RGB, "MPO", quality=95, save_all=True, append_images=[Image.new("RGB", (9, 9))]),
    "png": lambda: saved(RGB, "PNG"),
    "16-bit png": lambda: imagecodecs.png_encode(DEEP),
    "png without its end": lambda: saved(RGB, "PNG")[:-12],
    "webp": lambda: saved(RGB, "WEBP", quality=95),
    "bmp": lambda: saved(RGB, "BMP"),
    "ppm": lambda: saved(RGB, "PPM"),
    "heic": lambda: saved(RGB, "HEIF"),
    "avif": lambda: saved(RGB, "AVIF", quality=95, speed=10),
    "10-bit avif": lambda: imagecodecs.avif_encode(TWELVE >> 2, level=95, speed=10, bitspersample=10),
    "12-bit avif": lambda: imagecodecs.avif_encode(TWELVE, level=95, speed=10, bitspersample=12),
    "jpeg 2000": lambda: saved(RGB, "JPEG2000"),
    "16-bit jpeg 2000": lambda: imagecodecs.jpeg2k_encode(DEEP),
    "bare jpeg 2000": lambda: saved(RGB, "JPEG2000", no_jp2=True),
    "jpeg xl": lambda: imagecodecs.jpegxl_encode(RGB, level=95),
    "jpeg xl in a container": lambda: imagecodecs.jpegxl_encode(RGB, usecontainer=True),
    "animated jpeg xl": lambda: imagecodecs.jpegxl_encode(np.stack([RGB, 255 - RGB])),
    "jpeg repacked as jpeg xl": lambda: imagecodecs.jpegxl_encode_jpeg(saved(RGB, "JPEG", quality=95)),
    "tiff": lambda: as_tiff(RGB),
    "big tiff": lambda: as_tiff(RGB, bigtiff=True),
    "big-endian 16-bit tiff": lambda: as_tiff(DEEP, byteorder=">"),
    "12 bits in a 16-bit tiff": lambda: as_tiff(TWELVE),
    "float tiff": lambda: as_tiff((RGB / 255).astype(np.float32), photometric="rgb"),
    "half-float tiff": lambda: as_tiff((RGB / 255).astype(np.float16), photometric="rgb"),
    "tiled tiff": lambda: as_tiff(RGB, tile=(48, 80), compression="lzw"),
    "planar tiff": lambda: as_tiff(RGB.transpose(2, 0, 1), photometric="rgb", planarconfig="separate"),
    "jpeg in tiff": lambda: as_tiff(RGB, compression="jpeg", compressionargs={"level": 95}),
    "cmyk tiff": lambda: saved(Image.fromarray(RGB).convert("CMYK"), "TIFF"),
    "lab tiff": lambda: saved(Image.fromarray(RGB).convert("LAB"), "TIFF"),
    "ycbcr tiff": lambda: saved(Image.fromarray(RGB).convert("YCbCr"), "TIFF", compression="tiff_lzw"),
    "tiff of two pages": lambda: as_tiff(np.stack([RGB, 255 - RGB])),
    "tiff from a camera": lambda: as_tiff(RGB, subfiletype=1, extratags=[(271, "s", 0, "NIKON")]),
}
GREY_FILES = {
    "jpeg": lambda: saved(GREY, "JPEG", quality=95),
    "16-bit png": lambda: saved(DEEP[..., 1].copy(), "PNG"),
    "16-bit pgm": lambda: saved(DEEP[..., 1].copy(), "PPM"),
    "16-bit jpeg 2000": lambda: imagecodecs.jpeg2k_encode(DEEP[..., 1].copy()),
    "jpeg xl": lambda: imagecodecs.jpegxl_encode(GREY),
    "animated jpeg xl": lambda: imagecodecs.jpegxl_encode(np.stack([GREY, 255 - GREY])[..., None]),
    "tiff with white as zero": lambda: as_tiff(255 - GREY, photometric="miniswhite"),
    "32-bit tiff": lambda: as_tiff(GREY.astype(np.uint32) * 0x01010101),
    "float tiff up to 255": lambda: as_tiff(GREY.astype(np.float32)),
}


@pytest.mark.parametrize("kind", COLOUR_FILES)
def test_colour_file_gives_its_picture(kind, capfd):
    assert distance(pixels_of(COLOUR_FILES[kind]()), RGB) < 4
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("kind", GREY_FILES)
def test_grey_file_gives_its_picture(kind):
    assert distance(pixels_of(GREY_FILES[kind]()), np.dstack([GREY] * 3)) < 2


@pytest.mark.parametrize("kind", ["GIF", "TIFF", "PNG"])
def test_paletted_file_of_two_frames_gives_the_colours_of_the_first(kind):
    data = saved(PALETTED, kind, save_all=True, append_images=[Image.new("P", PALETTED.size)])
    assert (pixels_of(data) == PALETTED.convert("RGB")).all()


@pytest.mark.parametrize("compression", ["raw", "group4"])
def test_bilevel_tiff_keeps_black_and_white(compression):
    assert (pixels_of(saved(GREY > 128, "TIFF", compression=compression))[..., 0] == (GREY > 128) * 255).all()


def test_signed_measurements_are_stretched_and_gaps_are_black():
    samples = np.linspace(-40, 60, 6400, dtype=np.float32).reshape(64, 100)
    samples[30, :3] = np.nan, -np.inf, -3e38
    pixels = pixels_of(as_tiff(samples))[..., 0]
    assert (pixels[0, 0], pixels[-1, -1]) == (0, 255)
    assert abs(int(pixels[32, 0]) - 128) <= 1
    assert not pixels[30, :3].any()


@pytest.mark.parametrize(
    "encode",
    [
        lambda rgba: saved(rgba, "PNG"),
        lambda rgba: saved(Image.fromarray(rgba).convert("LA"), "PNG"),
        lambda rgba: saved(rgba[..., :3], "PNG", transparency=(255, 0, 0)),
        lambda rgba: saved(rgba, "GIF"),
        lambda rgba: saved(rgba, "WEBP", lossless=True, exact=True),
        lambda rgba: saved(rgba, "TIFF"),
        lambda rgba: as_tiff(rgba * (rgba[..., 3:] > 0), extrasamples=["assocalpha"]),
        lambda rgba: as_tiff((rgba / 255).astype(np.float32), photometric="rgb", extrasamples=["unassalpha"]),
        imagecodecs.jpegxl_encode,
    ],
)
def test_transparency_is_grey_and_hidden_colours_do_not_bleed(encode):
    rgba = np.full((40, 80, 4), 255, np.uint8)
    rgba[:, :37] = 255, 0, 0, 0
    pixels = decode(encode(rgba), pixels=200).pixels
    assert (pixels[:, 0] == 128).all()
    assert (pixels[:, -1] == 255).all()
    assert np.ptp(pixels, axis=2).max() <= 1


def swapped_profile():
    """sRGB with its red and blue primaries exchanged."""
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    return srgb.replace(b"rXYZ", b"?XYZ").replace(b"bXYZ", b"rXYZ").replace(b"?XYZ", b"bXYZ")


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP", "AVIF", "HEIF"])
def test_colour_profile_is_applied(kind):
    assert distance(pixels_of(saved(RGB, kind, icc_profile=swapped_profile())), RGB[..., ::-1]) < 5


def test_repacked_jpeg_keeps_its_colour_profile():
    data = imagecodecs.jpegxl_encode_jpeg(saved(RGB, "JPEG", quality=95, icc_profile=swapped_profile()))
    assert distance(pixels_of(data), RGB[..., ::-1]) < 4


def test_jpeg_xl_in_linear_light_is_brought_to_srgb():
    linear = np.where(RGB > 10, ((RGB / 255 + 0.055) / 1.055) ** 2.4, RGB / 255 / 12.92).astype(np.float32)
    twelve = (linear * 4095).round().astype(np.uint16)  # the encoder tags whatever is over 8 bits as linear
    assert distance(pixels_of(imagecodecs.jpegxl_encode(linear)), RGB) < 2
    assert distance(pixels_of(imagecodecs.jpegxl_encode(twelve, bitspersample=12)), RGB) < 2


@pytest.mark.parametrize("kind", ["HEIF", "AVIF"])
def test_wide_gamut_that_is_named_by_a_code_is_brought_to_srgb(kind):
    data = saved(np.full((64, 64, 3), (200, 100, 50), np.uint8), kind)
    start = data.index(b"colrnclx") + 8
    in_display_p3 = data[:start] + b"\0\x0c" + data[start + 2 :]
    assert np.abs(pixels_of(data)[9, 9] - np.array([200, 100, 50])).max() <= 2
    assert np.abs(pixels_of(in_display_p3)[9, 9] - np.array([215, 93, 31])).max() <= 4


def test_jpeg_2000_keeps_its_colour_profile():
    def box(kind, content):
        return struct.pack(">I4s", 8 + len(content), kind) + content

    data = saved(RGB, "JPEG2000")
    header = find_box(data, b"jp2h")
    tagged = box(b"ihdr", find_box(header, b"ihdr")) + box(b"colr", b"\2\0\0" + swapped_profile())
    assert distance(pixels_of(data.replace(box(b"jp2h", header), box(b"jp2h", tagged))), RGB[..., ::-1]) < 2


def test_profile_that_is_broken_or_for_another_mode_is_ignored():
    assert (pixels_of(saved(RGB, "PNG", icc_profile=b"not a profile")) == RGB).all()
    assert (pixels_of(saved(GREY, "PNG", icc_profile=swapped_profile()))[..., 0] == GREY).all()


def test_png_with_a_long_history_or_a_damaged_comment_decodes():
    long, short = PngInfo(), PngInfo()
    long.add_itxt("XML:com.adobe.xmp", "edit " * 10**6, zip=True)
    short.add_text("Comment", "before")
    assert (pixels_of(saved(RGB, "PNG", pnginfo=long)) == RGB).all()
    assert (pixels_of(saved(RGB, "PNG", pnginfo=short).replace(b"before", b"after!")) == RGB).all()


@pytest.mark.parametrize("is_packed", [False, True])
def test_jpeg_xl_gives_its_date(is_packed):
    block = bytes(4) + exif_of({0x8769: {0x9003: "2020:02:03 04:05:06"}})[6:]
    content = b"brobExif" + imagecodecs.brotli_encode(block) if is_packed else b"Exif" + block
    data = imagecodecs.jpegxl_encode(RGB, usecontainer=True) + struct.pack(">I", 4 + len(content)) + content
    assert decode(data, pixels=ALL).taken == datetime(2020, 2, 3, 4, 5, 6)


def dng(preview, orientation):
    """A RAW file whose sensor of 1280 x 960 saw red above and blue below."""
    mosaic = np.zeros((960, 1280), np.uint16)
    mosaic[:480:2, ::2] = mosaic[481::2, 1::2] = 40000
    camera = [(50706, "B", 4, (1, 4, 0, 0)), (271, "s", 0, "Test"), (272, "s", 0, "One"), (274, "H", 1, orientation)]
    pattern = [(33421, "H", 2, (2, 2)), (33422, "B", 4, (0, 1, 1, 2))]
    file = io.BytesIO()
    with tifffile.TiffWriter(file) as writer:
        options = {"compression": "jpeg", "rowsperstrip": len(preview)}
        writer.write(preview, subfiletype=1, subifds=1, extratags=camera, **options)
        writer.write(mosaic, photometric="cfa", extratags=pattern)
    return file.getvalue()


def test_raw_file_gives_its_preview_upright_with_boxes_in_the_sensors_pixels():
    preview = scene(640, 480)
    picture = decode(dng(preview, orientation=6), pixels=ALL, box=(0, 0, 480, 640))
    assert (picture.width, picture.height) == (960, 1280)
    assert distance(picture.pixels, np.rot90(preview, -1)[:320, :240]) < 3


def test_raw_file_with_only_a_thumbnail_is_developed():
    picture = decode(dng(scene(160, 120), orientation=1), pixels=ALL)
    assert (picture.width, picture.height, picture.pixels.shape) == (1280, 960, (480, 640, 3))
    assert picture.pixels[100, 100].argmax() == 0
    assert picture.pixels[400, 100].argmax() == 2


@pytest.mark.parametrize("kind", COLOUR_FILES)
def test_pillows_own_limit_binds_only_the_users_code(kind, monkeypatch):
    data = COLOUR_FILES[kind]()
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    assert distance(pixels_of(data), RGB) < 4
    with pytest.raises(Image.DecompressionBombError):
        Image.open(io.BytesIO(saved(RGB, "PNG")))


def test_560_megapixel_panorama_decodes():
    """A header for that size, with no compressed pixels under it: libjpeg makes them grey."""
    small = saved(np.full((8, 8), 128, np.uint8), "JPEG")
    start = small.index(b"\xff\xc0") + 5
    picture = decode(small[:start] + struct.pack(">HH", 14_000, 40_000) + small[start + 4 :], pixels=560)
    assert (picture.width, picture.height, picture.pixels.shape) == (40_000, 14_000, (14, 40, 3))


@needs_formats
def test_every_sample_file_is_tried_and_decodes_quietly(capfd):
    files = sorted(FORMATS.glob("*/*"))
    assert len(files) > 50
    for file in files:
        picture = load_picture(file, pixels=10_000)
        assert file.suffix.lower() in EXTENSIONS
        assert picture.pixels.std() > 5, file
    assert capfd.readouterr().err == ""


@needs_formats
@pytest.mark.parametrize(
    ("first", "second"),
    [("jpeg/testorig12.jpg", "jpeg/testimgari.jpg"), ("avif/kimono.avif", "avif/kimono.rotate90.avif")]
    + [("orientation/Landscape_1.jpg", f"orientation/Landscape_{number}.jpg") for number in range(2, 9)],
)
def test_sample_files_of_one_picture_agree(first, second):
    one, other = (load_picture(FORMATS / name, pixels=5000, box=(20, 10, 700, 400)) for name in (first, second))
    assert (one.width, one.height, one.frame) == (other.width, other.height, other.frame)
    assert distance(one.pixels, other.pixels) < 3
