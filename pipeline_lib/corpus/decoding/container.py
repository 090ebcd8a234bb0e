"""The boxes of the ISO base media format, in which HEIF, AVIF, JPEG 2000 and JPEG XL keep their parts."""

from collections.abc import Iterator


def boxes(data: bytes | memoryview) -> Iterator[tuple[bytes, memoryview]]:
    """Each box's type and content, at one level."""
    rest = memoryview(data)
    while len(rest) >= 8:
        length, header = int.from_bytes(rest[:4]), 8
        if length == 1:
            length, header = int.from_bytes(rest[8:16]), 16
        if length < header:  # the last box may leave its length out
            length = len(rest)
        yield bytes(rest[4:8]), rest[header:length]
        rest = rest[length:]


def find_box(data: bytes | memoryview, kind: bytes) -> memoryview:
    """The content of the first box of a type, which is empty if there is none."""
    return next((content for found, content in boxes(data) if found == kind), memoryview(b""))
