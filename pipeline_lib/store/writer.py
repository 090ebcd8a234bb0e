"""The one writer of an index: its lock, its commit and its cleaning up."""

import fcntl
import os
import socket
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Self

from resight.pipeline_lib.errors import UserError
from resight.pipeline_lib.store.disk import FOLDERS, delete_files, list_files, write_file, writing
from resight.pipeline_lib.store.manifest import LOCK, MANIFEST, SPARE, Manifest, holds_index


class Writer:
    """Holds an index's lock, as a context manager. Read the manifest only once inside.

    The system frees the lock when its process ends, however that ends. A folder that was made for an index which
    never got its first commit is taken away again.
    """

    def __init__(self, index: Path, purpose: str) -> None:
        self.index, self._purpose = index, purpose

    def __enter__(self) -> Self:
        holds_index(self.index)
        self._made = [folder for folder in (self.index, *self.index.parents) if not folder.exists()]
        with writing(self.index):
            while not self._take_lock():
                os.close(self._lock)
        holder = f"`{self._purpose}`, process {os.getpid()} on {socket.gethostname()}, since {datetime.now():%F %T}"
        with suppress(OSError):  # a full disk must not stop the `compact` that would free it
            os.ftruncate(self._lock, os.write(self._lock, holder.encode()))
        return self

    def _take_lock(self) -> bool:
        """False if the last holder deleted the lock file just as it was opened."""
        self.index.mkdir(parents=True, exist_ok=True)
        self._lock = os.open(self.index / LOCK, os.O_RDWR | os.O_CREAT, 0o666)
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return os.path.samestat(os.fstat(self._lock), os.stat(self.index / LOCK))
        except FileNotFoundError:
            return False
        except BlockingIOError:
            holder = os.read(self._lock, 1000).decode(errors="replace") or "another process"
            os.close(self._lock)
            raise UserError(f"The index {self.index} is being written by {holder}; wait for it to end.") from None

    def __exit__(self, *_: object) -> None:
        try:
            with suppress(OSError, UserError):
                unborn = not holds_index(self.index)
                delete_files(self.index, [SPARE, LOCK] if unborn else [LOCK])
                for folder in self._made if unborn else ():
                    folder.rmdir()
        finally:
            os.close(self._lock)

    def commit(self, old: Manifest | None, new: Manifest) -> Manifest:
        """Replace the manifest in one rename, then delete the files that only the old one named.

        A new index is committed before any file is written into it: shards without a manifest mean damage.
        """
        live = {file.name for file in new.live}
        retired = tuple(file.name for file in old.live if file.name not in live) if old else ()
        new = replace(new, generation=old.generation + 1 if old else 0, retired=retired)
        data = new.to_bytes()
        write_file(self.index, SPARE, [data])
        write_file(self.index, MANIFEST, [data])
        delete_files(self.index, retired)
        return new

    def sweep(self, manifest: Manifest, keep: Collection[str] = ()) -> None:
        """Delete what interrupted runs left behind, except the names in `keep`."""
        wanted = {*keep, *(file.name for file in manifest.live)}
        delete_files(self.index, [name for name in list_files(self.index) if name not in wanted])
        data, spare = manifest.to_bytes(), self.index / SPARE
        if not spare.is_file() or spare.read_bytes() != data:  # an interrupted commit leaves it one ahead
            write_file(self.index, SPARE, [data])

    def abandon(self) -> None:
        """Take away an index that this writer made and could not finish."""
        delete_files(self.index, [*list_files(self.index), MANIFEST])
        for folder in FOLDERS:
            with suppress(OSError):
                (self.index / folder).rmdir()
