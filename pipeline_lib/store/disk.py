"""Write and read an index's files so that a crash leaves each one whole or absent, and damage is noticed."""

import errno
import os
import re
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import xxhash

from resight.pipeline_lib.errors import DamagedIndexError, UserError
from resight.pipeline_lib.report.text import printable

# Only files named like this are ever deleted, so whatever else a user leaves in an index is safe.
_OURS = re.compile(r"[a-z]+-[0-9a-f]{32}\.(h5|parquet|npz|tmp)")
FOLDERS = ("shards", "catalogue")


@dataclass(frozen=True, slots=True)
class StoredFile:
    name: str  # relative to the index
    size: int
    checksum: str  # XXH3-64 of every byte


def unique_name(prefix: str, extension: str) -> str:
    return f"{prefix}-{uuid.uuid4().hex}.{extension}"


def is_ours(name: str) -> bool:
    return _OURS.fullmatch(name) is not None


def list_files(index: Path) -> list[str]:
    """The names of all uniquely named files in an index, live or not."""
    folders = [index, *(index / folder for folder in FOLDERS if (index / folder).is_dir())]
    return sorted(str(file.relative_to(index)) for folder in folders for file in folder.iterdir() if is_ours(file.name))


@contextmanager
def writing(index: Path) -> Iterator[None]:
    """Turn the operating system's refusals, such as a full disk, into a sentence."""
    try:
        yield
    except OSError as error:
        raise UserError(
            f"Cannot write to the index {printable(str(index))} ({error.strerror}); nothing that it held is lost, so "
            "put that right and run the command again."
        ) from error


@contextmanager
def reading(file: Path) -> Iterator[int]:
    """A descriptor on a file that the index should have."""
    try:
        descriptor = os.open(file, os.O_RDONLY)
    except FileNotFoundError:
        raise DamagedIndexError(file, "is missing") from None
    except OSError as error:
        raise UserError(f"Cannot open the index file {file} ({error.strerror}); put that right.") from None
    try:
        yield descriptor
    except OSError as error:
        raise DamagedIndexError(file, f"cannot be read ({error.strerror})") from error
    finally:
        os.close(descriptor)


def write_file(index: Path, name: str, chunks: Iterable[Any]) -> StoredFile:
    """Write buffers one after another, flush them to the disk, and only then give the file its name."""
    file, draft = index / name, index / unique_name("draft", "tmp")
    digest = xxhash.xxh3_64()
    with writing(index):
        try:
            with draft.open("wb") as stream:
                for chunk in chunks:
                    stream.write(chunk)
                    digest.update(chunk)
                size = stream.tell()
                stream.flush()
                os.fsync(stream.fileno())
            file.parent.mkdir(exist_ok=True)
            os.replace(draft, file)
        except OSError:
            draft.unlink(missing_ok=True)
            raise
        folder = os.open(file.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        except OSError as error:
            if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # some network drives cannot flush a folder
                raise
        finally:
            os.close(folder)
    return StoredFile(name, size, digest.hexdigest())


def delete_files(index: Path, names: Iterable[str]) -> None:
    with writing(index):
        for name in names:
            (index / name).unlink(missing_ok=True)


def read_file(index: Path, stored: StoredFile) -> bytes:
    with reading(index / stored.name) as descriptor, open(descriptor, "rb", closefd=False) as stream:
        data = stream.read()
    _compare(index, stored, StoredFile(stored.name, len(data), xxhash.xxh3_64_hexdigest(data)))
    return data


def measure_file(index: Path, name: str) -> StoredFile:
    digest, size = xxhash.xxh3_64(), 0
    with reading(index / name) as descriptor:
        while chunk := os.read(descriptor, 1 << 22):
            digest.update(chunk)
            size += len(chunk)
    return StoredFile(name, size, digest.hexdigest())


def check_file(index: Path, stored: StoredFile) -> None:
    """Read every byte, in bounded memory, and raise `DamagedIndexError` unless all are as written."""
    _compare(index, stored, measure_file(index, stored.name))


def check_size(index: Path, stored: StoredFile) -> None:
    """What can be checked without reading: raise `DamagedIndexError` if the file is missing or cut short."""
    with reading(index / stored.name) as descriptor:
        _compare(index, stored, replace(stored, size=os.fstat(descriptor).st_size))


def _compare(index: Path, written: StoredFile, found: StoredFile) -> None:
    if found.size != written.size:
        raise DamagedIndexError(index / written.name, f"has {found.size} bytes where {written.size} were written")
    if found.checksum != written.checksum:
        raise DamagedIndexError(index / written.name, "does not match its checksum")
