"""JPEG: by Pillow, which can decode at a reduced size, or by imagecodecs at depths other than 8 bits."""

import re
import zlib
from collections.abc import Iterator
from dataclasses import replace

from PIL.JpegImagePlugin import JpegImageFile

from resight.pipeline_lib.corpus.decoding.raster import Raster, image_of_samples, stream_of
from resight.pipeline_lib.errors import UndecodableError

_END = b"\xff\xd9"
_SEGMENT = re.compile(rb"\xff[\xc0-\xcf\xda-\xfe]")  # the markers that a length follows
_FRAMES = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_LOSSLESS_FRAME, _FIRST_ARITHMETIC_FRAME, _SCAN = 0xC3, 0xC9, 0xDA


def read(data: bytes) -> Raster:
    raster, scan_start = _open(data)
    if data.rfind(_END, scan_start) >= 0:
        return raster
    if not _is_complete(data):
        raise UndecodableError("the file is truncated")
    return _open(data + _END)[0]


def _open(data: bytes) -> tuple[Raster, int]:
    """The raster, and the offset at which its compressed pixels start."""
    marker, start, frame = next((part for part in _segments(data) if part[0] in _FRAMES), (0, 0, b""))
    if len(frame) < 6:
        raise UndecodableError("the file is truncated")
    bits = frame[0]
    # Pillow refuses any depth but 8, so it is told 8 and trusted with the header only.
    stream = stream_of(data if bits == 8 else data[:start] + b"\x08" + data[start + 1 :])
    image = JpegImageFile(stream)
    if marker >= _FIRST_ARITHMETIC_FRAME:
        image.decodermaxblock = len(data)  # libjpeg cannot pause for more input in these
    raster = Raster.of_image(image, can_draft=True)
    if bits != 8 or marker == _LOSSLESS_FRAME:
        import imagecodecs

        deep = image_of_samples(imagecodecs.jpeg8_decode(data), mode=image.mode, bits=bits)
        raster = replace(raster, image=deep, can_draft=False)
    return raster, stream.tell()


def _segments(data: bytes) -> Iterator[tuple[int, int, bytes]]:
    """Each segment's marker, the offset of its content, and its content."""
    end = 0
    while found := _SEGMENT.search(data, end):
        start = found.end() + 2
        end = found.end() + int.from_bytes(data[found.end() : start])
        yield data[found.end() - 1], start, data[start:end]


def _is_complete(data: bytes) -> bool:
    """Whether a file without an end marker lacks nothing else. libjpeg would fill in what is missing without a word."""
    missing: set[tuple[int, int]] = set()  # component, coefficient
    is_progressive = False
    for marker, _, content in _segments(data):
        if marker in _FRAMES:
            is_progressive = marker % 4 == 2
            missing = {(component, index) for component in content[6::3] for index in range(64)}
        elif marker == _SCAN and len(content) > 3:
            first, last, approximation = content[-3:] if is_progressive else (0, 63, 0)
            if approximation % 16 == 0:
                missing -= {(component, index) for component in content[1:-3:2] for index in range(first, last + 1)}
    # Every scan has begun. The last has also ended if the decoder makes no use of what follows it.
    return not missing and _checksum(data + _END) == _checksum(data + bytes(range(255)) * 4 + _END)


def _checksum(data: bytes) -> int:
    return zlib.crc32(_open(data)[0].image.tobytes())
