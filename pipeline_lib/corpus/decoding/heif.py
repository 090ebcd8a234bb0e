"""HEIC and AVIF, which share a container."""

import io
import struct

from resight.pipeline_lib.corpus.decoding.boxes import boxes, find_box
from resight.pipeline_lib.corpus.decoding.exif import Metadata
from resight.pipeline_lib.corpus.decoding.raster import Raster, check_size, image_of_samples


def read(data: bytes) -> Raster:
    properties = find_box(find_box(find_box(data, b"meta")[4:], b"iprp"), b"ipco")
    for kind, content in boxes(properties):
        if kind == b"ispe":
            check_size(*struct.unpack_from(">4xII", content))
    brands = bytes(find_box(data, b"ftyp"))
    return _read_avif(data, properties) if b"avif" in brands or b"avis" in brands else _read_heic(data)


def _read_heic(data: bytes) -> Raster:
    from pillow_heif import HeifImageFile  # used directly: registering it would change the user's `Image.open`

    return Raster.of_image(HeifImageFile(io.BytesIO(data)))


def _read_avif(data: bytes, properties: memoryview) -> Raster:
    from PIL.AvifImagePlugin import AvifImageFile

    try:
        return Raster.of_image(AvifImageFile(io.BytesIO(data)))
    except SyntaxError:  # Pillow holds files to rules that early encoders broke
        import imagecodecs

        image = image_of_samples(imagecodecs.avif_decode(data, index=0))
    turns, mirror, colour = (find_box(properties, kind) for kind in (b"irot", b"imir", b"colr"))
    orientations = ((4, 5, 2, 7), (2, 7, 4, 5))[mirror[0] % 2] if mirror else (1, 8, 3, 6)
    profile = bytes(colour[4:]) if colour[:4] in (b"prof", b"rICC") else None
    return Raster(image, image.size, Metadata(orientations[turns[0] % 4 if turns else 0]), profile)
