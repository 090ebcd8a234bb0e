"""Orientation, date and position from EXIF. A malformed value is absent: it never costs the image or another value."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any, TypeVar

from PIL.ExifTags import GPS, IFD, Base
from PIL.Image import Exif

T = TypeVar("T")
_DATE = re.compile(r"\s*(\d{4})\D(\d\d?)\D(\d\d?)\D(\d\d?)\D(\d\d?)\D(\d\d?)")


@dataclass(frozen=True, slots=True)
class Metadata:
    orientation: int = 1  # EXIF's, from 1 to 8
    taken: datetime | None = None
    position: tuple[float, float] | None = None


def metadata_of(read: Callable[[], Exif]) -> Metadata:
    exif = _or_none(read)
    if exif is None:
        return Metadata()
    orientation = _or_none(lambda: _orientation(exif))
    return Metadata(
        orientation=orientation or 1,
        taken=_or_none(lambda: _date(exif, Base.DateTimeOriginal))
        or _or_none(lambda: _date(exif, Base.DateTimeDigitized)),
        position=_or_none(lambda: _position(exif)),
    )


def metadata_of_block(block: bytes) -> Metadata:
    """From bytes that start with a TIFF header."""

    def read() -> Exif:
        exif = Exif()
        exif.load(block)
        return exif

    return metadata_of(read)


def _or_none(read: Callable[[], T]) -> T | None:
    try:
        return read()
    except MemoryError:
        raise
    except Exception:  # Pillow parses tags on demand, and a tag may hold a value of any type
        return None


def _orientation(exif: Exif) -> int | None:
    value = exif[Base.Orientation]
    return int(value) if value in range(1, 9) else None


def _date(exif: Exif, tag: int) -> datetime | None:
    found = _DATE.match(exif.get_ifd(IFD.Exif).get(tag) or exif[tag])
    if not found:
        return None
    year, month, day, hour, minute, second = map(int, found.groups())
    return datetime(year, month, day, hour, minute, second)


def _position(exif: Exif) -> tuple[float, float] | None:
    gps = exif.get_ifd(IFD.GPSInfo)
    latitude = _degrees(gps[GPS.GPSLatitude]) * {"N": 1, "S": -1}[gps[GPS.GPSLatitudeRef][0].upper()]
    longitude = _degrees(gps[GPS.GPSLongitude]) * {"E": 1, "W": -1}[gps[GPS.GPSLongitudeRef][0].upper()]
    has_fix = (latitude, longitude) != (0, 0)  # cameras write zeros until they have one
    return (latitude, longitude) if has_fix and abs(latitude) <= 90 and abs(longitude) <= 180 else None


def _degrees(value: Any) -> float:
    parts = value if isinstance(value, tuple) else (value,)
    return sum(float(part) / 60**place for place, part in enumerate(parts))
