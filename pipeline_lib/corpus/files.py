"""Read one image file's bytes, sure that they are the ones that were listed."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import BinaryIO, NamedTuple

from resight.pipeline_lib.corpus.formats import MAX_FILE_BYTES


class FileStat(NamedTuple):
    path: bytes  # absolute
    size: int
    mtime_ns: int
    ctime_ns: int


@dataclass(frozen=True, slots=True)
class Failure:
    path: str
    reason: str


class FileFailure(Exception):
    """Why a file was not indexed, and whether that may pass although the file stays as it is."""

    def __init__(self, reason: str, retry: bool) -> None:
        super().__init__(reason, retry)
        self.reason, self.retry = reason, retry


def wrapped(nanoseconds: int) -> int:
    """A time as int64, which the year 1601 of a Windows file without a date does not fit."""
    return (nanoseconds + 2**63) % 2**64 - 2**63


def content_hash(stream: BinaryIO) -> bytes:
    return hashlib.file_digest(stream, "sha256").digest()  # type: ignore[arg-type, call-overload]


@contextmanager
def opened_as_listed(file: FileStat) -> Iterator[BinaryIO]:
    """Open a file, and raise `FileFailure` if it cannot be read or, afterwards, is no longer as it was listed."""
    if file.size > MAX_FILE_BYTES:
        raise FileFailure(f"the file is over the limit of {MAX_FILE_BYTES >> 30} GiB", retry=False)
    try:
        with open(file.path, "rb") as stream:
            yield stream
            now = os.fstat(stream.fileno())
    except OSError as error:
        raise FileFailure(f"it cannot be read: {error.strerror}", retry=True) from None
    if (now.st_size, wrapped(now.st_mtime_ns), wrapped(now.st_ctime_ns)) != file[1:]:
        raise FileFailure("it changed while it was being read", retry=True)
