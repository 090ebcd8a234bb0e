"""Paths as users give them."""

import os
from pathlib import Path

from resight.pipeline_lib.errors import UserError

PathLike = str | os.PathLike[str]


def index_path(index: PathLike) -> Path:
    """An index's folder as an absolute path, which a later change of the working directory leaves alone."""
    if not isinstance(index, str | os.PathLike) or not os.fspath(index) or "://" in os.fspath(index):
        raise UserError(f"The index {index!r} is not the path of a folder; name a folder on a local or mounted drive.")
    return Path(os.path.realpath(os.path.expanduser(index)))
