"""The settings of a fine-tuning run, and what it leaves behind. Importing this loads nothing heavy."""

from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, ConfigDict, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

WEIGHTS, CHECKPOINT, RECORD, RECIPE = "weights.safetensors", "checkpoint.pt", "training.json", "recipe.toml"
CHECKPOINT_SECONDS = 300


class Schedule(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    patches: PositiveInt = 100_000  # as in the pooling paper
    batch_size: PositiveInt = 32
    rate: PositiveFloat = 1e-3  # of the new classifier
    early_rate: NonNegativeFloat = 1e-5  # of the layers that were already trained
    seed: NonNegativeInt = 0

    @property
    def steps(self) -> int:
        return -(-self.patches // self.batch_size)


DEFAULTS = Schedule()


class Training(BaseModel):
    """The record of a run, saved beside its weights."""

    run: str  # a fingerprint of the starting weights, the recipe, the classes and the schedule
    schedule: Schedule
    classes: list[str]
    losses: list[float]  # one a step
    digests: list[str]  # of the images trained on, so that an evaluation can say if it meets them


@dataclass(frozen=True, slots=True)
class Trained:
    weights: Path
    training: Training
    resumed_at: int  # how many steps an earlier run had done


def read_training(weights: Path) -> Training | None:
    """The record of the run that wrote these weights, if it still lies beside them."""
    record = weights.with_name(RECORD)
    if weights.name != WEIGHTS or not record.is_file():
        return None
    try:
        return Training.model_validate_json(record.read_bytes())
    except ValueError:
        return None
