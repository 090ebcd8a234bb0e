"""Camera RAW, by LibRaw: the embedded preview, or the sensor's data at half size where the preview is of no use."""

import io
from dataclasses import replace

import rawpy

from resight.pipeline_lib.corpus.decoding import jpeg
from resight.pipeline_lib.corpus.decoding.exif import metadata_of_block
from resight.pipeline_lib.corpus.decoding.raster import Raster, check_size, image_of_samples
from resight.pipeline_lib.errors import UndecodableError

_ORIENTATIONS = (1, 2, 4, 3, 5, 8, 6, 7)  # by LibRaw's `flip`
_SMALLEST_PREVIEW = 512  # pixels on the long side


def read(data: bytes) -> Raster:
    if raster := read_if_raw(data):
        return raster
    raise UndecodableError("a damaged RAW file, or one from a camera that LibRaw does not know")


def read_if_raw(data: bytes) -> Raster | None:
    try:
        with rawpy.imread(io.BytesIO(data)) as file:
            return _raster(file, data)
    except rawpy.LibRawFileUnsupportedError:
        return None
    except rawpy.LibRawUnsufficientMemoryError as error:
        raise MemoryError from error


def _raster(file: rawpy.RawPy, data: bytes) -> Raster:
    sizes = file.sizes
    check_size(sizes.raw_width, sizes.raw_height)
    raster = _preview(file)
    if raster is None or max(raster.size) < _SMALLEST_PREVIEW:
        image = image_of_samples(file.postprocess(half_size=True, use_camera_wb=True, user_flip=0))
        raster = Raster(image, image.size)
    # Boxes are in the pixels that a viewer shows. A full-size preview lacks only the sensor's margin, as viewers do.
    scale = max(sizes.width, sizes.height) / max(raster.size)
    size = (round(raster.size[0] * scale), round(raster.size[1] * scale)) if scale > 1.1 else raster.size
    outer, inner = metadata_of_block(data), raster.metadata
    orientation = _ORIENTATIONS[sizes.flip % 8]
    if orientation >= 5 and (size[0] < size[1]) != (sizes.width < sizes.height):
        orientation = 1  # the preview is stored upright
    metadata = replace(
        inner, orientation=orientation, taken=outer.taken or inner.taken, position=outer.position or inner.position
    )
    return replace(raster, size=size, metadata=metadata)


def _preview(file: rawpy.RawPy) -> Raster | None:
    try:
        preview = file.extract_thumb()
    except (rawpy.LibRawNoThumbnailError, rawpy.LibRawUnsupportedThumbnailError):
        return None
    if isinstance(preview.data, bytes):
        return jpeg.read(preview.data)
    return Raster.of_image(image_of_samples(preview.data))
