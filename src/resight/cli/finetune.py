"""`resight finetune`."""

import json
from dataclasses import asdict
from typing import Annotated

import typer

import resight
from resight.cli.evaluate import DataSetArgument, LayoutOption
from resight.cli.options import DeviceOption, JsonOption
from resight.pipeline_lib.fit.schedule import CHECKPOINT_SECONDS, DEFAULTS
from resight.pipeline_lib.report.text import printable


def finetune(
    dataset: DataSetArgument,
    out: Annotated[str, typer.Option(metavar="DIR", help="Folder for the checkpoint, weights and recipe file.")],
    recipe: Annotated[str, typer.Option(metavar="NAME|FILE", help="Whose network to train.")] = "object-pool",
    layout: LayoutOption = None,
    test: Annotated[
        list[str] | None, typer.Option(metavar="DATASET", help="Say how many of its images are trained on.")
    ] = None,
    patches: Annotated[int, typer.Option(metavar="N", help="Patches in all, shared equally.")] = DEFAULTS.patches,
    batch_size: Annotated[int, typer.Option(metavar="N", help="Patches in one step.")] = DEFAULTS.batch_size,
    rate: Annotated[float, typer.Option(metavar="R", help="Learning rate of the new classifier.")] = DEFAULTS.rate,
    early_rate: Annotated[float, typer.Option(metavar="R", help="That of the layers before it.")] = DEFAULTS.early_rate,
    seed: Annotated[int, typer.Option(metavar="N", help="Chooses the patches.")] = DEFAULTS.seed,
    checkpoint_seconds: Annotated[float, typer.Option(metavar="S", help="How often to save.")] = CHECKPOINT_SECONDS,
    device: DeviceOption = "auto",
    as_json: JsonOption = False,
) -> None:
    """Train a recipe's network on a data set. The same command resumes."""

    report = resight.finetune(
        dataset,
        out,
        recipe,
        layout=layout,
        test=test or (),
        patches=patches,
        batch_size=batch_size,
        rate=rate,
        early_rate=early_rate,
        seed=seed,
        checkpoint_seconds=checkpoint_seconds,
        device=device,
        progress=True,
    )
    if as_json:
        print(json.dumps(asdict(report)))
        return
    if report.resumed_at:
        print(f"An earlier run had done {report.resumed_at:,} of the steps.")
    print(
        f"{report.steps:,} steps on {report.images:,} images of {report.classes:,} classes took the loss from "
        f"{report.first_loss:.3f} to {report.last_loss:.3f}."
    )
    print(printable(f"Use the weights with --recipe {report.recipe}"))
