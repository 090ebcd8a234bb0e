"""Paths of data sets and results, as a flow's parameters take them."""

import os
from collections.abc import Iterable

from resight.api.paths import PathLike, path_texts
from resight.pipeline_lib.errors import UserError


def absolute_path(path: PathLike) -> str:
    if not isinstance(path, str | os.PathLike) or not os.fspath(path):
        raise UserError(f"{path!r:.80} is not a path; name a file or a folder.")
    return os.path.abspath(os.path.expanduser(path))


def absolute_paths(paths: PathLike | Iterable[PathLike]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(absolute_path, path_texts(paths))))
