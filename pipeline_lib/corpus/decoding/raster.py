"""What a reader returns, and the checks and conversions that readers share."""

import io
import math
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from resight.pipeline_lib.corpus.decoding.exif import Metadata, metadata_of
from resight.pipeline_lib.corpus.formats import MAX_PIXELS
from resight.pipeline_lib.errors import UndecodableError

MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}  # by the number of channels
_BAND_PIXELS = 1 << 20


@dataclass(frozen=True, slots=True)
class Raster:
    """An image as it is stored: not yet turned upright, in its own colours."""

    image: Image.Image  # may hold fewer pixels than `size`
    size: tuple[int, int]  # width and height of the full-size image
    metadata: Metadata = field(default_factory=Metadata)
    profile: bytes | None = None  # ICC
    can_draft: bool = False  # the image is ours and not loaded yet, so the decoder may be asked for fewer pixels

    @classmethod
    def of_image(cls, image: Image.Image, *, can_draft: bool = False) -> "Raster":
        check_size(*image.size)
        if not can_draft:
            image.load()  # first: a PNG's EXIF may follow its pixels, and Pillow turns a TIFF as it loads it
        return cls(image, image.size, metadata_of(image.getexif), image.info.get("icc_profile"), can_draft)


def stream_of(data: bytes) -> io.BufferedReader:
    """A file for Pillow, which would copy all of a bare `BytesIO` to learn its length."""
    return io.BufferedReader(io.BytesIO(data))


def check_size(width: int, height: int) -> None:
    """Refuse an image by the size in its header, before any memory is set aside for it."""
    if width < 1 or height < 1:
        raise UndecodableError("the image has no pixels")
    if width * height > MAX_PIXELS:
        raise UndecodableError(f"{width} x {height} pixels is over the limit of {MAX_PIXELS // 10**6} megapixels")


def image_of_samples(samples: NDArray, *, mode: str | None = None, bits: int | None = None) -> Image.Image:
    """An 8-bit image from (rows, columns[, channels]) of any real type, converted in bands to spare memory.

    `bits` is the depth that the file declares, where that is less than the type holds.
    """
    samples = np.atleast_3d(samples)
    rows, columns, channels = samples.shape
    mode = mode or MODES[channels]
    black, white = _levels(samples, bits)
    image = Image.new(mode, (columns, rows), None)
    step = max(1, _BAND_PIXELS // columns)
    for top in range(0, rows, step):
        band = samples[top : top + step]
        if band.dtype.kind == "u" and white == 65535 and band.itemsize == 2:
            band = (band >> 8).astype(np.uint8)
        elif band.dtype != np.uint8 or white != 255:
            band = _to_bytes(band, black, white, has_alpha=mode[-1] in "Aa")
        image.paste(Image.frombytes(mode, (columns, len(band)), np.ascontiguousarray(band).data), (0, top))
    return image


def _to_bytes(band: NDArray, black: float, white: float, *, has_alpha: bool) -> NDArray[np.uint8]:
    with np.errstate(all="ignore"):
        scaled = (band.astype(np.float32) - black) * (255 / (white - black))
        if has_alpha and band.dtype.kind == "f":
            scaled[..., -1] = band[..., -1] * 255  # opaque is 1, however bright the colours are
    np.fmax(scaled, 0, out=scaled)  # fmax turns NaN to black
    return (np.minimum(scaled, 255) + 0.5).astype(np.uint8)


def _levels(samples: NDArray, bits: int | None) -> tuple[float, float]:
    """The values that stand for black and for white."""
    kind, size = samples.dtype.kind, samples.dtype.itemsize
    if kind == "b":
        return 0, 1
    if kind == "u" and bits and bits < 8 * size:
        return 0, 2**bits - 1
    if kind == "u" and size == 1:
        return 0, 255
    if kind == "u" and size == 2:
        peak = int(samples.max())  # instruments keep 8 to 12 bits in 16, which would look black
        return 0, 65535 if peak >= 4096 else 2 ** max(8, peak.bit_length()) - 1
    probe = samples[:: 1 + len(samples) // 512, :: 1 + samples.shape[1] // 512].astype(np.float64)
    probe = probe[np.abs(probe) < 1e30]  # drops NaN, infinities and the usual marks for "no data"
    low, high = np.quantile(probe, [0.001, 0.999]).tolist() if probe.size else (0, 0)
    if high > low and low < -0.1 * abs(high):
        return low, high
    if kind == "f" and high < 2:
        return 0, 1
    return 0, 2.0 ** max(1 if kind == "f" else 8, math.floor(max(high, 0)).bit_length()) - 1
