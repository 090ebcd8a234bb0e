"""Settings that the libraries keep in globals, changed for the decoding thread alone.

The user's own code, in the same process, keeps its warnings and Pillow's limit on pixels.
"""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from PIL import Image

from resight.pipeline_lib.corpus.decoding.raster import check_size

_is_decoding = ContextVar("is_decoding", default=False)


@contextmanager
def decoding_scope() -> Iterator[None]:
    """Silence the decoders' remarks about odd files, and put our limit on pixels in place of Pillow's."""
    if not warnings.filters or warnings.filters[0][2] is not _DecoderWarning:
        warnings.simplefilter("ignore", _DecoderWarning)  # `warnings.catch_warnings` is not thread-safe
    token = _is_decoding.set(True)
    try:
        yield
    finally:
        _is_decoding.reset(token)


class _MatchesWhileDecoding(type):
    def __subclasscheck__(cls, category: type) -> bool:
        return _is_decoding.get()


class _DecoderWarning(Warning, metaclass=_MatchesWhileDecoding):
    """As a filter's category, this matches every warning inside `decoding_scope()` and none outside."""


def _check_pixels(size: tuple[int, int], **options: Any) -> None:
    if _is_decoding.get():
        check_size(max(1, size[0]), max(1, size[1]))
    else:
        _pillows_check(size, **options)


_pillows_check, Image._decompression_bomb_check = Image._decompression_bomb_check, _check_pixels
for _library in ("tifffile", "imagecodecs", "PIL.TiffImagePlugin"):
    logging.getLogger(_library).addFilter(lambda _: not _is_decoding.get())
