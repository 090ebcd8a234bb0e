"""Read a pickle of plain data without running anything that it names."""

import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from resight.pipeline_lib.errors import UserError


class _Type:
    """Stands in for a NumPy dtype, whose own unpickling can be made to describe raw pointers."""

    def __init__(self, code: str, *_: object) -> None:
        self.code = code

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.code = state[1] + self.code  # the byte order


class _Array(list[Any]):
    """Stands in for a NumPy array, as the flat list of its values."""

    def __init__(self, *_: object) -> None:
        super().__init__()

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        *_, kind, _, data = state
        self.extend(data if isinstance(data, list) else _values(data, kind))


def _values(data: bytes | str, kind: _Type, *_: object) -> list[Any]:
    raw = data.encode("latin-1") if isinstance(data, str) else data
    return np.frombuffer(raw, np.dtype(kind.code)).tolist()


_STAND_INS: dict[tuple[str, str], Callable[..., object]] = {
    ("numpy", "dtype"): _Type,
    ("numpy", "ndarray"): _Array,
    ("numpy", "_reconstruct"): _Array,
    ("numpy", "_frombuffer"): _values,
    ("numpy", "scalar"): lambda kind, data: _values(data, kind)[0],
    ("_codecs", "encode"): lambda text, _: text.encode("latin-1"),  # how protocol 2 spells bytes
    ("__builtin__", "bytes"): lambda: b"",
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Callable[..., object]:
        stand_in = _STAND_INS.get((module.partition(".")[0], name))
        if stand_in is None:
            raise pickle.UnpicklingError(f"it asks to run {module}.{name}")
        return lambda *arguments: stand_in(*arguments)  # a new function, so that the file cannot alter a stand-in


def load_plain_pickle(file: Path) -> Any:
    """Dictionaries, lists, strings and numbers. NumPy arrays come back as flat lists."""
    try:
        with file.open("rb") as stream:
            return _Unpickler(stream, encoding="latin-1").load()
    except Exception as error:  # a damaged pickle can raise any exception
        raise UserError(
            f"{file} is not a pickle of plain data ({error}); fetch it again from its publishers."
        ) from None
