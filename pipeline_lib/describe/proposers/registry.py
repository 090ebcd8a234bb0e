"""The proposers by name. Each is a module with a function `load(weights, side, device) -> Proposer`."""

from dataclasses import dataclass
from importlib import import_module
from typing import Protocol

import numpy as np
from numpy.typing import NDArray


class Proposer(Protocol):
    """Says where objects may be. The same pixels always give the same boxes, whichever threads call at once."""

    fingerprint: str  # of its weights; empty if it has none

    def propose(self, pixels: NDArray[np.uint8]) -> NDArray[np.float32]:
        """Boxes (n, 4), best first, as fractions of the width and height."""


@dataclass(frozen=True, slots=True)
class Registered:
    module: str
    learned: bool = False


PROPOSERS = {
    "rpn": Registered("rpn", learned=True),
    "detr": Registered("detr", learned=True),
    "selective-search": Registered("selective_search"),
    "grid": Registered("grid"),
    "whole": Registered("whole"),
}


def load_proposer(name: str, weights: str | None, side: int | None, device: str) -> Proposer:
    return import_module(f"{__package__}.{PROPOSERS[name].module}").load(weights, side, device)
