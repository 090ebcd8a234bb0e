"""One fine-tuning run, from its request to its report. Only `train` loads torch."""

import json
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from resight.pipeline_lib.describe.crop_recipe import CropRecipe
from resight.pipeline_lib.describe.recipe import Recipe
from resight.pipeline_lib.describe.recipes import RECIPES, load_recipe
from resight.pipeline_lib.describe.token_recipe import TokenRecipe
from resight.pipeline_lib.errors import UserError
from resight.pipeline_lib.evaluate.dataset import DataSet
from resight.pipeline_lib.evaluate.readers import read_dataset
from resight.pipeline_lib.fit.classes import TrainingSet, count_seen, describe_overlap, gather_classes
from resight.pipeline_lib.fit.schedule import (
    CHECKPOINT_SECONDS,
    DEFAULTS,
    RECIPE,
    RECORD,
    WEIGHTS,
    Schedule,
    read_training,
)
from resight.pipeline_lib.records import Progress


@dataclass(frozen=True, slots=True)
class FinetuneRequest:
    """The flow's parameters: plain values, so that a deployment can hold them."""

    dataset: str
    out: str
    recipe: str = "object-pool"  # a name or a file
    layout: str | None = None
    test: tuple[str, ...] = ()  # data sets to check for overlap with the training images
    patches: int = DEFAULTS.patches
    batch_size: int = DEFAULTS.batch_size
    rate: float = DEFAULTS.rate
    early_rate: float = DEFAULTS.early_rate
    seed: int = DEFAULTS.seed
    checkpoint_seconds: float = CHECKPOINT_SECONDS
    device: str = "auto"
    progress: bool | None = False


@dataclass(frozen=True, slots=True)
class TuningPlan:
    request: FinetuneRequest
    recipe: Recipe
    schedule: Schedule
    dataset: DataSet
    tests: tuple[DataSet, ...]


@dataclass(frozen=True, slots=True)
class Overlap:
    dataset: str
    seen: int  # of its images, those that are trained on
    images: int


@dataclass(frozen=True, slots=True)
class Material:
    examples: TrainingSet
    overlaps: tuple[Overlap, ...]  # with the training set itself, and with each test set
    notes: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class FinetuneReport:
    weights: str
    recipe: str  # a recipe file that names them
    classes: int
    images: int
    steps: int
    resumed_at: int  # how many steps an earlier run had done
    first_loss: float  # the mean over the first tenth of the steps
    last_loss: float  # and over the last tenth
    overlaps: tuple[Overlap, ...]
    notes: tuple[str, ...]


def plan_tuning(request: FinetuneRequest) -> TuningPlan:
    """Refuse what can be refused without reading a pixel."""
    try:
        schedule = Schedule(**{name: getattr(request, name) for name in Schedule.model_fields})
    except ValidationError as error:
        fault = error.errors()[0]
        flag = str(fault["loc"][0]).replace("_", "-")
        raise UserError(f"--{flag} {fault['input']} is not valid: {fault['msg'].lower()}.") from None
    if not request.checkpoint_seconds >= 0:
        raise UserError(f"--checkpoint-seconds {request.checkpoint_seconds} is not valid; give zero or more.")
    recipe, folder = load_recipe(request.recipe), Path(request.out)
    if not isinstance(recipe, CropRecipe | TokenRecipe):
        raise UserError(f"The recipe {recipe.name} has no network to train; choose one that has, such as object-pool.")
    for name in (RECIPE, RECORD):
        if (folder / name).exists() and not read_training(folder / WEIGHTS):
            raise UserError(f"{folder} holds a {name} that fine-tuning did not write; name a new folder.")
    dataset = read_dataset(request.dataset, request.layout)
    return TuningPlan(request, recipe, schedule, dataset, tuple(map(read_dataset, request.test)))


def gather(plan: TuningPlan) -> Material:
    examples = gather_classes(plan.dataset)
    digests = frozenset(examples.digests)
    sets = {dataset.root: dataset for dataset in (plan.dataset, *plan.tests)}
    overlaps = tuple(Overlap(str(root), *count_seen(digests, dataset)) for root, dataset in sets.items())
    said = (describe_overlap(overlap.dataset, overlap.seen, overlap.images) for overlap in overlaps)
    return Material(examples, overlaps, (*plan.dataset.notes, *examples.notes, *said))


def train(plan: TuningPlan, material: Material, progress: Progress) -> FinetuneReport:
    from resight.pipeline_lib.fit.finetune import finetune, replacing

    request, steps, folder = plan.request, plan.schedule.steps, Path(plan.request.out)
    trained = finetune(
        plan.recipe,
        material.examples,
        folder,
        plan.schedule,
        device=request.device,
        checkpoint_seconds=request.checkpoint_seconds,
        on_step=lambda done, _: progress("Training", done, steps),
    )
    if not (folder / RECIPE).exists():  # or the user may have edited it
        with replacing(folder / RECIPE) as stream:
            stream.write(_recipe_file(plan.recipe).encode())
    losses, tenth = trained.training.losses, -(-steps // 10)
    return FinetuneReport(
        weights=str(trained.weights),
        recipe=str(folder / RECIPE),
        classes=len(material.examples.classes),
        images=len(material.examples.digests),
        steps=steps,
        resumed_at=trained.resumed_at,
        first_loss=sum(losses[:tenth]) / tenth,
        last_loss=sum(losses[-tenth:]) / tenth,
        overlaps=material.overlaps,
        notes=material.notes,
    )


def _recipe_file(recipe: Recipe) -> str:
    """TOML for the same recipe with the new weights, as the fewest changes to a named one."""
    wanted = recipe.model_dump(mode="json") | {"name": f"{recipe.name}-tuned", "weights": WEIGHTS}
    choices = (
        {"extends": name} | {field: value for field, value in wanted.items() if value != fields[field]}
        for name, named in RECIPES.items()
        if (fields := named.model_dump(mode="json"))["method"] == recipe.method
    )
    lines = min((choice for choice in choices if None not in choice.values()), key=len)  # TOML has no null
    return "".join(f"{field} = {json.dumps(value, ensure_ascii=False)}\n" for field, value in lines.items())
