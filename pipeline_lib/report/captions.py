"""Fit any text, such as a file name of any bytes, into a few lines of a picture."""

import unicodedata
from bisect import bisect_right
from importlib.util import find_spec
from pathlib import Path

from PIL import ImageFont

from resight.pipeline_lib.report.text import printable

_LONGEST = 400  # characters; far more than a caption can show
_BREAKS = " /_-"


def load_font(size: int) -> ImageFont.FreeTypeFont:
    """DejaVu Sans, which covers Latin, Greek, Cyrillic, Hebrew and Arabic. Matplotlib ships it but is slow to load."""
    spec = find_spec("matplotlib")
    folder = Path(spec.origin).parent / "mpl-data/fonts/ttf" if spec and spec.origin else Path()
    return ImageFont.truetype(folder / "DejaVuSans.ttf", size)  # Pillow goes on to the system's fonts


def two_lines(text: str, font: ImageFont.FreeTypeFont, width: float) -> list[str]:
    """At most two lines. What does not fit is cut from the middle, since names tend to differ at their ends."""
    if len(text) > _LONGEST:
        text = f"{text[: _LONGEST // 2]}…{text[-_LONGEST // 2 :]}"
    text = unicodedata.normalize("NFC", printable(text))
    fits = bisect_right(range(1, len(text) + 1), width, key=lambda count: font.getlength(text[:count]))
    if fits == len(text):
        return [text]
    at_break = max(text.rfind(mark, 0, fits) for mark in _BREAKS) + 1
    for cut in (at_break, fits):
        if font.getlength(text[cut:]) <= width:
            return [text[:cut], text[cut:]]
    kept = bisect_right(range(1, len(text) - fits), width, key=lambda count: font.getlength("…" + text[-count:]))
    return [text[:fits], "…" + text[len(text) - kept :]]
