"""`resight.import_vectors`."""

from collections.abc import Iterable

from numpy.typing import ArrayLike

from resight.api.paths import PathLike, index_path
from resight.pipeline_lib.errors import require_count
from resight.pipeline_lib.store import importing


def import_vectors(
    vectors: ArrayLike | Iterable[ArrayLike], index: PathLike, *, shard_size: int | None = None
) -> range:
    """Add an array of (rows, dim), or an iterable of such arrays, to an index, and return the ids that they got.

    Ids count up from 0, and go on counting in a later call. If any row is refused, none is added.
    """
    require_count("The shard size", shard_size)
    return importing.import_vectors(vectors, index_path(index), shard_size and int(shard_size))
