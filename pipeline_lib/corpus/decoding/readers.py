"""Choose a reader by a file's first bytes. No other decoder is ever tried, and each is imported on first use."""

import re
from collections.abc import Callable
from importlib import import_module

from resight.pipeline_lib.corpus.decoding.raster import Raster, stream_of
from resight.pipeline_lib.errors import UndecodableError

Reader = Callable[[bytes], Raster]
SIGNATURE_BYTES = 64  # enough to choose a reader


def _ours(module: str) -> Reader:
    return lambda data: import_module(f"{__package__}.{module}").read(data)


def _pillow(plugin: str) -> Reader:
    """A plugin's own class, since `Image.open` would hide why a file is refused."""

    def read(data: bytes) -> Raster:
        opener = getattr(import_module(f"PIL.{plugin}ImagePlugin"), f"{plugin}ImageFile")
        return Raster.of_image(opener(stream_of(data)))

    return read


_FORMATS: tuple[tuple[str, bytes, Reader], ...] = (
    ("JPEG", rb"\xff\xd8\xff", _ours("jpeg")),
    ("PNG", rb"\x89PNG\r\n\x1a\n", _ours("png")),
    ("WebP", rb"RIFF....WEBP", _pillow("WebP")),
    ("GIF", rb"GIF8[79]a", _pillow("Gif")),
    ("BMP", rb"BM.{13}\0\0\0", _pillow("Bmp")),
    ("TIFF", rb"II[*+]\0|MM\0[*+]", _ours("tiff")),
    ("RAW", rb"IIR[OS]|MMOR|IIU\0|FUJIFILM|\0MRM|II....HEAPCCDR|....ftypcrx ", _ours("raw")),
    ("HEIF", rb"....ftyp(?:.{4}){0,12}?(?:hei[cxms]|hev[cxms]|mif[12]|msf1|avi[fs])", _ours("heif")),
    ("JPEG 2000", rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51", _ours("jpeg_2000")),
    ("JPEG XL", rb"\0\0\0\x0cJXL |\xff\x0a", _ours("jpeg_xl")),
    ("Netpbm", rb"P[1-6]\s", _pillow("Ppm")),
)


def find_reader(data: bytes) -> tuple[str, Reader]:
    """The name of the file's format, and its reader."""
    for name, signature, reader in _FORMATS:
        if re.match(signature, data, re.DOTALL):
            return name, reader
    raise UndecodableError("not an image in a known format" if data else "the file is empty")
