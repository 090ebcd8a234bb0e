"""Paths as users give them."""

import os
from collections.abc import Iterable
from pathlib import Path

from resight.pipeline_lib.errors import UserError

PathLike = str | os.PathLike[str]


def index_path(index: PathLike) -> Path:
    """An index's folder as an absolute path, which a later change of the working directory leaves alone."""
    if not isinstance(index, str | os.PathLike) or not os.fspath(index) or "://" in os.fspath(index):
        raise UserError(f"The index {index!r} is not the path of a folder; name a folder on a local or mounted drive.")
    return Path(os.path.realpath(os.path.expanduser(index)))


def path_texts(values: PathLike | Iterable[PathLike]) -> tuple[str, ...]:
    try:
        return tuple(map(os.fsdecode, [values] if isinstance(values, str | bytes | os.PathLike) else values))
    except TypeError:
        raise UserError(f"{values!r:.80} is not a path or a list of paths; give one of those.") from None
