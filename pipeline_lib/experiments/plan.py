"""What a run of the papers' experiments is asked to do."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from resight.pipeline_lib.describe.crop_recipe import CropRecipe
from resight.pipeline_lib.describe.proposers.registry import PROPOSERS
from resight.pipeline_lib.errors import UserError, require_count

DESCRIPTORS = ("ne-raw", "ne-o", "ne-o3", "ne-tcd", "ne-c")


@dataclass(frozen=True, slots=True)
class Plan:
    colour: CropRecipe  # what the colour paper's experiments vary
    pooling: CropRecipe  # what the pooling paper's experiments vary
    cache: Path  # a folder
    device: str = "auto"
    workers: int | None = None
    experiments: Sequence[str] | None = None  # None is all of them
    sample: int | None = None  # images of each data set
    descriptors: Sequence[str] = DESCRIPTORS
    proposers: Sequence[str] = tuple(PROPOSERS)
    sizes: Sequence[int] = (32, 64, 128, 256, 512, 1024, 2048, 4096)  # PCA's values and ITQ's bits
    fit_regions: int = 10_000  # how many region descriptors PCA and ITQ are fitted to
    rounds: int = 50  # of ITQ
    patches: int = 100_000  # of fine-tuning

    def __post_init__(self) -> None:
        check_names("descriptor", self.descriptors, DESCRIPTORS)
        check_names("proposer", self.proposers, PROPOSERS)
        for name in ("workers", "sample", "fit_regions", "rounds", "patches"):
            require_count(f"--{name.replace('_', '-')}", getattr(self, name))
        if self.colour.pooling != "none":
            raise UserError(f"The colour recipe {self.colour.name} pools its regions; name one that extends ne-c.")
        if self.pooling.pooling == "none":
            raise UserError(f"The pooling recipe {self.pooling.name} pools nothing; name one that extends object-pool.")
        if not self.sizes or any(size < 8 or size % 8 for size in self.sizes):
            raise UserError(f"The sizes {list(self.sizes)} cannot all be numbers of bits; give multiples of 8.")


def check_names(kind: str, names: Sequence[str], valid: Collection[str]) -> None:
    if isinstance(names, str) or not names:
        raise UserError(f"{names!r} is not a list of {kind}s; list some of {', '.join(valid)}.")
    for name in names:
        if name not in valid:
            raise UserError(f"There is no {kind} {name!r}; choose from {', '.join(valid)}.")
