"""JPEG 2000, by Pillow, leaving out the wavelet levels that are finer than the picture needs."""

import math
from dataclasses import replace

from PIL.Jpeg2KImagePlugin import Jpeg2KImageFile

from resight.pipeline_lib.corpus.decoding.container import find_box
from resight.pipeline_lib.corpus.decoding.raster import Raster, stream_of


def read(data: bytes) -> Raster:
    image = _DraftingFile(data)
    raster = Raster.of_image(image, can_draft=image.palette is None)  # a palette's indices cannot be averaged
    colours = find_box(find_box(data, b"jp2h"), b"colr")
    return replace(raster, profile=bytes(colours[3:])) if colours[:1] in (b"\x02", b"\x03") else raster


class _DraftingFile(Jpeg2KImageFile):
    def __init__(self, data: bytes) -> None:
        super().__init__(stream_of(data))
        self._data = data

    def draft(self, mode: str | None, size: tuple[int, int] | None) -> tuple[str, tuple[int, int, float, float]] | None:
        width, height = self.size
        for levels in range(int(math.log2(min(width / size[0], height / size[1]))) if size else 0, 0, -1):
            small, step = Jpeg2KImageFile(stream_of(self._data)), 2**levels
            small._size = width + -width % step, height + -height % step  # Pillow rounds where OpenJPEG rounds up
            small.reduce = levels
            try:
                small.load()
            except OSError:  # the file has fewer levels
                continue
            self.im, self._size, self.tile = small.im, small.size, []
            return self.mode, (0, 0, width / step, height / step)
        return None
