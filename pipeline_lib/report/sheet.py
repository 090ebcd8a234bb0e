"""Contact sheets: each query at the left and its hits beside it, with their boxes."""

import math
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from resight.pipeline_lib.corpus.decode import ImageLike, load_picture
from resight.pipeline_lib.errors import UserError
from resight.pipeline_lib.records import Box
from resight.pipeline_lib.report.captions import load_font, two_lines

COLUMNS = 5  # of hits
MAX_LINES = 60  # of tiles, which keeps a sheet under WebP's 16,383 pixels a side

PAPER, PANEL, WELL, INK, FAINT = "#ffffff", "#e9eef6", "#f3f4f6", "#1f2937", "#6b7280"
BOX, RIGHT, WRONG = "#ffd60a", "#16a34a", "#dc2626"

_WIDTH, _HEIGHT = 256, 192  # of the space for an image
_GAP, _FONT_SIZE, _LEADING, _FRAME = 16, 14, 18, 4
_ACROSS, _DOWN = _WIDTH + _GAP, _HEIGHT + 2 * _LEADING + 22  # from one tile to the next
_HITS_LEFT = _WIDTH + 3 * _GAP
_SAVE_OPTIONS: dict[str, dict[str, int]] = {
    ".png": {"compress_level": 2},
    ".jpg": {"quality": 90, "subsampling": 0},
    ".jpeg": {"quality": 90, "subsampling": 0},
    ".webp": {"quality": 90, "method": 1},
}


@dataclass(frozen=True, slots=True)
class Tile:
    image: ImageLike
    box: Box | None  # in pixels of that image as displayed
    caption: str
    right: bool | None = None  # a green frame if true, a red one if false


@dataclass(frozen=True, slots=True)
class SheetRow:
    query: Tile
    hits: Sequence[Tile]


@dataclass(frozen=True, slots=True)
class _Thumbnail:
    image: Image.Image
    width: int  # of the full-size image
    height: int


def check_sheet_file(file: Path) -> None:
    """Raise `UserError` if a sheet could not be written there. Call it before the search, so that no work is lost."""
    if file.suffix.lower() not in _SAVE_OPTIONS:
        raise UserError(f"The sheet {file} has no known extension; end its name in .png, .jpg or .webp.")
    if not os.path.isdir(file.parent):
        raise UserError(f"The sheet's folder {file.parent} does not exist; create it, or choose another.")
    if os.path.isdir(file) or not os.access(file if os.path.exists(file) else file.parent, os.W_OK):
        raise UserError(f"The sheet {file} cannot be written; choose another file.")


def write_sheet(file: Path, rows: Sequence[SheetRow]) -> None:
    """Draw the first queries and their first hits, and say at the foot how many are left out."""
    check_sheet_file(file)
    _check_not_a_source(file, rows)
    shown = _bounded(rows)
    sheet = _draw(shown, _note(rows, shown))
    try:
        sheet.save(file, None, **_SAVE_OPTIONS[file.suffix.lower()])
    except OSError as error:
        raise UserError(f"The sheet {file} cannot be written ({error.strerror or error}); choose another.") from None


def _tiles(rows: Sequence[SheetRow]) -> list[Tile]:
    return [tile for row in rows for tile in (row.query, *row.hits)]


def _key(tile: Tile) -> str | int:
    return os.fspath(tile.image) if isinstance(tile.image, str | os.PathLike) else id(tile.image)


def _check_not_a_source(file: Path, rows: Sequence[SheetRow]) -> None:
    paths = {key for key in map(_key, _tiles(rows)) if isinstance(key, str)}
    if os.path.exists(file) and any(os.path.exists(path) and os.path.samefile(path, file) for path in paths):
        raise UserError(f"The sheet {file} would overwrite one of the images that it shows; choose another name.")


def _lines(row: SheetRow) -> int:
    return max(1, math.ceil(len(row.hits) / COLUMNS))


def _bounded(rows: Sequence[SheetRow]) -> list[SheetRow]:
    """As many queries as fit, each with the same allowance of lines."""
    rows = rows[:MAX_LINES]
    lines = max(each for each in range(1, MAX_LINES + 1) if sum(min(each, _lines(row)) for row in rows) <= MAX_LINES)
    return [SheetRow(row.query, row.hits[: lines * COLUMNS]) for row in rows]


def _note(rows: Sequence[SheetRow], shown: Sequence[SheetRow]) -> str:
    if not rows:
        return "No queries."
    queries = len(rows) - len(shown)
    hits = sum(len(row.hits) for row in rows) - sum(len(row.hits) for row in shown)
    counts = (queries, "query", "queries"), (hits, "hit", "hits")
    parts = [f"{count:,} {one if count == 1 else many}" for count, one, many in counts if count]
    return f"Left out: {' and '.join(parts)}." if parts else ""


def _draw(rows: Sequence[SheetRow], note: str) -> Image.Image:
    images = {_key(tile): tile.image for tile in _tiles(rows)}
    with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
        thumbnails = dict(zip(images, pool.map(_thumbnail, images.values()), strict=True))

    columns = max(1, min(COLUMNS, max((len(row.hits) for row in rows), default=0)))
    height = sum(_lines(row) * _DOWN + _GAP for row in rows) + (_LEADING + 2 * _GAP if note else 0)
    sheet = Image.new("RGB", (_HITS_LEFT + columns * _ACROSS, height), PAPER)
    pen, font = ImageDraw.Draw(sheet), load_font(_FONT_SIZE)
    top = 0
    for row in rows:
        bottom = top + _lines(row) * _DOWN + _GAP
        pen.rectangle((0, top, _HITS_LEFT - _GAP - 1, bottom - 1), PANEL)
        pen.line((0, bottom - 1, sheet.width, bottom - 1), "#cbd2dc")
        _draw_tile(sheet, (_GAP, top + _GAP), row.query, thumbnails[_key(row.query)], font)
        for place, hit in enumerate(row.hits):
            corner = _HITS_LEFT + place % COLUMNS * _ACROSS, top + _GAP + place // COLUMNS * _DOWN
            _draw_tile(sheet, corner, hit, thumbnails[_key(hit)], font)
        if not row.hits:
            pen.text((_HITS_LEFT + _WIDTH // 2, top + _GAP + _HEIGHT // 2), "No hits", FAINT, font, "mm")
        top = bottom
    pen.text((_GAP, top + _GAP), note, INK, font)
    return sheet


def _thumbnail(image: ImageLike) -> _Thumbnail | None:
    try:
        picture = load_picture(image, pixels=3 * _WIDTH * _HEIGHT // 2)  # under the 320 x 240 that phones embed
    except UserError:
        return None
    scale = min(_WIDTH / picture.width, _HEIGHT / picture.height)
    size = max(1, round(picture.width * scale)), max(1, round(picture.height * scale))
    small = Image.fromarray(picture.pixels).resize(size, Image.Resampling.LANCZOS)
    return _Thumbnail(small, picture.width, picture.height)


def _draw_tile(
    sheet: Image.Image, corner: tuple[int, int], tile: Tile, thumbnail: _Thumbnail | None, font: ImageFont.FreeTypeFont
) -> None:
    (left, top), pen = corner, ImageDraw.Draw(sheet)
    right, bottom = left + _WIDTH - 1, top + _HEIGHT - 1
    caption = tile.caption
    if tile.right is not None:
        pen.rectangle((left - _FRAME, top - _FRAME, right + _FRAME, bottom + _FRAME), RIGHT if tile.right else WRONG)
        caption = f"{'✓' if tile.right else '✗'} {caption}"  # for readers who cannot tell red from green
    pen.rectangle((left, top, right, bottom), WELL)
    if thumbnail:
        image = _with_box(thumbnail, tile.box) if tile.box is not None else thumbnail.image
        sheet.paste(image, (left + (_WIDTH - image.width) // 2, top + (_HEIGHT - image.height) // 2))
    else:
        pen.text((left + _WIDTH // 2, top + _HEIGHT // 2), "Missing or unreadable", FAINT, font, "mm")
    for place, line in enumerate(two_lines(caption, font, _WIDTH)):
        pen.text((left, bottom + 8 + place * _LEADING), line, INK, font)


def _with_box(thumbnail: _Thumbnail, box: Box) -> Image.Image:
    image = thumbnail.image.copy()
    x1, x2 = _span(box[0] / thumbnail.width, box[2] / thumbnail.width, image.width)
    y1, y2 = _span(box[1] / thumbnail.height, box[3] / thumbnail.height, image.height)
    pen = ImageDraw.Draw(image)
    pen.rectangle((x1 - 1, y1 - 1, x2 + 1, y2 + 1), outline="black", width=4)  # so that the line shows on any colour
    pen.rectangle((x1, y1, x2, y2), outline=BOX, width=2)
    return image


def _span(start: float, end: float, length: int) -> tuple[int, int]:
    """The first and last pixel between two fractions of a side: inside the image, and far enough apart to be seen."""
    first, last = (round(min(1, max(0, fraction)) * (length - 1)) for fraction in sorted((start, end)))
    extra = max(0, 7 - (last - first)) // 2
    return first - extra, last + extra
