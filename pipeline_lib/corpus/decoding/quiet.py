"""Silence the decoders' remarks about odd files, in the decoding thread alone.

`warnings.catch_warnings` is not thread-safe, and a plain filter would also hide the warnings of the user's own code.
"""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_is_quiet = ContextVar("is_quiet", default=False)


class _MatchesWhileQuiet(type):
    def __subclasscheck__(cls, category: type) -> bool:
        return _is_quiet.get()


class _DecoderWarning(Warning, metaclass=_MatchesWhileQuiet):
    """As a filter's category, this matches every warning inside `quiet()` and none outside."""


for _library in ("tifffile", "imagecodecs", "PIL.TiffImagePlugin"):
    logging.getLogger(_library).addFilter(lambda _: not _is_quiet.get())


@contextmanager
def quiet() -> Iterator[None]:
    if not warnings.filters or warnings.filters[0][2] is not _DecoderWarning:
        warnings.simplefilter("ignore", _DecoderWarning)
    token = _is_quiet.set(True)
    try:
        yield
    finally:
        _is_quiet.reset(token)
