"""`resight.status`, `verify`, `compact`, `remove` and `relocate`."""

from collections.abc import Iterable

from resight.api.paths import PathLike, index_path, path_texts
from resight.pipeline_lib.corpus import relocation, removal
from resight.pipeline_lib.corpus.relocation import RelocateReport
from resight.pipeline_lib.corpus.removal import RemoveReport
from resight.pipeline_lib.errors import UserError
from resight.pipeline_lib.report.progress import shown_progress
from resight.pipeline_lib.store import compaction
from resight.pipeline_lib.store.compaction import CompactReport
from resight.pipeline_lib.store.repair import repair as repair_index
from resight.pipeline_lib.store.status import Status, read_status
from resight.pipeline_lib.store.verify import VerifyReport
from resight.pipeline_lib.store.verify import verify as verify_index


def status(index: PathLike) -> Status:
    """What an index holds, where it came from, and which files failed."""
    return read_status(index_path(index))


def verify(index: PathLike, *, repair: bool = False, force: bool = False, progress: bool | None = None) -> VerifyReport:
    """Check every byte. `repair` moves damaged files aside, and `force` lets it give up what no source can restore."""
    if force and not repair:
        raise UserError("--force means nothing without --repair; pass both, or neither.")
    with shown_progress(progress) as shown:
        return repair_index(index_path(index), force, shown) if repair else verify_index(index_path(index), shown)


def compact(index: PathLike, *, prune: bool = False) -> CompactReport:
    """Give back the space of removed images and of those hidden for 30 days, or with `prune` of all hidden ones."""
    return compaction.compact(index_path(index), prune)


def remove(paths: PathLike | Iterable[PathLike], index: PathLike, *, undo: bool = False) -> RemoveReport:
    """Take the images in these files or folders out, with their copies, and keep them out until `undo`."""
    return removal.remove(index_path(index), path_texts(paths), undo=undo)


def relocate(old: PathLike, new: PathLike, index: PathLike) -> RelocateReport:
    """Tell the index that a folder has moved, so that its files need not be read again."""
    return relocation.relocate(index_path(index), *path_texts([old, new]))
