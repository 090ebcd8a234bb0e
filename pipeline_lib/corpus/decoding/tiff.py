"""TIFF, the first page: by tifffile, which reads every depth and layout, or by Pillow for the rarer colour spaces."""

import math

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageChops
from PIL.TiffImagePlugin import TiffImageFile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TIFF, TiffFile, TiffPage

from resight.pipeline_lib.corpus.decoding.exif import metadata_of
from resight.pipeline_lib.corpus.decoding.raster import Raster, check_size, image_of_samples, stream_of
from resight.pipeline_lib.corpus.formats import MAX_DECODE_MEMORY
from resight.pipeline_lib.errors import UndecodableError

_MAX_SAMPLE_BYTES = MAX_DECODE_MEMORY // 2
_MODES = {
    PHOTOMETRIC.MINISWHITE: "L",
    PHOTOMETRIC.MINISBLACK: "L",
    PHOTOMETRIC.PALETTE: "P",
    PHOTOMETRIC.RGB: "RGB",
    PHOTOMETRIC.SEPARATED: "CMYK",
}
_ALPHAS: dict[int, str] = {EXTRASAMPLE.ASSOCALPHA: "a", EXTRASAMPLE.UNASSALPHA: "A"}


def read(data: bytes) -> Raster:
    with TiffFile(stream_of(data)) as file:
        page = file.pages.first
        if _may_be_camera_raw(page, data):
            from resight.pipeline_lib.corpus.decoding import raw

            if raster := raw.read_if_raw(data):
                return raster
        _check(page, len(data))
        is_jpeg = page.compression == COMPRESSION.JPEG and page.photometric == PHOTOMETRIC.YCBCR
        mode = "RGB" if is_jpeg else _MODES.get(PHOTOMETRIC(page.photometric))
        if mode is None or page.compression == COMPRESSION.OJPEG or page.compression not in TIFF.DECOMPRESSORS:
            return Raster.of_image(TiffImageFile(stream_of(data)))
        image = _image(page, _samples(page, data), mode)
        return Raster(image, image.size, metadata_of(lambda: _exif(page, data)), page.iccprofile)


def _may_be_camera_raw(page: TiffPage, data: bytes) -> bool:
    """Most camera RAW files are TIFFs whose first page is a thumbnail, or a mosaic."""
    if page.is_dng or data[8:10] == b"CR" or data[8:12] == b"IIII":
        return True
    is_plain = page.photometric in _MODES and page.compression in TIFF.DECOMPRESSORS and page.imagewidth > 0
    return "Make" in page.tags and (bool(page.subifds) or page.is_reduced or not is_plain)


def _check(page: TiffPage, file_bytes: int) -> None:
    check_size(page.imagewidth, page.imagelength)
    claimed = max(page.size, math.prod(page.chunks)) * math.ceil(np.max(page.bitspersample) / 8)
    if claimed > _MAX_SAMPLE_BYTES:
        raise UndecodableError(
            f"{claimed / 2**30:.1f} GiB of samples is over the limit of {_MAX_SAMPLE_BYTES >> 30} GiB"
        )
    if page.is_final:
        end = page.dataoffsets[0] + page.nbytes
    else:
        end = max(offset + count for offset, count in zip(page.dataoffsets, page.databytecounts, strict=False))
    if end > file_bytes:
        raise UndecodableError("the file is truncated")


def _samples(page: TiffPage, data: bytes) -> NDArray:  # (rows, columns, channels)
    if page.is_final and page.dtype is not None:
        samples = np.frombuffer(data, page.dtype.newbyteorder(page.parent.byteorder), page.size, page.dataoffsets[0])
    else:
        samples = page.asarray(maxworkers=1)
    planes = samples.reshape(page.shaped)[:, 0]  # (separate channels, rows, columns, interleaved channels)
    return planes[0] if len(planes) == 1 else np.moveaxis(planes[..., 0], 0, -1)


def _image(page: TiffPage, samples: NDArray, mode: str) -> Image.Image:
    if mode == "P" and page.colormap is not None:
        colours = (page.colormap.T >> (8 if page.colormap.max() > 255 else 0)).astype(np.uint8)
        return image_of_samples(colours[samples[..., 0].astype(np.uint16, copy=False)])
    if mode in ("L", "RGB") and page.photometric != PHOTOMETRIC.MINISWHITE and samples.shape[2] > len(mode):
        mode += _ALPHAS.get(page.extrasamples[0], "") if page.extrasamples else "A" * (mode == "RGB")
    bits = page.bitspersample if isinstance(page.bitspersample, int) else None
    image = image_of_samples(samples[..., : len(mode)], mode=mode, bits=bits)
    return ImageChops.invert(image) if page.photometric == PHOTOMETRIC.MINISWHITE else image


def _exif(page: TiffPage, data: bytes) -> Image.Exif:
    exif = Image.Exif()
    exif.bigtiff, exif.endian = page.parent.is_bigtiff, page.parent.byteorder
    exif.load_from_fp(stream_of(data), page.offset)
    return exif
