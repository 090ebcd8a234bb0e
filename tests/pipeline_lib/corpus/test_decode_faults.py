"""Files that are damaged, are not images, or claim too much."""

import contextlib
import io
import struct
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageFile

from resight.pipeline_lib.corpus.decode import decode, load_picture
from resight.pipeline_lib.corpus.formats import MAX_FILE_BYTES
from resight.pipeline_lib.errors import UndecodableError, UserError
from tests.pipeline_lib.corpus.synthetic_images import as_tiff, exif_of, pixels_of, saved, scene

NOISY = scene() // 2 + np.random.default_rng(0).integers(0, 99, (64, 96, 3), np.uint8)
JPEGS = {
    "baseline": saved(NOISY, "JPEG"),
    "progressive": saved(NOISY, "JPEG", progressive=True),
    "restarts": saved(NOISY, "JPEG", restart_marker_rows=1),
    "end marker in the exif": saved(NOISY, "JPEG", exif=exif_of({}) + saved(scene(8, 8), "JPEG")),
    "12-bit": imagecodecs.jpeg8_encode(NOISY.astype(np.uint16) * 16, bitspersample=12),
}
FILES = {
    **JPEGS,
    **{kind: saved(NOISY, kind) for kind in ("PNG", "WEBP", "GIF", "BMP", "PPM", "AVIF", "HEIF", "JPEG2000")},
    "TIFF": as_tiff(NOISY),
    "tiled TIFF": as_tiff(NOISY, tile=(32, 32), compression="lzw"),
    "JPEG XL": imagecodecs.jpegxl_encode(NOISY),
}
HUGE = 60_000  # pixels a side


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"", "empty"),
        (b"<html>404</html>", "known format"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n", "known format"),
        (b"\0\0\0\x14ftypmp42\0\0\0\0isom", "known format"),
        (saved(NOISY, "TGA"), "known format"),
        (b"FUJIFILMCCD-RAW " + bytes(999), "RAW"),
    ],
    ids=range(6),
)
def test_what_is_no_image_is_refused_with_the_reason(data, reason):
    with pytest.raises(UndecodableError, match=reason):
        pixels_of(data)


@pytest.mark.parametrize("kind", JPEGS)
@pytest.mark.parametrize("lost", [1, 2])
def test_jpeg_that_lacks_only_its_end_marker_decodes(kind, lost):
    assert (pixels_of(JPEGS[kind][:-lost]) == pixels_of(JPEGS[kind])).all()


@pytest.mark.parametrize("kind", FILES)
def test_truncated_file_is_refused(kind, capfd):
    for share in (0.01, 0.1, 0.3, 0.5, 0.7, 0.95):
        with pytest.raises(UndecodableError):
            decode(FILES[kind][: int(share * len(FILES[kind]))], pixels=99)
    assert capfd.readouterr().err == ""


def test_progressive_jpeg_cut_between_two_scans_is_refused():
    with pytest.raises(UndecodableError, match="truncated"):
        pixels_of(JPEGS["progressive"][: JPEGS["progressive"].rindex(b"\xff\xc4")])


@pytest.mark.parametrize("kind", FILES)
def test_damaged_file_gives_a_picture_or_a_reason_and_no_noise(kind, capfd, caplog, recwarn):
    random = np.random.default_rng(0)
    for _ in range(12):
        data = bytearray(FILES[kind])
        data[random.integers(min(400, len(data)))] ^= 1 << random.integers(4)
        with contextlib.suppress(UndecodableError):
            assert decode(bytes(data), pixels=99).pixels.shape[2] == 3
    assert (capfd.readouterr().err, caplog.text, list(recwarn)) == ("", "", [])


def patched(data, mark, offset, new):
    start = data.index(mark) + offset
    return data[:start] + new + data[start + len(new) :]


def huge_png():
    header = b"IHDR" + struct.pack(">IIBBBBB", HUGE, HUGE, 8, 2, 0, 0, 0)
    return patched(FILES["PNG"], b"IHDR", 0, header + struct.pack(">I", zlib.crc32(header)))


def tiff_claiming(**tags):
    file = io.BytesIO(FILES["tiled TIFF"])
    with tifffile.TiffFile(file) as tiff:
        for name, value in tags.items():
            tiff.pages.first.tags[name].overwrite(value)
    return file.getvalue()


CLAIMS = {
    "JPEG": lambda: patched(JPEGS["baseline"], b"\xff\xc0", 5, struct.pack(">HH", HUGE, HUGE)),
    "12-bit JPEG": lambda: patched(JPEGS["12-bit"], b"\xff\xc1", 5, struct.pack(">HH", HUGE, HUGE)),
    "PNG": huge_png,
    "WebP": lambda: patched(saved(NOISY, "WEBP", exif=exif_of({1: 1})), b"VP8X", 12, HUGE.to_bytes(3, "little") * 2),
    "GIF": lambda: patched(FILES["GIF"], b"GIF", 6, struct.pack("<HH", HUGE, HUGE)),
    "BMP": lambda: patched(FILES["BMP"], b"BM", 18, struct.pack("<II", HUGE, HUGE)),
    "PPM": lambda: b"P6 60000 60000 255 ...",
    "TIFF": lambda: tiff_claiming(ImageWidth=HUGE, ImageLength=HUGE),
    "TIFF tile": lambda: tiff_claiming(TileWidth=HUGE, TileLength=HUGE),
    "HEIC": lambda: patched(FILES["HEIF"], b"ispe", 8, struct.pack(">II", HUGE, HUGE)),
    "AVIF": lambda: patched(FILES["AVIF"], b"ispe", 8, struct.pack(">II", HUGE, HUGE)),
    "JPEG 2000": lambda: patched(FILES["JPEG2000"], b"ihdr", 4, struct.pack(">II", HUGE, HUGE)),
    "JPEG XL": lambda: b"\xff\x0a" + (2 << 1 | (HUGE - 1) << 3 | 1 << 21).to_bytes(20, "little"),
}


@pytest.mark.parametrize("kind", CLAIMS)
def test_file_that_claims_too_much_is_refused_by_its_header(kind):
    with pytest.raises(UndecodableError, match="over the limit"):
        decode(CLAIMS[kind](), pixels=99)


@pytest.mark.parametrize("size", [(64, 64), (96, 64), (24, 200), (300, 7), (9000, 600), (1280, 720), (3, 5)])
@pytest.mark.parametrize("has_container", [False, True])
def test_size_of_a_jpeg_xl_is_read_from_its_header(size, has_container, monkeypatch):
    data = imagecodecs.jpegxl_encode(np.zeros(size[::-1], np.uint8), effort=1, usecontainer=has_container)
    monkeypatch.setattr("resight.pipeline_lib.corpus.decoding.raster.MAX_PIXELS", 1)
    with pytest.raises(UndecodableError, match=f"^{size[0]} x {size[1]} pixels"):
        pixels_of(data)


def test_file_that_is_too_long_is_not_read(tmp_path):
    with open(tmp_path / "sparse.tif", "wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    with pytest.raises(UserError, match="over the limit"):
        load_picture(tmp_path / "sparse.tif", pixels=99)


@pytest.mark.parametrize("error", [MemoryError, ImportError])
def test_fault_of_the_machine_is_not_put_down_to_the_file(error, monkeypatch):
    def fail(*_, **__):
        raise error

    monkeypatch.setattr(Image.Image, "resize", fail)
    with pytest.raises(error):
        pixels_of(FILES["PNG"])


def test_truncated_jpeg_is_refused_though_the_user_told_pillow_to_allow_it(monkeypatch):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    with pytest.raises(UndecodableError, match="truncated"):
        pixels_of(JPEGS["baseline"][:-500])
