"""PNG, by Pillow."""

import zlib
from collections.abc import Iterator

from PIL.PngImagePlugin import PngImageFile

from resight.pipeline_lib.corpus.decoding.raster import Raster, stream_of

_NEEDED = (b"IHDR", b"PLTE", b"IDAT", b"IEND")
_WANTED = (b"tRNS", b"iCCP", b"eXIf")


def read(data: bytes) -> Raster:
    try:
        return Raster.of_image(PngImageFile(stream_of(data)))
    except (SyntaxError, ValueError):  # Pillow gives up at a megabyte of editing history, or a comment's wrong checksum
        pass
    return Raster.of_image(PngImageFile(stream_of(b"".join([data[:8], *_picture_chunks(data)]))))


def _picture_chunks(data: bytes) -> Iterator[memoryview]:
    rest = memoryview(data)[8:]
    while len(rest) >= 12:
        length = 12 + int.from_bytes(rest[:4])
        chunk, rest = rest[:length], rest[length:]
        if chunk[4:8] in _NEEDED or (chunk[4:8] in _WANTED and zlib.crc32(chunk[4:-4]) == int.from_bytes(chunk[-4:])):
            yield chunk
