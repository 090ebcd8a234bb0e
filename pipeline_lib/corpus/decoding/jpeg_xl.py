"""JPEG XL, by imagecodecs, which turns the image upright itself but passes on nothing of the header."""

import ctypes
from contextlib import suppress
from dataclasses import replace
from importlib import import_module

import imagecodecs

from resight.pipeline_lib.corpus.decoding import jpeg
from resight.pipeline_lib.corpus.decoding.container import boxes, find_box
from resight.pipeline_lib.corpus.decoding.exif import Metadata, metadata_of_block
from resight.pipeline_lib.corpus.decoding.raster import MODES, Raster, check_size, image_of_samples

_RATIOS = ((1, 1), (12, 10), (4, 3), (3, 2), (16, 9), (5, 4), (2, 1))
_COLOUR_ENCODING, _OF_THE_PIXELS = 0x100, 1  # JXL_DEC_COLOR_ENCODING, JXL_COLOR_PROFILE_TARGET_DATA


def read(data: bytes) -> Raster:
    is_bare = data.startswith(b"\xff\x0a")
    check_size(*_size(memoryview(data) if is_bare else find_box(data, b"jxlc") or find_box(data, b"jxlp")[4:]))
    if not is_bare and find_box(data, b"jbrd"):  # a repacked JPEG, which comes back with its colour profile
        with suppress(imagecodecs.JpegxlError):  # its pixels outlive an edit of its metadata
            return jpeg.read(bytes(imagecodecs.jpegxl_decode_jpeg(data, numthreads=1)))
    samples = imagecodecs.jpegxl_decode(data, index=0)
    image = image_of_samples(samples[0] if samples.shape[-1] not in MODES and samples.ndim == 3 else samples)
    return Raster(image, image.size, Metadata() if is_bare else _metadata(data), _profile(data))


def _size(codestream: memoryview) -> tuple[int, int]:
    """Width and height from the `SizeHeader` that follows the signature."""
    bits = int.from_bytes(codestream[2:12], "little")

    def take(count: int) -> int:
        nonlocal bits
        bits, value = divmod(bits, 1 << count)
        return value

    def side() -> int:
        return 8 * (take(5) + 1) if is_small else take((9, 13, 18, 30)[take(2)]) + 1

    is_small = take(1)
    height, ratio = side(), take(3)
    return (height * _RATIOS[ratio - 1][0] // _RATIOS[ratio - 1][1] if ratio else side()), height


def _profile(data: bytes) -> bytes | None:
    """The ICC profile of the decoded pixels, from the libjxl that imagecodecs links to. They may even be linear."""
    library = ctypes.CDLL(import_module("imagecodecs._jpegxl").__file__)
    if not hasattr(library, "JxlDecoderVersion") or library.JxlDecoderVersion() < 9000:  # older calls differ
        return None
    library.JxlDecoderCreate.restype = ctypes.c_void_p
    decoder, length = ctypes.c_void_p(library.JxlDecoderCreate(None)), ctypes.c_size_t()
    try:
        library.JxlDecoderSubscribeEvents(decoder, _COLOUR_ENCODING)
        library.JxlDecoderSetInput(decoder, data, ctypes.c_size_t(len(data)))
        library.JxlDecoderProcessInput(decoder)
        if library.JxlDecoderGetICCProfileSize(decoder, _OF_THE_PIXELS, ctypes.byref(length)):
            return None
        profile = ctypes.create_string_buffer(length.value)
        return None if library.JxlDecoderGetColorAsICCProfile(decoder, _OF_THE_PIXELS, profile, length) else profile.raw
    finally:
        library.JxlDecoderDestroy(decoder)


def _metadata(data: bytes) -> Metadata:
    for kind, content in boxes(data):
        if kind == b"brob" and content[:4] == b"Exif":
            try:
                kind, content = b"Exif", memoryview(imagecodecs.brotli_decode(bytes(content[4:])))
            except imagecodecs.BrotliError:
                continue
        if kind == b"Exif":
            return replace(metadata_of_block(bytes(content[4 + int.from_bytes(content[:4]) :])), orientation=1)
    return Metadata()
