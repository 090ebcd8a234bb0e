"""HEIC and AVIF, which share a container."""

import io
import struct
from dataclasses import replace
from functools import cache

import numpy as np

from resight.pipeline_lib.corpus.decoding.container import boxes, find_box
from resight.pipeline_lib.corpus.decoding.raster import Raster, check_size, image_of_samples

_WIDE_GAMUTS = {  # red, green and blue, by the code of ITU-T H.273 that a file may give in place of a profile
    b"nclx\0\x09": ((0.708, 0.292), (0.170, 0.797), (0.131, 0.046)),  # BT.2020
    b"nclx\0\x0c": ((0.680, 0.320), (0.265, 0.690), (0.150, 0.060)),  # Display P3
}


def read(data: bytes) -> Raster:
    properties = find_box(find_box(data, b"meta")[4:], b"iprp")
    described = find_box(properties, b"ipco")
    for kind, content in boxes(described):
        if kind == b"ispe":
            check_size(*struct.unpack_from(">4xII", content))
    brands = bytes(find_box(data, b"ftyp"))
    if b"avif" in brands or b"avis" in brands:
        raster = _avif(_with_one_association_box(data, properties), find_box(described, b"av1C"))
    else:
        from pillow_heif import HeifImageFile  # used directly: registering it would change the user's `Image.open`

        raster = Raster.of_image(HeifImageFile(io.BytesIO(data)), can_draft=True)  # an embedded copy may do
    colours = bytes(find_box(described, b"colr")[:6])
    return raster if raster.profile or colours not in _WIDE_GAMUTS else replace(raster, profile=_profile(colours))


def _avif(data: bytes, configuration: memoryview) -> Raster:
    from PIL.AvifImagePlugin import AvifImageFile

    image = AvifImageFile(io.BytesIO(data))
    header = Raster.of_image(image, can_draft=True)
    try:
        image.load()
        return replace(header, can_draft=False)
    except RuntimeError:  # Pillow refuses a frame of over 44 megapixels, which phones exceed
        from imagecodecs import avif_decode

        bits = {0x40: 10, 0x60: 12}.get(configuration[2] & 0x60)
        return replace(header, image=image_of_samples(avif_decode(data, index=0), bits=bits), can_draft=False)


@cache
def _profile(colours: bytes) -> bytes:
    from imagecodecs import cms_profile

    primaries = [value for x, y in _WIDE_GAMUTS[colours] for value in (x, y, 1)]
    levels = np.linspace(0, 1, 256, dtype=np.float32)
    srgb_curve = np.where(levels > 0.04045, ((levels + 0.055) / 1.055) ** 2.4, levels / 12.92)
    return cms_profile("rgb", whitepoint=(0.3127, 0.3290, 1), primaries=primaries, transferfunction=srgb_curve)


def _with_one_association_box(data: bytes, properties: memoryview) -> bytes:
    """Early encoders wrote an `ipma` box for the colours and another for alpha, which libavif refuses.

    Each holds a version and flags, a count, and entries. The joined box is as long as its parts, so no offset moves.
    """
    parts = [bytes(content) for kind, content in boxes(properties) if kind == b"ipma"]
    if len(parts) < 2 or len({part[:4] for part in parts}) > 1:
        return data
    apart = b"".join(struct.pack(">I4s", 8 + len(part), b"ipma") + part for part in parts)
    count = sum(int.from_bytes(part[4:8]) for part in parts)
    joined = struct.pack(">I4s4sI", len(apart), b"ipma", parts[0][:4], count) + b"".join(part[8:] for part in parts)
    return data.replace(apart, joined.ljust(len(apart), b"\0"), 1)
