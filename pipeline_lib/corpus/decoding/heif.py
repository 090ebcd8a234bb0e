"""HEIC and AVIF, which share a container."""

import io
import struct

from resight.pipeline_lib.corpus.decoding.container import boxes, find_box
from resight.pipeline_lib.corpus.decoding.raster import Raster, check_size


def read(data: bytes) -> Raster:
    properties = find_box(find_box(data, b"meta")[4:], b"iprp")
    for kind, content in boxes(find_box(properties, b"ipco")):
        if kind == b"ispe":
            check_size(*struct.unpack_from(">4xII", content))
    brands = bytes(find_box(data, b"ftyp"))
    if b"avif" in brands or b"avis" in brands:
        from PIL.AvifImagePlugin import AvifImageFile

        return Raster.of_image(AvifImageFile(io.BytesIO(_with_one_association_box(data, properties))))

    from pillow_heif import HeifImageFile  # used directly: registering it would change the user's `Image.open`

    return Raster.of_image(HeifImageFile(io.BytesIO(data)))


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
